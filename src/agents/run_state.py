from agents._fallback import add_fallback
from batonpass.run.state import RunState

__all__ = ["RunState"]

add_fallback(__name__)
