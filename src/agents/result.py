from agents._fallback import add_fallback
from batonpass.run.result import AgentToolInvocation, RunResult, RunResultBase
from batonpass.run.streamed_result import RunResultStreaming

__all__ = ["AgentToolInvocation", "RunResult", "RunResultBase", "RunResultStreaming"]

add_fallback(__name__)
