"""Tells the public values that may name an account from counters, flags, times and collections."""

from __future__ import annotations

import re

from batonpass.journal.context import snapshot as s

# Nothing but its name tells a user's number from a count.
_NAMES_AN_ACCOUNT = re.compile(
    r"(?i:(^|_)(u?u?id|pk|no|number|name|email|login|user(name|id)?|account|customer|client|member"
    r"|owner|tenant|org))$|[a-z](Id|ID|Name|Number)$"
)
_QUANTITIES = ("datetime:", "decimal:", "fractions:", "float", "complex")
BLANKS = (None, "", 0)


def names_another(given: s.Node, stored: s.Node, name: str = "", blanks: bool = False) -> bool:
    """Whether an identifier in `given` differs in `stored`. With `blanks`, an unset one may."""
    if isinstance(given, s.PrivateNode) or isinstance(stored, s.PrivateNode):
        return False
    if s.plain(given) == s.plain(stored) or (given in BLANKS and not blanks):
        return False
    ours, theirs = _parts(given, name), _parts(stored, name)
    if ours is None and theirs is None:
        return _is_identifier(given, name) or _is_identifier(stored, name)
    if ours is None or theirs is None:
        return not isinstance(given, s.DictNode) or bool(ours)
    return any(
        names_another(ours.get(key), theirs.get(key), key, blanks) for key in ours.keys() | theirs
    )


def _parts(node: s.Node, name: str) -> dict[str, s.Node] | None:
    if isinstance(node, s.ObjectNode):
        return node.fields
    if isinstance(node, s.ListNode) and node.cls == "tuple":
        return {f"{at}_{name}": member for at, member in enumerate(node.members)}
    if isinstance(node, s.DictNode):
        # A dict may be a table or a record, so only what is named like an account counts.
        pairs = {str(s.plain(key)): member for key, member in node.pairs}
        is_record = _NAMES_AN_ACCOUNT.search(name)
        return {k: v for k, v in pairs.items() if is_record or _NAMES_AN_ACCOUNT.search(k)}
    return None


def _is_identifier(node: s.Node, name: str) -> bool:
    if isinstance(node, s.ScalarNode) and not node.cls.startswith(_QUANTITIES):
        return _is_identifier(node.value, name)
    if isinstance(node, str | s.TextNode):
        return True
    return not isinstance(node, bool | None) and bool(_NAMES_AN_ACCOUNT.search(name))
