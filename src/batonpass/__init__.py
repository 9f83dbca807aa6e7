"""A multi-agent SDK: agents, tools, context, handoffs, guardrails, sessions and tracing."""

import importlib
from typing import TYPE_CHECKING

from batonpass.agent.agent import (
    Agent,
    AgentBase,
    StopAtTools,
    ToolsToFinalOutputFunction,
    ToolsToFinalOutputResult,
)
from batonpass.agent.context import AgentHookContext, RunContextWrapper, TContext, ToolContext
from batonpass.agent.function_tool import function_tool
from batonpass.agent.guardrail import (
    GuardrailFunctionOutput,
    InputGuardrail,
    InputGuardrailResult,
    OutputGuardrail,
    OutputGuardrailResult,
    input_guardrail,
    output_guardrail,
)
from batonpass.agent.handoff_filters import (
    RECOMMENDED_PROMPT_PREFIX,
    prompt_with_handoff_instructions,
    remove_all_tools,
)
from batonpass.agent.handoff_tool import Handoff, HandoffInputData, HandoffInputFilter, handoff
from batonpass.agent.hooks import AgentHooks, RunHooks
from batonpass.agent.hosted import (
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    ImageGenerationToolConfig,
    MCPToolApprovalFunction,
    MCPToolApprovalFunctionResult,
    MCPToolApprovalRequest,
    WebSearchTool,
    WebSearchToolImageSettings,
)
from batonpass.agent.item_helpers import ItemHelpers
from batonpass.agent.model_settings import ModelSettings
from batonpass.agent.nested_history import (
    default_handoff_history_mapper,
    get_conversation_history_wrappers,
    nest_handoff_history,
    reset_conversation_history_wrappers,
    set_conversation_history_wrappers,
)
from batonpass.agent.output_schema import AgentOutputSchema, AgentOutputSchemaBase
from batonpass.agent.private import Private
from batonpass.agent.prompt import DynamicPromptFunction, GenerateDynamicPromptData, Prompt
from batonpass.agent.retry import (
    ModelRetryAdvice,
    ModelRetryAdviceRequest,
    ModelRetryBackoffSettings,
    ModelRetryNormalizedError,
    ModelRetrySettings,
    RetryDecision,
    RetryPolicy,
    RetryPolicyContext,
    retry_policies,
)
from batonpass.agent.tool import (
    FunctionTool,
    FunctionToolCustomDataContext,
    FunctionToolCustomDataExtractor,
    FunctionToolResult,
    Tool,
    ToolCaller,
    ToolOrigin,
    ToolOriginType,
    default_tool_error_function,
)
from batonpass.agent.tool_guardrail import (
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolInputGuardrailResult,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolOutputGuardrailResult,
    tool_input_guardrail,
    tool_output_guardrail,
)
from batonpass.base.errors import (
    AgentsException,
    BudgetExceeded,
    ContextLeakError,
    InputGuardrailTripwireTriggered,
    MaxTurnsExceeded,
    MCPToolCancellationError,
    ModelBehaviorError,
    ModelRefusalError,
    ModelTimeoutError,
    OutputGuardrailTripwireTriggered,
    RunConflictError,
    RunErrorDetails,
    RunNotFoundError,
    RunStoreError,
    SessionError,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    ToolTimeoutError,
    UserError,
)
from batonpass.base.log import enable_verbose_stdout_logging
from batonpass.base.usage import Usage
from batonpass.base.version import __version__
from batonpass.history.items import TResponseInputItem
from batonpass.history.response import ModelResponse
from batonpass.history.run_items import (
    CompactionItem,
    HandoffCallItem,
    HandoffOutputItem,
    InputItem,
    MCPApprovalRequestItem,
    MCPApprovalResponseItem,
    MCPListToolsItem,
    MessageOutputItem,
    ReasoningItem,
    RunItem,
    ToolApprovalItem,
    ToolCallItem,
    ToolCallOutputItem,
)
from batonpass.history.turns import Turn
from batonpass.models.defaults import (
    set_default_openai_api,
    set_default_openai_client,
    set_default_openai_key,
)
from batonpass.models.interface import Model, ModelProvider, ModelTracing
from batonpass.models.provider import MultiProvider, OpenAIProvider
from batonpass.run.agent_tool import AgentToolStreamEvent
from batonpass.run.budget import Budget
from batonpass.run.config import (
    CallModelData,
    ModelInputData,
    OutputGuardrailBlockedMessageArgs,
    OutputGuardrailBlockedMessageFormatter,
    ReasoningItemIdPolicy,
    RunConfig,
    ToolErrorFormatter,
    ToolErrorFormatterArgs,
    ToolExecutionConfig,
    ToolNameCollisionPolicy,
    ToolNotFoundBehavior,
)
from batonpass.run.error_handlers import (
    RunErrorData,
    RunErrorHandler,
    RunErrorHandlerInput,
    RunErrorHandlerResult,
    RunErrorHandlers,
)
from batonpass.run.result import AgentToolInvocation, RunResult
from batonpass.run.runner import Runner
from batonpass.run.state import RunState
from batonpass.run.stream_events import (
    AgentUpdatedStreamEvent,
    RawResponsesStreamEvent,
    RunItemStreamEvent,
    StreamEvent,
)
from batonpass.run.streamed_result import RunResultStreaming
from batonpass.sessions.encrypted import EncryptedSession
from batonpass.sessions.protocol import Session, SessionABC
from batonpass.sessions.settings import SessionSettings
from batonpass.tracing import (
    AgentSpanData,
    CustomSpanData,
    FunctionSpanData,
    GenerationSpanData,
    GuardrailSpanData,
    HandoffSpanData,
    MCPListToolsSpanData,
    ResponseSpanData,
    Span,
    SpanData,
    SpanError,
    TaskSpanData,
    Trace,
    TracingProcessor,
    TurnSpanData,
    add_trace_processor,
    agent_span,
    custom_span,
    flush_traces,
    function_span,
    gen_span_id,
    gen_trace_id,
    generation_span,
    get_current_span,
    get_current_trace,
    get_trace_processors,
    guardrail_span,
    handoff_span,
    mcp_tools_span,
    remove_trace_processor,
    response_span,
    set_trace_processors,
    set_trace_provider,
    set_tracing_disabled,
    set_tracing_export_api_key,
    task_span,
    trace,
    turn_span,
)

