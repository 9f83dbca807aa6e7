"""agno, whose handoff is a team in route mode."""

from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIResponses

from benchmarks.compare import shop


def build(workload):
    agent = Agent(
        id="desk",
        name="desk",
        model=OpenAIResponses(id=shop.MODEL, timeout=shop.TIMEOUT),
        instructions=shop.INSTRUCTIONS,
        tools=shop.tools(workload),
        telemetry=False,
    )
    if workload.handoff:
        from agno.team import Team, TeamMode  # not a part of the cold start

        agent = Team(
            members=[agent],
            mode=TeamMode.route,
            model=OpenAIResponses(id=shop.MODEL),
            instructions=shop.TRIAGE_INSTRUCTIONS,
            tools=[shop.check_order],
            telemetry=False,
        )
    history = [Message(**message) for message in shop.history(workload)]

    async def run(question):
        input = [*history, Message(role="user", content=question)] if history else question
        return (await agent.arun(input)).content

    async def stream(question):
        events = agent.arun(question, stream=True)
        return "".join([event.content async for event in events if event.content])

    return stream if workload.deltas else run
