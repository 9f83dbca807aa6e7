"""Journal entries as JSON records, and back. Nothing is ever pickled or imported by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, get_args

from msgspec import structs

from batonpass.agent import guardrail, tool_guardrail
from batonpass.agent.agent import Agent
from batonpass.agent.boundary import Boundary
from batonpass.agent.graph import reachable_agents
from batonpass.agent.output_schema import output_schema_for
from batonpass.agent.tool import ToolOrigin
from batonpass.base.errors import UserError
from batonpass.base.usage import RequestUsage, Usage
from batonpass.history.response import ModelResponse
from batonpass.history.run_items import RunItem, ToolApprovalItem
from batonpass.journal import entries as e
from batonpass.journal.context_snapshot import to_json_value
from batonpass.journal.journal import Journal

JOURNAL_VERSION = 1

Record = dict[str, Any]

_ENTRIES = {cls.__name__: cls for cls in get_args(e.Entry)}
_RUN_ITEMS = {cls.type: cls for cls in get_args(RunItem)}
_AGENT_FIELDS = "agent", "first_agent", "source_agent", "target_agent"
_RUN_ITEM_FIELDS = "earlier", "kept", "shown"
# Users' objects, which may be anything and may hold private values.
_FREE_FIELDS = "output", "custom_data", "trace"


def usage_to_json(usage: Usage) -> Record:
    return asdict(usage)


def usage_from_json(record: Record) -> Usage:
    each = [Usage.of_request(entry) for entry in record["request_usage_entries"]]
    entries = [
        RequestUsage(
            u.input_tokens,
            u.output_tokens,
            u.total_tokens,
            u.input_tokens_details,
            u.output_tokens_details,
        )
        for u in each
    ]
    return Usage(**{**record, "request_usage_entries": entries})


class Codec:
    """Agents are saved by name, and found again in the graph under `root`.

    With no root, stand-ins are made: enough to read a run and to answer its approvals.
    """

    def __init__(self, root: Agent[Any] | None, boundary: Boundary | None = None) -> None:
        self._root, self._boundary = root, boundary
        self._agents: dict[str, Agent[Any]] = {}
        namesakes: Counter[str] = Counter()
        for agent in reachable_agents(root) if root else ():
            namesakes[agent.name] += 1
            count = namesakes[agent.name]
            self._agents[agent.name if count == 1 else f"{agent.name}\t{count}"] = agent
        self._keys = {id(agent): key for key, agent in self._agents.items()}

    def encode(self, entry: e.Entry) -> Record:
        record: Record = {"is": type(entry).__name__}
        if isinstance(entry, e.Begun):
            record["version"] = JOURNAL_VERSION
        for name, value in structs.asdict(entry).items():
            if isinstance(entry, e.Checked) and name == "result":
                record[name] = self._encode_check(value)
            elif value is not None or name in ("items", "output", "withheld", "context"):
                record[name] = self._encode_field(name, value)
        if isinstance(entry, e.Done) and record["output"] == entry.item.get("output"):
            del record["output"]
        return record

    def decode(self, record: Record) -> e.Entry:
        fields = dict(record)
        cls = _ENTRIES[fields.pop("is")]
        if cls is e.Begun and (version := fields.pop("version")) != JOURNAL_VERSION:
            raise UserError(
                f"This run was saved in format {version}, and this batonpass reads up to "
                f"{JOURNAL_VERSION}. Upgrade batonpass to open it."
            )
        if cls is e.Checked:
            return e.Checked(fields["kind"], self._decode_check(fields["kind"], fields["result"]))
        if cls is e.Done:
            fields.setdefault("output", fields["item"].get("output"))
        entry: e.Entry = cls(**{name: self._decode_field(name, v) for name, v in fields.items()})
        if isinstance(entry, e.Proposed) and entry.text is not None:
            schema = output_schema_for(entry.agent.output_type)
            entry.output = schema.validate_json(entry.text) if schema else entry.output
        return entry

    def read(self, records: Iterable[Record], into: Journal | None = None) -> Journal:
        """The journal that `records` describe."""
        journal = into or Journal(self._root or Agent("?"), "")
        try:
            journal.replay(map(self.decode, records))
        except (KeyError, TypeError, ValueError, AttributeError, AssertionError) as error:
            raise UserError(
                f"The saved run is damaged at entry {len(journal.entries)} "
                f"({type(error).__name__}: {error}). Restore it from an unedited copy."
            ) from error
        if self._root and journal.starting_agent is not self._root:
            raise UserError(
                f"This run was begun by agent {journal.starting_agent.name!r}. "
                f"Pass that agent, not {self._root.name!r}."
            )
        return journal

    def _encode_field(self, name: str, value: Any) -> Any:
        if name in _AGENT_FIELDS:
            return self._keys.get(id(value), value.name)
        if name in _RUN_ITEM_FIELDS:
            return [self._encode_item(i) for i in value if not isinstance(i, ToolApprovalItem)]
        if name in _FREE_FIELDS:
            value = to_json_value(value, lenient=True)
            return self._boundary.masked(value) if self._boundary else value
        match name:
            case "entry":
                return self.encode(value)
            case "usage":
                return usage_to_json(value)
            case "link":
                return structs.asdict(value)
            case "origin" | "tool_origin":
                return value.to_json_dict()
            case "callees":
                return {key: self._encode_all(structs.asdict(v)) for key, v in value.items()}
            case "response":
                fields = {k: v for k, v in vars(value).items() if k != "_output"}
                return {"items": value.items, **self._encode_all(fields)}
        return value

    def _decode_field(self, name: str, value: Any) -> Any:
        if name in _AGENT_FIELDS:
            return self._agent(value)
        if name in _RUN_ITEM_FIELDS:
            return [_RUN_ITEMS[item["type"]](**self._decode_all(item)) for item in value]
        match name:
            case "entry":
                return self.decode(value)
            case "usage":
                return usage_from_json(value)
            case "link":
                return e.Link(**value)
            case "origin" | "tool_origin":
                return ToolOrigin.from_json_dict(value)
            case "callees":
                return {key: e.Callee(**self._decode_all(v)) for key, v in value.items()}
            case "response":
                fields: Record = {"response_id": None, **self._decode_all(value)}
                return ModelResponse(fields.pop("items"), **fields)
        return value

    def _encode_all(self, fields: Record) -> Record:
        present = {k: v for k, v in fields.items() if v is not None or k == "output"}
        return {name: self._encode_field(name, value) for name, value in present.items()}

    def _decode_all(self, fields: Record) -> Record:
        return {name: self._decode_field(name, value) for name, value in fields.items()}

    def _encode_item(self, item: RunItem) -> Record:
        fields = {name: value for name, value in vars(item).items() if name != "_raw_item"}
        return {"raw_item": item.plain, **self._encode_all(fields)}

    def _encode_check(self, result: Any) -> Record:
        record = {"name": result.guardrail.get_name(), "output": result.output}
        if isinstance(result, guardrail.OutputGuardrailResult):
            record["agent"] = result.agent
            record["agent_output"] = self._encode_field("output", result.agent_output)
        return self._encode_all(record)

    def _decode_check(self, kind: str, record: Record) -> Any:
        """A restored result's guardrail has its name, and no function."""
        named: tuple[Any, str] = None, record["name"]
        output = record["output"]
        if kind in ("input", "output"):
            verdict = guardrail.GuardrailFunctionOutput(**output)
            if kind == "input":
                return guardrail.InputGuardrailResult(guardrail.InputGuardrail(*named), verdict)
            return guardrail.OutputGuardrailResult(
                guardrail.OutputGuardrail(*named),
                record.get("agent_output"),
                self._agent(record["agent"]),
                verdict,
            )
        behavior = tool_guardrail.ToolGuardrailFunctionOutput(**output)
        if kind == "tool_input":
            before = tool_guardrail.ToolInputGuardrail(*named)
            return tool_guardrail.ToolInputGuardrailResult(before, behavior)
        after = tool_guardrail.ToolOutputGuardrail(*named)
        return tool_guardrail.ToolOutputGuardrailResult(after, behavior)

    def _agent(self, key: str) -> Agent[Any]:
        name = key.partition("\t")[0]
        if key not in self._agents:
            if self._root:
                raise UserError(
                    f"The saved run involves agent {name!r}, which cannot be reached from "
                    f"{self._root.name!r}. Restore its handoff or as_tool() to go on; a Handoff "
                    "built by hand must name its target with agent=."
                )
            self._agents[key] = Agent(name)
            self._keys[id(self._agents[key])] = key
        return self._agents[key]
