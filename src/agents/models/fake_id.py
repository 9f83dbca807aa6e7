from agents._fallback import add_fallback
from batonpass.history.items import PLACEHOLDER_ID as FAKE_RESPONSES_ID

__all__ = ["FAKE_RESPONSES_ID"]

add_fallback(__name__)
