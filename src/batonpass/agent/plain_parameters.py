"""The schema and the validator for parameters that are strings, numbers and booleans.

Most tools have no others, and loading pydantic's model machinery for them would be a fifth of a
program's start-up. Its core validates them just the same, and a test holds the two equal.
"""

import math
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from batonpass.agent.strict_schema import Schema

_JSON_TYPES: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}


def is_plain(parameter: Parameter) -> bool:
    default = parameter.default
    return (
        parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        and _scalar_of(parameter.annotation) is not None
        and (default is Parameter.empty or default is None or type(default) in _JSON_TYPES)
        and not (isinstance(default, float) and not math.isfinite(default))
    )


def plain_schema(title: str, parameters: list[Parameter], notes: dict[str, str]) -> Schema:
    """What pydantic would write, down to the order of the keys."""
    schema: Schema = {"properties": {p.name: _property(p, notes.get(p.name)) for p in parameters}}
    if required := [p.name for p in parameters if p.default is Parameter.empty]:
        schema["required"] = required
    return schema | {"title": title, "type": "object"}


def plain_validator(parameters: list[Parameter]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    from pydantic_core import SchemaValidator, core_schema

    fields = {}
    for parameter in parameters:
        scalar = _scalar_of(parameter.annotation)
        rule: Any = {"type": scalar.__name__}
        if scalar is not parameter.annotation:
            rule = core_schema.nullable_schema(rule)
        if parameter.default is not Parameter.empty:
            rule = core_schema.with_default_schema(rule, default=parameter.default)
        fields[parameter.name] = core_schema.typed_dict_field(rule)
    return SchemaValidator(core_schema.typed_dict_schema(fields)).validate_python


def _scalar_of(hint: Any) -> Any:
    """`T` if `hint` is a plain `T` or `T | None`."""
    return next((scalar for scalar in _JSON_TYPES if hint in (scalar, scalar | None)), None)


def _property(parameter: Parameter, description: str | None) -> Schema:
    scalar = _scalar_of(parameter.annotation)
    schema: Schema = {"type": _JSON_TYPES[scalar]}
    if scalar is not parameter.annotation:
        schema = {"anyOf": [schema, {"type": "null"}]}
    if parameter.default is not Parameter.empty:
        schema["default"] = parameter.default
    if description:
        schema["description"] = description
    schema["title"] = parameter.name.title().replace("_", " ").strip()
    return dict(sorted(schema.items()))
