from agents._fallback import add_fallback
from batonpass.sessions.openai_conversations import (
    OpenAIConversationsSession,
    start_openai_conversations_session,
)

__all__ = ["OpenAIConversationsSession", "start_openai_conversations_session"]

add_fallback(__name__)
