from agents._fallback import add_fallback
from batonpass.agent.function_tool import function_tool
from batonpass.agent.function_tool import function_tool as tool
from batonpass.agent.guardrail import input_guardrail, output_guardrail
from batonpass.agent.tool_guardrail import tool_input_guardrail, tool_output_guardrail

__all__ = [
    "function_tool",
    "input_guardrail",
    "output_guardrail",
    "tool",
    "tool_input_guardrail",
    "tool_output_guardrail",
]

add_fallback(__name__)
