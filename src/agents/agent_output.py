from agents._fallback import add_fallback
from batonpass.agent.output_schema import AgentOutputSchema, AgentOutputSchemaBase

__all__ = ["AgentOutputSchema", "AgentOutputSchemaBase"]

add_fallback(__name__)
