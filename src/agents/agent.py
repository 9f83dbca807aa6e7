from agents._fallback import add_fallback
from batonpass.agent.agent import (
    Agent,
    AgentBase,
    MCPConfig,
    StopAtTools,
    ToolsToFinalOutputFunction,
    ToolsToFinalOutputResult,
)
from batonpass.agent.tool_input import StructuredToolInputBuilder
from batonpass.run.agent_tool import AgentToolStreamEvent

__all__ = [
    "Agent",
    "AgentBase",
    "AgentToolStreamEvent",
    "MCPConfig",
    "StopAtTools",
    "StructuredToolInputBuilder",
    "ToolsToFinalOutputFunction",
    "ToolsToFinalOutputResult",
]

add_fallback(__name__)