if TYPE_CHECKING:
    from batonpass.agent.tool_content import (
        ToolOutputFileContent,
        ToolOutputFileContentDict,
        ToolOutputImage,
        ToolOutputImageDict,
        ToolOutputText,
        ToolOutputTextDict,
    )
    from batonpass.agent.visualization import draw_graph
    from batonpass.cli.repl import run_demo_loop
    from batonpass.durable.queue import RunQueue
    from batonpass.durable.run_store import RunStore
    from batonpass.models.anthropic import AnthropicModel
    from batonpass.models.chat import OpenAIChatCompletionsModel
    from batonpass.models.fallback import FallbackModel
    from batonpass.models.litellm import LitellmModel as LitellmModel
    from batonpass.models.local import LocalModel as LocalModel
    from batonpass.models.responses import OpenAIResponsesModel
    from batonpass.sessions.audit import AuditEntry
    from batonpass.sessions.conversation import Conversation
    from batonpass.sessions.openai_conversations import OpenAIConversationsSession
    from batonpass.sessions.redis import RedisSession as RedisSession
    from batonpass.sessions.sqlalchemy import SQLAlchemySession as SQLAlchemySession
    from batonpass.sessions.sqlite import AsyncSQLiteSession, SQLiteSession
    from batonpass.tracing.otel import OpenTelemetryProcessor as OpenTelemetryProcessor

