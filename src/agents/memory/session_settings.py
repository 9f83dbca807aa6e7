from agents._fallback import add_fallback
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.settings import to_session_settings as coerce_session_settings

__all__ = ["SessionSettings", "coerce_session_settings"]

add_fallback(__name__)
