"""What is particular to one kind of tool: how it is offered, parsed, invoked and answered.

Approvals, guardrails, hooks, spans, budgets and unknown outcomes are the same for all kinds, and
are in `steps/tools.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from batonpass.history.items import Item, call_output
from batonpass.journal.entries import Callee, Decided, Done

if TYPE_CHECKING:
    from batonpass.models.interface import Model
    from batonpass.run.steps.tools import ToolCall


class ToolKind(ABC):
    name: ClassVar[str]
    """Stored in the journal with each call."""
    declared_as: ClassVar[type]
    """The class of what an agent lists."""
    call_type: ClassVar[str] = "function_call"
    """The type of the item with which a model makes a call."""
    has_effects: ClassVar[bool] = True
    """If not, a call is not recorded as started, and after a crash it is simply settled again."""

    # Offered

    def offer(self, tool: Any, model: Model) -> Any:
        """What `model` is shown: the tool, or a function tool of its `function_name`."""
        return tool

    def function_name(self, tool: Any) -> str | None:
        """The name under which a function call reaches the tool; None if none does."""
        return tool.name  # type: ignore[no-any-return]

    # Parsed

    def serves(self, tool: Any, item: Item) -> bool:
        """Whether `item`, which is of a `call_type` other than a function's, is for `tool`."""
        return True

    def callee(self, tool: Any, item: Item) -> Callee:
        return Callee(self.name, name=None if "name" in item else tool.name)

    def arguments(self, item: Item) -> str:
        """The call's input as text, for guardrails, hooks and spans."""
        return item.get("arguments") or ""

    # Invoked

    async def needs_approval(self, call: ToolCall) -> bool:
        return False

    @abstractmethod
    async def invoke(self, call: ToolCall) -> Any:
        """Has the call's effect, and returns its output."""

    # Answered

    @abstractmethod
    async def result(self, call: ToolCall, output: Any) -> Done:
        """The entry for what `invoke` returned. Pass what the model will read through `guard`."""

    def message(self, call: ToolCall, text: str | list[Item]) -> Done:
        """The entry for a call that gets `text` in place of being invoked."""
        return Done(call.id, call_output(call.id, text), text)

    async def refusal(self, call: ToolCall, verdict: Decided) -> Done:
        """The entry for a call that a person rejected, or gave the result of."""
        return self.message(call, call.guard(await call.refusal_text(verdict)))
