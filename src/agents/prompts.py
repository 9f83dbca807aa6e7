from agents._fallback import add_fallback
from batonpass.agent.prompt import DynamicPromptFunction, GenerateDynamicPromptData, Prompt

__all__ = ["DynamicPromptFunction", "GenerateDynamicPromptData", "Prompt"]

add_fallback(__name__)
