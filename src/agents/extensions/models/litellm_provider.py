from agents._fallback import add_fallback
from batonpass.models.litellm import LitellmProvider

__all__ = ["LitellmProvider"]

add_fallback(__name__)
