"""How two observations differ, and the differences that are meant.

`known/<module>.diff` pins each meant difference, under a heading that names the scenario and its
rows on the page of differences. `-` lines are the reference's and `+` lines are ours.

After a deliberate change, run with PIN_DIFFERENCES=1, review `known/`, and replace each "?" there
with a row of docs/differences.md.
"""

import difflib
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

KNOWN = Path(__file__).parent / "known"
FACETS = ("outcome", "requests", "session", "callbacks", "events", "spans", "notes")


@dataclass
class Known:
    rows: list[str]
    diff: str


def diff(reference, ours):
    """The lines that differ in one scenario. Ways that differ alike share a section."""
    sections = defaultdict(list)
    for facet in FACETS:
        for way, seen in ours.items():
            # Where the reference's two loops disagree, agreeing with the plain one is right.
            plain = reference.get(way.replace("streamed", "plain"), reference[way])
            lines = _changes(reference[way].get(facet, []), seen.get(facet, []))
            if lines and facet != "events":
                lines = min(_changes(plain.get(facet, []), seen.get(facet, [])), lines, key=len)
            if lines:
                sections[facet, "".join(lines)].append(way)
    return "".join(
        f"@ {facet}: {', '.join(ways)}\n{text}" for (facet, text), ways in sections.items()
    )


def _changes(before, after):
    lines = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
    return [f"{line}\n" for line in lines if not line.startswith("@@")]


def known_differences(module, found):
    """The pinned diffs by name. With PIN_DIFFERENCES=1, those in `found` are pinned first."""
    if os.environ.get("PIN_DIFFERENCES"):
        _pin(module, found)
    return {name: known.diff for name, known in read_known(module).items()}


def read_known(module):
    path = KNOWN / f"{module}.diff"
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    entries = re.findall(r"^# (.*) \| (.*)\n((?:[-+@].*\n)*)", text, re.MULTILINE)
    return {name: Known(rows.split("; "), diff) for name, rows, diff in entries}


def _pin(module, found):
    rows = {name: "; ".join(known.rows) for name, known in read_known(module).items()}
    entries = [f"# {name} | {rows.get(name, '?')}\n{diff}" for name, diff in found.items() if diff]
    path = KNOWN / f"{module}.diff"
    path.unlink(missing_ok=True)
    if entries:
        path.write_text("\n".join(entries), encoding="utf-8")
