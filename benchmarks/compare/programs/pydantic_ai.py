"""pydantic-ai, whose hand-off is an output function that runs the next agent."""

from openai import AsyncOpenAI
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits

from benchmarks.compare import shop


def build(workload):
    provider = OpenAIProvider(openai_client=AsyncOpenAI(timeout=shop.TIMEOUT))
    model = OpenAIResponsesModel(shop.MODEL, provider=provider)
    agent = desk = Agent(model, instructions=shop.INSTRUCTIONS, tools=shop.tools(workload))

    async def hand_off_to_desk(context: RunContext) -> str:
        """Passes the customer to the order desk."""
        return (await desk.run(message_history=context.messages[:-1])).output

    if workload.handoff:
        agent = Agent(
            model,
            instructions=shop.TRIAGE_INSTRUCTIONS,
            tools=[shop.check_order],
            output_type=hand_off_to_desk,
        )
    history = [
        ModelRequest([UserPromptPart(message["content"])])
        if message["role"] == "user"
        else ModelResponse([TextPart(message["content"])])
        for message in shop.history(workload)
    ]
    limits = UsageLimits(request_limit=workload.model_calls)

    async def run(question):
        return (await agent.run(question, message_history=history, usage_limits=limits)).output

    async def stream(question):
        async with agent.run_stream(question) as result:
            deltas = result.stream_text(delta=True, debounce_by=None)
            return "".join([text async for text in deltas])

    return stream if workload.deltas else run
