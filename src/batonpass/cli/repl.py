"""A bare conversation loop, for trying an agent from a script."""

from __future__ import annotations

from typing import Any

from batonpass.agent.agent import Agent
from batonpass.cli.terminal import printable
from batonpass.history.items import TResponseInputItem
from batonpass.run.runner import Runner


async def run_demo_loop(
    agent: Agent[Any], *, stream: bool = True, context: Any = None, max_turns: int | None = 10
) -> None:
    """Talks with `agent` on the terminal until "quit", "exit" or the end of input.

    The conversation is kept in memory, and goes on with whichever agent answered last.
    """
    history: list[TResponseInputItem] = []
    while text := _next_message():
        history.append({"role": "user", "content": text})
        if stream:
            streamed = Runner.run_streamed(agent, history, context=context, max_turns=max_turns)
            async for event in streamed.stream_events():
                print(printable(_shown(event)), end="", flush=True)
            print()
            agent, history = streamed.last_agent, streamed.to_input_list()
        else:
            result = await Runner.run(agent, history, context=context, max_turns=max_turns)
            if result.final_output is not None:
                print(printable(str(result.final_output)))
            agent, history = result.last_agent, result.to_input_list()


def _next_message() -> str | None:
    text = ""
    while not text.strip():
        try:
            text = input(" > ")
        except (EOFError, KeyboardInterrupt):
            print()
            return None
    return None if text.strip().lower() in ("quit", "exit") else text


def _shown(event: Any) -> str:
    if event.type == "agent_updated_stream_event":
        return f"\n[Agent updated: {event.new_agent.name}]\n"
    if event.type == "raw_response_event":
        return event.data.delta if event.data.type == "response.output_text.delta" else ""
    if event.name == "tool_output":
        return f"\n[tool output: {event.item.output}]\n"
    return "\n[tool called]\n" if event.name == "tool_called" else ""
