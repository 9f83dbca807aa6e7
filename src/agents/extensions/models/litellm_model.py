from agents._fallback import add_fallback
from batonpass.models.litellm import LitellmModel

__all__ = ["LitellmModel"]

add_fallback(__name__)
