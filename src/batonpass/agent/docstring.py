"""The descriptions of a function and of its parameters, from its docstring."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from batonpass.base.callbacks import name_of

DocstringStyle: TypeAlias = Literal["google", "numpy", "sphinx"]


@dataclass
class FuncDocumentation:
    name: str
    description: str | None
    param_descriptions: dict[str, str] | None


def generate_func_documentation(
    func: Callable[..., Any], style: DocstringStyle | None = None
) -> FuncDocumentation:
    """Reads a Google, NumPy or Sphinx docstring. The style is detected unless given."""
    text = inspect.getdoc(func)
    if not text:
        return FuncDocumentation(name_of(func), None, None)
    import griffe

    sections = griffe.Docstring(text).parse(style or "google", warnings=False)
    description = next((each.value for each in sections if each.kind.value == "text"), None)
    params = {
        param.name.lstrip("*"): param.description
        for each in sections
        if each.kind.value == "parameters"
        for param in each.value
    }
    return FuncDocumentation(name_of(func), description, params or None)
