from agents._fallback import add_fallback
from batonpass.models.provider import MultiProvider, MultiProviderMap

__all__ = ["MultiProvider", "MultiProviderMap"]

add_fallback(__name__)
