from agents._fallback import add_fallback
from batonpass.sessions.sqlalchemy import SQLAlchemySession

__all__ = ["SQLAlchemySession"]

add_fallback(__name__)
