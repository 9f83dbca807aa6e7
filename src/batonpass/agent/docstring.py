"""The descriptions of a function and of its parameters, from its docstring.

Only those two things are read. A general parser is either slow to import, which every
program would pay for (griffe), or loses a whole docstring to one odd line (docstring-parser).
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from batonpass.base.callbacks import name_of

DocstringStyle: TypeAlias = Literal["google", "numpy", "sphinx"]
_Reading: TypeAlias = tuple[str, dict[str, str]]

_PARAMETER_HEADINGS = "args|arguments|parameters|params|参数"
_INDENTED = r"(?:\n+[ \t].*)"
_CODE_BLOCK = r"^[ ]*```(?s:.*?)^[ ]*```"

# In each pattern the first branch skips a code block, whose lines are never headings.
_GOOGLE_SECTION = rf"""(?imx) {_CODE_BLOCK} |
    (?: \A | (?<=\n\n) | ^(?=(?:{_PARAMETER_HEADINGS})[:：]$) )
    (?P<heading> \w[\w -]* ) [:：] (?:[ \t].*)? (?=\n[ \t]) (?P<body> {_INDENTED}+ )"""
_NUMPY_HEADING = rf"(?m){_CODE_BLOCK}|^(?P<heading>.+)\n *-+$"


@dataclass
class FuncDocumentation:
    name: str
    description: str | None
    param_descriptions: dict[str, str] | None


def generate_func_documentation(
    func: Callable[..., Any], style: DocstringStyle | None = None
) -> FuncDocumentation:
    """Reads a Google, NumPy or Sphinx docstring. The style is detected unless given."""
    if style is not None and style not in _READERS:
        raise ValueError(f"docstring_style must be one of {tuple(_READERS)}, not {style!r}.")
    description, parameters = _read(func, style)
    # A callable object may document itself on its class, on its __call__, or a part on each.
    if inspect.isfunction(call := type(func).__call__) and not inspect.isclass(func):
        call_description, call_parameters = _read(call, style) if call.__doc__ else ("", {})
        description, parameters = description or call_description, parameters | call_parameters
    return FuncDocumentation(name_of(func), description or None, parameters or None)


def _read(documented: Any, style: DocstringStyle | None) -> _Reading:
    text = "\n".join(line.rstrip() for line in (inspect.getdoc(documented) or "").splitlines())
    description, parameters = _READERS[style or _style_of(text)](text)
    return description.strip(), parameters


def _style_of(text: str) -> DocstringStyle:
    if re.search(r"(?m)^:(param\s|type\s|return:|rtype:)", text):
        return "sphinx"
    if re.search(r"(?m)^(Parameters|Returns|Yields)\n *-{3,}", text):
        return "numpy"
    return "google"


def _read_google(text: str) -> _Reading:
    sections = [found for found in re.finditer(_GOOGLE_SECTION, text) if found["heading"]]
    starts = [0, *(section.end() for section in sections)]
    ends = [*(section.start() for section in sections), len(text)]
    prose = (text[start:end].strip() for start, end in zip(starts, ends, strict=True))
    parameters = {}
    for section in sections:
        if re.fullmatch(_PARAMETER_HEADINGS, section["heading"].lower()):
            for first, rest in _entries(textwrap.dedent(section["body"])):
                if entry := re.match(r"\**(\w+)\s*(?:[(（].*?[)）]\s*)?[:：]\s*(.*)", first):
                    parameters[entry[1]] = f"{entry[2]}\n{rest}".rstrip()
    return next(filter(None, prose), ""), parameters


def _read_numpy(text: str) -> _Reading:
    headings = [found for found in re.finditer(_NUMPY_HEADING, text) if found["heading"]]
    ends = [*(heading.start() for heading in headings), len(text)]
    parameters: dict[str, str] = {}
    for heading, end in zip(headings, ends[1:], strict=True):
        if heading["heading"].lower() == "parameters":
            for first, rest in _entries(text[heading.end() : end]):
                names = re.findall(r"\w+", first.partition(":")[0])
                parameters |= dict.fromkeys(names, rest.rstrip())
    return text[: ends[0]], parameters


def _read_sphinx(text: str) -> _Reading:
    description, *fields = re.split(r"(?m)^(?=:\w+(?: [^:\n]+)?:(?!`))", text)
    parameters = {}
    for field in fields:
        pattern = r"(?s):(?:param|parameter|arg|argument|key|keyword) (?:[^:]* )?[\\*]*(\w+):(.*)"
        if entry := re.match(pattern, field):
            parameters[entry[1]] = inspect.cleandoc(entry[2]).strip()
    return description, parameters


def _entries(block: str) -> Iterator[tuple[str, str]]:
    """Each unindented line of `block`, with the indented lines under it."""
    for entry in re.finditer(rf"(?m)^(\S.*)({_INDENTED}*)", block):
        yield entry[1], textwrap.dedent(entry[2][1:])


_READERS = {"google": _read_google, "numpy": _read_numpy, "sphinx": _read_sphinx}
