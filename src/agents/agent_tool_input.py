from agents._fallback import add_fallback
from batonpass.agent.tool_input import (
    AgentAsToolInput,
    StructuredToolInputBuilder,
    StructuredToolInputBuilderOptions,
    default_tool_input_builder,
)

__all__ = [
    "AgentAsToolInput",
    "StructuredToolInputBuilder",
    "StructuredToolInputBuilderOptions",
    "default_tool_input_builder",
]

add_fallback(__name__)
