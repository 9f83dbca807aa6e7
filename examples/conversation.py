"""A conversation you own: stay with a specialist, undo a turn, fork, and read the audit.

With no API key: BATONPASS_MODEL=local python examples/conversation.py
"""

import asyncio

from batonpass import Agent, Conversation, RunConfig, Runner, SessionSettings, SQLiteSession

refunds = Agent("Refunds", "Handles refunds.", instructions="Help with refunds. Be brief.")
triage = Agent("Triage", instructions="Hand refunds to the specialist.", handoffs=[refunds])
config = RunConfig(resume_last_agent=True, session_settings=SessionSettings(max_turns=10))


async def say(text: str, session: SQLiteSession) -> None:
    result = await Runner.run(triage, text, session=session, run_config=config)
    print(f"User: {text}\n{result.last_agent.name}: {result.final_output}\n")


async def main() -> None:
    session = SQLiteSession("customer-17")  # in memory; pass a path to keep it
    conversation = Conversation(session)
    await say("I would like a refund.", session)
    await say("It is order 71.", session)

    if undone := await conversation.undo():
        print(f"Undid: {undone.question}\n")
    await say("It is order 17.", session)

    what_if = SQLiteSession("customer-17-what-if")
    await conversation.fork(what_if, turns=1)
    await say("Could I exchange it instead?", what_if)

    for entry in await conversation.audit():
        if entry.item.get("role") == "user":
            print(f"{entry.time:%H:%M:%S} {entry.status:<7} {entry.item['content']}")


if __name__ == "__main__":
    asyncio.run(main())
