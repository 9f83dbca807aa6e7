from agents._fallback import add_fallback
from batonpass.models.chat.chat_model import OpenAIChatCompletionsModel

__all__ = ["OpenAIChatCompletionsModel"]

add_fallback(__name__)
