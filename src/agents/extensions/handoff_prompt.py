from agents._fallback import add_fallback
from batonpass.agent.handoff_filters import (
    RECOMMENDED_PROMPT_PREFIX,
    prompt_with_handoff_instructions,
)

__all__ = ["RECOMMENDED_PROMPT_PREFIX", "prompt_with_handoff_instructions"]

add_fallback(__name__)
