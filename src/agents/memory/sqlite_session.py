from agents._fallback import add_fallback
from batonpass.sessions.sqlite import SQLiteSession

__all__ = ["SQLiteSession"]

add_fallback(__name__)
