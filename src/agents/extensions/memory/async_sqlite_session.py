from agents._fallback import add_fallback
from batonpass.sessions.sqlite import AsyncSQLiteSession

__all__ = ["AsyncSQLiteSession"]

add_fallback(__name__)
