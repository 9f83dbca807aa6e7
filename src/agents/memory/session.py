from agents._fallback import add_fallback
from batonpass.sessions.protocol import Session, SessionABC

__all__ = ["Session", "SessionABC"]

add_fallback(__name__)
