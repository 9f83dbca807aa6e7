from agents._fallback import add_fallback
from batonpass.base.log import logger

__all__ = ["logger"]

add_fallback(__name__)
