"""All that a stopped run needs to go on. `RunState` is its public face."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from batonpass.agent.context import RunContextWrapper
from batonpass.base.errors import UserError
from batonpass.run.config import DEFAULT_MAX_TURNS

if TYPE_CHECKING:
    from batonpass.agent.boundary import Boundary
    from batonpass.journal.journal import Journal
    from batonpass.run.run import RunOptions, ServerOptions
    from batonpass.run.sinks.recorder import JournalStore


class Checkpoint(Struct):
    journal: Journal
    context: RunContextWrapper[Any]
    max_turns: int | None
    server: ServerOptions
    store: JournalStore | None = None
    boundary: Boundary | None = None
    """Remembers private values that the context has since dropped, to keep them out of JSON."""
    missing_private: list[str] = []
    """The private fields that were set when it was saved, and that the caller must bring."""

    def context_to_go_on_with(self, given: Any) -> RunContextWrapper[Any]:
        context = given.context if isinstance(given, RunContextWrapper) else given
        context = self.context.context if given is None else context
        if self.missing_private:
            from batonpass.journal.context.keeper import require_private  # slow to import

            require_private(context, self.missing_private)
        self.context.context, self.missing_private = context, []
        return self.context

    def fill_in(self, options: RunOptions) -> None:
        """A run goes on under the options that it began with."""
        if options.get("max_turns") == DEFAULT_MAX_TURNS:
            options["max_turns"] = self.max_turns
        if not self.journal.entries and any(self.server):
            options.update(self.server._asdict())  # type: ignore[typeddict-item]
        if run_id := self.journal.begun.run_id:
            options["run_id"], options["store"] = run_id, options.get("store") or self.store
        elif options.get("store"):
            raise UserError(
                "A run is durable from its start or not at all. Pass store= when it begins."
            )
