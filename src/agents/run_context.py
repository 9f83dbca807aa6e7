from agents._fallback import add_fallback
from batonpass.agent.context import AgentHookContext, RunContextWrapper, TContext

__all__ = ["AgentHookContext", "RunContextWrapper", "TContext"]

add_fallback(__name__)
