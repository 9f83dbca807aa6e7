from agents._fallback import add_fallback
from batonpass.agent.hooks import AgentHooks, RunHooks
from batonpass.agent.hooks import AgentHooks as AgentHooksBase
from batonpass.agent.hooks import RunHooks as RunHooksBase

__all__ = ["AgentHooks", "AgentHooksBase", "RunHooks", "RunHooksBase"]

add_fallback(__name__)
