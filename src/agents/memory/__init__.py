from agents._fallback import add_fallback
from batonpass.run.config import SessionInputCallback
from batonpass.sessions.openai_conversations import OpenAIConversationsSession
from batonpass.sessions.protocol import Session, SessionABC
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.settings import to_session_settings as coerce_session_settings
from batonpass.sessions.sqlite import SQLiteSession

__all__ = [
    "OpenAIConversationsSession",
    "SQLiteSession",
    "Session",
    "SessionABC",
    "SessionInputCallback",
    "SessionSettings",
    "coerce_session_settings",
]

add_fallback(__name__)
