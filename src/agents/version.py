from agents._fallback import add_fallback
from batonpass.base.version import __version__

__all__ = ["__version__"]

add_fallback(__name__)
