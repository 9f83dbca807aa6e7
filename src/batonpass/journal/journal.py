"""The journal: a run as a list of entries, and every view of the run, kept as they arrive.

`append` is the only way to change it, so replaying the entries rebuilds it exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from batonpass.history.items import Item, call_output, to_items, user_message
from batonpass.history.origins import match_sources
from batonpass.history.pairing import call_id_of, is_call, is_result, repair
from batonpass.history.run_items import (
    InputItem,
    MessageOutputItem,
    RunItem,
    ToolApprovalItem,
    ToolCallOutputItem,
    plain_items,
)
from batonpass.journal import entries as e
from batonpass.journal.open_turn import Call, OpenTurn, mark, model_item

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.history.response import ModelResponse


@dataclass(slots=True)
class Backlog:
    """What the session has yet to be told."""

    agent: str
    items: list[Item] = field(default_factory=list)
    blocked: list[Item] = field(default_factory=list)
    hidden_tools: list[str] = field(default_factory=list)
    finishes: bool = False
    key: str = ""
    calls_not_run: list[str] = field(default_factory=list)


class Journal:
    def __init__(self, agent: Agent[Any], input: str | list[Item]) -> None:
        self.entries: list[e.Entry] = []
        self.on_item: Callable[[RunItem], None] | None = None
        self.parent: Journal | None = None
        self.path: tuple[str, ...] = ()

        # What the run's result shows.
        self.starting_agent = self.agent = agent
        self.input = input
        self.new_items: list[RunItem] = []
        self.moved_to_input: list[RunItem] = []
        """Those of `new_items` that the last filter also put in `input`."""
        self.responses: list[ModelResponse] = []
        self.checks: dict[str, list[Any]] = {
            kind: [] for kind in ("input", "output", "tool_input", "tool_output")
        }

        # What the model sees: closed turns only, always well paired.
        self.history: list[Item] = []
        self.origins: list[str] = []
        self.carried: list[RunItem] = []
        """The run's own items among `history`."""
        self._unfiltered: list[Item] = []
        """All that `history` ever held, which shows what a filter has cut an item off from."""
        self.link: e.Link | None = None
        self.instructions: str | None = None

        # Where the loop stands.
        self.begun = e.Begun("", agent, input)
        self.unadmitted: list[Item] | None = None
        self.pending_input: list[Item] = []
        self.turn: OpenTurn | None = None
        self.handoffs = self.corrections = 0
        self.awaits_correction = self.agent_has_responded = False
        self.start_hooks_fired = False
        """A pause resets it: they also mark an agent's return from one."""
        self.agents_that_used_tools: set[int] = set()
        self.calls_made: dict[str, Item] = {}
        self.tools_run: list[str] = []
        self.tool_call_count = 0
        """Those of agent tools included."""
        self.standing_verdicts: dict[tuple[str, ...], e.Decided] = {}
        self.proposed: e.Proposed | None = None
        self.tripped: e.Checked | None = None
        self.finished = False
        self.snapshot: e.Snapshot | None = None

        # What the session holds.
        self.backlog: Backlog | None = None
        self.saving: Backlog | None = None
        self.last_saved: list[Item] = []
        self.last_key = ""

    def append(self, entry: e.Entry) -> None:
        if self.parent:
            self.parent.append(e.Nested(self.path[-1], entry))  # comes back through `_nested`
        else:
            self._apply(entry)

    def replay(self, entries: Iterable[e.Entry]) -> Journal:
        for entry in entries:
            self._apply(entry)
        return self

    def _apply(self, entry: e.Entry) -> None:
        self.entries.append(entry)
        _APPLY[type(entry)](self, entry)

    @property
    def open_turn(self) -> OpenTurn:
        assert self.turn, "no turn is open"
        return self.turn

    @property
    def provider_holds_more(self) -> bool:
        """Whether the conversation began on a server, so that `history` is not all of it."""
        return self.begun.recalled is None and self.begun.link is not None

    def nested_journal(self, call: Call, agent: Agent[Any], input: str | list[Item]) -> Journal:
        """The journal of the agent tool that serves `call`, which lives inside this one."""
        if call.nested is None:
            call.nested = Journal(agent, input)
            call.nested.parent, call.nested.path = self, (*self.path, call.id)
            call.nested.standing_verdicts = self.standing_verdicts
        return call.nested

    def asked_calls(self) -> Iterator[tuple[Journal, Call, ToolApprovalItem]]:
        """The unfinished calls that a person was asked about, here and in nested runs."""
        for call in self.turn.calls.values() if self.turn else ():
            if call.request and not call.done:
                yield self, call, call.request
            elif call.nested and not call.done:
                yield from call.nested.asked_calls()

    def verdict_on(self, call: Call) -> e.Decided | None:
        if call.verdict or call.attempts:
            return call.verdict
        return self.standing_verdicts.get(self._tool_key(call))

    def _tool_key(self, call: Call) -> tuple[str, ...]:
        return self.agent.name, call.item.get("server_label", ""), call.name

    def as_input(self, items: Iterable[RunItem]) -> list[Item]:
        plain = plain_items(items)
        return _without_reasoning_ids(plain) if self.begun.omit_reasoning_ids else plain

    # Input

    def _begun(self, entry: e.Begun) -> None:
        self.begun, self.link = entry, entry.link
        self.starting_agent, self.agent = entry.agent, entry.first_agent or entry.agent
        new, recalled = to_items(entry.input), entry.recalled or []
        if entry.omit_reasoning_ids:
            recalled = _without_reasoning_ids(recalled)
        history, origins = recalled + new, ["session"] * len(recalled) + ["user"] * len(new)
        self._unfiltered = list(history)
        if entry.prepared is not None:
            self._rewrite(entry.prepared, history, origins)
            new = repair([entry.prepared[at] for at in entry.prepared_new], history)
        elif self.provider_holds_more or repair(history) == history:
            self.history, self.origins = history, origins
        else:
            self._rewrite(history, history, origins)
            new = self.history[self.origins.count("session") :]
        self.input = entry.input if entry.recalled is None else list(self.history)
        self.unadmitted = new

    def _added(self, entry: e.Added) -> None:
        if entry.items is None and self.tripped and self.tripped.kind == "input":
            self.tripped = None  # what it tripped on is withdrawn
        self.pending_input = [] if entry.items is None else self.pending_input + entry.items

    def _admitted(self, entry: e.Admitted) -> None:
        if self.unadmitted is not None:
            self._owed().items += self.unadmitted
            self.unadmitted = None
            return
        added, self.pending_input = self.pending_input, []
        items: list[RunItem] = [InputItem(self.agent, item) for item in added]  # type: ignore[arg-type]
        self.new_items += items
        self.carried += items
        self._extend(added, ["user"] * len(added))
        self._owed().items += added

    def _checked(self, entry: e.Checked) -> None:
        self.checks[entry.kind].append(entry.result)
        if entry.kind not in ("input", "output") or not entry.result.output.tripwire_triggered:
            return
        self.tripped = entry
        if entry.kind == "output":
            return
        if self.pending_input and self.unadmitted is None:
            self._owed().blocked += self.pending_input
        elif not self.last_key:
            blocked = to_items(self.begun.input)
            self.backlog = Backlog(self.agent.name, [], blocked, list(self.tools_run))

    # An open turn

    def _responded(self, entry: e.Responded) -> None:
        self.responses.append(entry.response)
        self.agent_has_responded = self.start_hooks_fired = True
        self.awaits_correction = False
        self.instructions = entry.instructions or self.instructions
        self.turn = turn = OpenTurn(len(self.new_items), entry)
        for item in entry.response.items:
            call_id = call_id_of(item)
            callee = entry.callees.get(call_id) if call_id else None
            if call_id and callee:
                if call_id in self.calls_made:
                    continue  # the model repeated a call, which must not run again
                self.calls_made[call_id] = item
                turn.calls[call_id] = Call(call_id, item, callee)
            if item.get("type", "").endswith("_call"):
                self.agents_that_used_tools.add(id(self.agent))
            self._report(model_item(self.agent, item, callee))

    def _asked(self, entry: e.Asked) -> None:
        call = self.open_turn.calls[entry.call_id]
        call.request = ToolApprovalItem(
            self.agent,
            call.item,
            tool_origin=call.callee.origin,
            reason=entry.reason,
            path=self.path,
        )

    def _decided(self, entry: e.Decided) -> None:
        call = self.open_turn.calls[entry.call_id]
        call.verdict = entry
        if entry.always:
            self.standing_verdicts[self._tool_key(call)] = entry

    def _started(self, entry: e.Started) -> None:
        call = self.open_turn.calls[entry.call_id]
        if call.callee.kind == "function" and not call.attempts:
            self.tools_run.append(call.name)
            self.tool_call_count += 1
        call.attempts += 1
        call.request = call.verdict = None

    def _done(self, entry: e.Done) -> None:
        turn = self.open_turn
        call = turn.calls[entry.call_id]
        call.done = entry
        if call.callee.kind != "handoff" and not call.attempts:
            self._owed().calls_not_run.append(call.id)
        if call.callee.kind == "handoff":
            self._report_results([call])
        elif not turn.open_tool_calls():
            self._report_results(turn.calls.values())

    def _nested(self, entry: e.Nested) -> None:
        call, inner = self.open_turn.calls[entry.call_id], entry.entry
        if isinstance(inner, e.Begun):
            self.nested_journal(call, inner.agent, inner.input)
        assert call.nested
        before = call.nested.tool_call_count
        call.nested._apply(inner)
        self.tool_call_count += call.nested.tool_call_count - before

    def _paused(self, entry: e.Paused) -> None:
        turn, self.start_hooks_fired = self.open_turn, False
        listed = set(map(id, self.new_items[turn.start :]))
        for call in turn.calls.values():
            self._report_results([call])
            if call.request and not call.done and id(call.request) not in listed:
                self.new_items.append(call.request)
        if entry.store:
            self._store_early(self.as_input(self.new_items[turn.start :]))

    def _salvaged(self, entry: e.Salvaged) -> None:
        turn = self.open_turn
        self._report_results(turn.calls.values())
        items = self.as_input(self.new_items[turn.start :])
        if entry.withheld is not None:
            items = [_with_output(item, entry.withheld) for item in items]
        self._store_early(_calls_only(items))

    def _proposed(self, entry: e.Proposed) -> None:
        self.proposed = entry
        self.turn = self.turn or OpenTurn(len(self.new_items), None)
        if entry.message:
            self._report(MessageOutputItem(self.agent, entry.message))  # type: ignore[arg-type]

    def _report(self, item: RunItem) -> None:
        self.new_items.append(item)
        if self.on_item:
            self.on_item(item)

    def _report_results(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if call.done and not call.reported:
                call.reported = call.result_item(self.agent, call.done)
                self._report(call.reported)

    def _store_early(self, items: list[Item]) -> None:
        turn = self.open_turn
        if items := turn.unstored(items):
            self._owed().items += items
            turn.stored.update(map(mark, items))

    # Closing a turn

    def _continued(self, entry: e.Continued) -> None:
        self._close(store=entry.correction is None)
        if entry.correction is not None:
            self.corrections += 1
            self.awaits_correction = True
            self._extend([user_message(entry.correction)], ["model"])

    def _dropped(self, entry: e.Dropped) -> None:
        self.turn = self.proposed = None

    def _finished(self, entry: e.Finished) -> None:
        self._close()
        self.finished = self._owed().finishes = True

    def _withheld(self, entry: e.Withheld) -> None:
        turn = self.open_turn
        self.new_items[turn.start :] = items = [
            replace(item, raw_item=_with_output(item.plain, entry.message), output=entry.message)
            if isinstance(item, ToolCallOutputItem)
            else item
            for item in self.new_items[turn.start :]
        ]
        self._store_early(_calls_only(self.as_input(items)))
        self.turn = self.proposed = None

    def _handed_off(self, entry: e.HandedOff) -> None:
        turn = self.open_turn
        # Calls that the session already has need their results, whatever the filter says.
        whole = self._close(store=entry.input is None or bool(turn.stored))
        if entry.input is not None:
            shown = entry.kept if entry.shown is None else entry.shown
            self.new_items[turn.start :] = entry.kept
            self.input, self.carried, self.link = entry.input, entry.earlier + shown, None
            input = to_items(entry.input)
            self.moved_to_input = [item for item in entry.kept if item.plain in input]
            self._rewrite(input + self.as_input(self.carried), self.history, self.origins)
            if not turn.stored:
                self._store_filtered(turn, repair(self.as_input(entry.kept), whole))
        self.agent = entry.agent
        self.handoffs += 1
        self.agent_has_responded = self.start_hooks_fired = False

    def _store_filtered(self, turn: OpenTurn, kept: list[Item]) -> None:
        owed, visible = self._owed(), set(map(call_id_of, kept))
        owed.items += kept
        owed.hidden_tools += [
            call.name
            for call in turn.calls.values()
            if call.attempts and call.callee.kind == "function" and call.id not in visible
        ]

    def _close(self, store: bool = True) -> list[Item]:
        turn, self.turn = self.open_turn, None
        produced = self.new_items[turn.start :]
        sendable = self.as_input(produced)
        items = repair(sendable)
        self.carried += produced
        self._extend(items, [_origin(item, turn) for item in items])
        if store:
            self._owed().items += turn.unstored(items)
        if turn.responded and turn.responded.link and len(items) == len(sendable):
            self.link = turn.responded.link
        return items

    def _extend(self, items: list[Item], origins: list[str]) -> None:
        self.history += items
        self.origins += origins
        self._unfiltered += items

    def _rewrite(self, items: list[Item], source: list[Item], origins: list[str]) -> None:
        self.history = repair(items, self._unfiltered)
        matches = match_sources(self.history, source)
        self.origins = ["filter" if at is None else origins[at] for at in matches]

    # The session, and the rest

    def _owed(self) -> Backlog:
        self.backlog = self.backlog or Backlog(self.agent.name)
        self.backlog.agent = self.agent.name
        return self.backlog

    def _saving(self, entry: e.Saving) -> None:
        assert self.backlog
        self.saving, self.backlog = self.backlog, None
        self.saving.items[:0] = entry.repeated
        self.saving.key = entry.key

    def _saved(self, entry: e.Saved) -> None:
        assert self.saving
        self.last_saved, self.last_key, self.saving = self.saving.items, self.saving.key, None

    def _snapshot(self, entry: e.Snapshot) -> None:
        self.snapshot = entry


_APPLY: dict[type, Callable[[Journal, Any], None]] = {
    e.Begun: Journal._begun,
    e.Added: Journal._added,
    e.Admitted: Journal._admitted,
    e.Checked: Journal._checked,
    e.Responded: Journal._responded,
    e.Asked: Journal._asked,
    e.Decided: Journal._decided,
    e.Started: Journal._started,
    e.Done: Journal._done,
    e.Nested: Journal._nested,
    e.Paused: Journal._paused,
    e.Salvaged: Journal._salvaged,
    e.Proposed: Journal._proposed,
    e.Continued: Journal._continued,
    e.Dropped: Journal._dropped,
    e.Finished: Journal._finished,
    e.Withheld: Journal._withheld,
    e.HandedOff: Journal._handed_off,
    e.Saving: Journal._saving,
    e.Saved: Journal._saved,
    e.Snapshot: Journal._snapshot,
    e.Spent: lambda journal, entry: None,  # read by `spending`, on demand
}


def _origin(item: Item, turn: OpenTurn) -> str:
    if not is_result(item):
        return "model"
    call = turn.calls[call_id_of(item) or ""]
    return "handoff" if call.callee.kind == "handoff" else f"tool:{call.name}"


def _with_output(item: Item, output: str) -> Item:
    is_output = item.get("type") == "function_call_output"
    return call_output(item["call_id"], output) if is_output else item


def _calls_only(items: list[Item]) -> list[Item]:
    """A turn's answered calls, with the reasoning that they need."""
    wanted = [i for i in items if is_call(i) or is_result(i) or i.get("type") == "reasoning"]
    return repair(wanted, items)


def _without_reasoning_ids(items: list[Item]) -> list[Item]:
    return [
        {key: value for key, value in item.items() if key != "id"}
        if item.get("type") == "reasoning"
        else item
        for item in items
    ]
