from agents._fallback import add_fallback
from batonpass.run.config import SessionInputCallback

__all__ = ["SessionInputCallback"]

add_fallback(__name__)
