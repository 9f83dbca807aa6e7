"""Chat Completions, as OpenAI defines it and as compatible servers bend it."""

from batonpass.models.chat.chat_model import OpenAIChatCompletionsModel

__all__ = ["OpenAIChatCompletionsModel"]
