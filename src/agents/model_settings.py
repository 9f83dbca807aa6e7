from agents._fallback import add_fallback
from batonpass.agent.model_settings import MCPToolChoice, ModelSettings, ToolChoice

__all__ = ["MCPToolChoice", "ModelSettings", "ToolChoice"]

add_fallback(__name__)
