from agents._fallback import add_fallback
from batonpass.models.responses import OpenAIResponsesModel

__all__ = ["OpenAIResponsesModel"]

add_fallback(__name__)
