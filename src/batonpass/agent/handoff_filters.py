"""Ready-made pieces for handoffs: an input filter and a prompt prefix."""

from batonpass.agent.handoff_tool import HandoffInputData
from batonpass.history.items import to_items
from batonpass.history.run_items import RunItem

RECOMMENDED_PROMPT_PREFIX = (
    "# System context\n"
    "You are one of several agents that serve this conversation together. When another agent "
    "suits the request better, pass the conversation on by calling its handoff tool, whose name "
    "usually has the form `transfer_to_<agent_name>`. To the user it is all one conversation, "
    "so do not announce or discuss a transfer.\n"
)


def prompt_with_handoff_instructions(prompt: str) -> str:
    """`prompt` after `RECOMMENDED_PROMPT_PREFIX`."""
    return f"{RECOMMENDED_PROMPT_PREFIX}\n\n{prompt}"


_CONVERSATION = (None, "message", "compaction", "item_reference")


def remove_all_tools(handoff_input_data: HandoffInputData) -> HandoffInputData:
    """An input filter that drops tool calls, handoffs, their results and reasoning."""

    def talk(items: tuple[RunItem, ...]) -> tuple[RunItem, ...]:
        return tuple(item for item in items if item.plain.get("type") in _CONVERSATION)

    data = handoff_input_data
    history = data.input_history
    return data.clone(
        input_history=history
        if isinstance(history, str)
        else tuple(item for item in to_items(history) if item.get("type") in _CONVERSATION),
        pre_handoff_items=talk(data.pre_handoff_items),
        new_items=talk(data.new_items),
        input_items=data.input_items and talk(data.input_items),
    )