# Imported on first use, to keep start-up short. Those that need an extra are not in `__all__`.
_LAZY = {
    "ToolOutputFileContent": "agent.tool_content",
    "ToolOutputFileContentDict": "agent.tool_content",
    "ToolOutputImage": "agent.tool_content",
    "ToolOutputImageDict": "agent.tool_content",
    "ToolOutputText": "agent.tool_content",
    "ToolOutputTextDict": "agent.tool_content",
    "draw_graph": "agent.visualization",
    "run_demo_loop": "cli.repl",
    "RunQueue": "durable.queue",
    "RunStore": "durable.run_store",
    "AnthropicModel": "models.anthropic",
    "OpenAIChatCompletionsModel": "models.chat",
    "FallbackModel": "models.fallback",
    "LitellmModel": "models.litellm",
    "LocalModel": "models.local",
    "OpenAIResponsesModel": "models.responses",
    "AuditEntry": "sessions.audit",
    "Conversation": "sessions.conversation",
    "OpenAIConversationsSession": "sessions.openai_conversations",
    "RedisSession": "sessions.redis",
    "SQLAlchemySession": "sessions.sqlalchemy",
    "AsyncSQLiteSession": "sessions.sqlite",
    "SQLiteSession": "sessions.sqlite",
    "OpenTelemetryProcessor": "tracing.otel",
}

if not TYPE_CHECKING:  # type checkers would take it to accept any name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'batonpass' has no attribute {name!r}")
        return getattr(importlib.import_module(f"batonpass.{_LAZY[name]}"), name)


