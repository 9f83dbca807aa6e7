"""The kinds of call that a model can make. To add one, write a `ToolKind` and list it here."""

from batonpass.run.kinds.function_kind import FunctionKind
from batonpass.run.kinds.handoff_kind import HandoffKind
from batonpass.run.kinds.hosted_kind import HostedKind
from batonpass.run.kinds.tool_kind import ToolKind

KINDS: dict[str, ToolKind] = {
    kind.name: kind for kind in (FunctionKind(), HandoffKind(), HostedKind())
}


def kind_of(tool: object) -> ToolKind | None:
    for kind in KINDS.values():
        if isinstance(tool, kind.declared_as):
            return kind
    return None
