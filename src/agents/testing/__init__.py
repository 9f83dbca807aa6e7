from agents._fallback import add_fallback
from batonpass.testing import *  # noqa: F403
from batonpass.testing import __all__ as __all__

add_fallback(__name__)