__all__ = [
    "RECOMMENDED_PROMPT_PREFIX",
    "Agent",
    "AgentBase",
    "AgentHookContext",
    "AgentHooks",
    "AgentOutputSchema",
    "AgentOutputSchemaBase",
    "AgentSpanData",
    "AgentToolInvocation",
    "AgentToolStreamEvent",
    "AgentUpdatedStreamEvent",
    "AgentsException",
    "AnthropicModel",
    "AsyncSQLiteSession",
    "AuditEntry",
    "Budget",
    "BudgetExceeded",
    "CallModelData",
    "CodeInterpreterTool",
    "CompactionItem",
    "ContextLeakError",
    "Conversation",
    "CustomSpanData",
    "DynamicPromptFunction",
    "EncryptedSession",
    "FallbackModel",
    "FileSearchTool",
    "FunctionSpanData",
    "FunctionTool",
    "FunctionToolCustomDataContext",
    "FunctionToolCustomDataExtractor",
    "FunctionToolResult",
    "GenerateDynamicPromptData",
    "GenerationSpanData",
    "GuardrailFunctionOutput",
    "GuardrailSpanData",
    "Handoff",
    "HandoffCallItem",
    "HandoffInputData",
    "HandoffInputFilter",
    "HandoffOutputItem",
    "HandoffSpanData",
    "HostedMCPTool",
    "ImageGenerationTool",
    "ImageGenerationToolConfig",
    "InputGuardrail",
    "InputGuardrailResult",
    "InputGuardrailTripwireTriggered",
    "InputItem",
    "ItemHelpers",
    "MCPApprovalRequestItem",
    "MCPApprovalResponseItem",
    "MCPListToolsItem",
    "MCPListToolsSpanData",
    "MCPToolApprovalFunction",
    "MCPToolApprovalFunctionResult",
    "MCPToolApprovalRequest",
    "MCPToolCancellationError",
    "MaxTurnsExceeded",
    "MessageOutputItem",
    "Model",
    "ModelBehaviorError",
    "ModelInputData",
    "ModelProvider",
    "ModelRefusalError",
    "ModelResponse",
    "ModelRetryAdvice",
    "ModelRetryAdviceRequest",
    "ModelRetryBackoffSettings",
    "ModelRetryNormalizedError",
    "ModelRetrySettings",
    "ModelSettings",
    "ModelTimeoutError",
    "ModelTracing",
    "MultiProvider",
    "OpenAIChatCompletionsModel",
    "OpenAIConversationsSession",
    "OpenAIProvider",
    "OpenAIResponsesModel",
    "OutputGuardrail",
    "OutputGuardrailBlockedMessageArgs",
    "OutputGuardrailBlockedMessageFormatter",
    "OutputGuardrailResult",
    "OutputGuardrailTripwireTriggered",
    "Private",
    "Prompt",
    "RawResponsesStreamEvent",
    "ReasoningItem",
    "ReasoningItemIdPolicy",
    "ResponseSpanData",
    "RetryDecision",
    "RetryPolicy",
    "RetryPolicyContext",
    "RunConfig",
    "RunConflictError",
    "RunContextWrapper",
    "RunErrorData",
    "RunErrorDetails",
    "RunErrorHandler",
    "RunErrorHandlerInput",
    "RunErrorHandlerResult",
    "RunErrorHandlers",
    "RunHooks",
    "RunItem",
    "RunItemStreamEvent",
    "RunNotFoundError",
    "RunQueue",
    "RunResult",
    "RunResultStreaming",
    "RunState",
    "RunStore",
    "RunStoreError",
    "Runner",
    "SQLiteSession",
    "Session",
    "SessionABC",
    "SessionError",
    "SessionSettings",
    "Span",
    "SpanData",
    "SpanError",
    "StopAtTools",
    "StreamEvent",
    "TContext",
    "TResponseInputItem",
    "TaskSpanData",
    "Tool",
    "ToolApprovalItem",
    "ToolCallItem",
    "ToolCallOutputItem",
    "ToolCaller",
    "ToolContext",
    "ToolErrorFormatter",
    "ToolErrorFormatterArgs",
    "ToolExecutionConfig",
    "ToolGuardrailFunctionOutput",
    "ToolInputGuardrail",
    "ToolInputGuardrailData",
    "ToolInputGuardrailResult",
    "ToolInputGuardrailTripwireTriggered",
    "ToolNameCollisionPolicy",
    "ToolNotFoundBehavior",
    "ToolOrigin",
    "ToolOriginType",
    "ToolOutputFileContent",
    "ToolOutputFileContentDict",
    "ToolOutputGuardrail",
    "ToolOutputGuardrailData",
    "ToolOutputGuardrailResult",
    "ToolOutputGuardrailTripwireTriggered",
    "ToolOutputImage",
    "ToolOutputImageDict",
    "ToolOutputText",
    "ToolOutputTextDict",
    "ToolTimeoutError",
    "ToolsToFinalOutputFunction",
    "ToolsToFinalOutputResult",
    "Trace",
    "TracingProcessor",
    "Turn",
    "TurnSpanData",
    "Usage",
    "UserError",
    "WebSearchTool",
    "WebSearchToolImageSettings",
    "__version__",
    "add_trace_processor",
    "agent_span",
    "custom_span",
    "default_handoff_history_mapper",
    "default_tool_error_function",
    "draw_graph",
    "enable_verbose_stdout_logging",
    "flush_traces",
    "function_span",
    "function_tool",
    "gen_span_id",
    "gen_trace_id",
    "generation_span",
    "get_conversation_history_wrappers",
    "get_current_span",
    "get_current_trace",
    "get_trace_processors",
    "guardrail_span",
    "handoff",
    "handoff_span",
    "input_guardrail",
    "mcp_tools_span",
    "nest_handoff_history",
    "output_guardrail",
    "prompt_with_handoff_instructions",
    "remove_all_tools",
    "remove_trace_processor",
    "reset_conversation_history_wrappers",
    "response_span",
    "retry_policies",
    "run_demo_loop",
    "set_conversation_history_wrappers",
    "set_default_openai_api",
    "set_default_openai_client",
    "set_default_openai_key",
    "set_trace_processors",
    "set_trace_provider",
    "set_tracing_disabled",
    "set_tracing_export_api_key",
    "task_span",
    "tool_input_guardrail",
    "tool_output_guardrail",
    "trace",
    "turn_span",
]
