"""From a function's signature to a JSON schema, and from validated arguments back to a call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

from batonpass.agent.context import RunContextWrapper
from batonpass.agent.docstring import DocstringStyle, generate_func_documentation
from batonpass.agent.strict_schema import check_limits, ensure_strict_json_schema, loose_part
from batonpass.base.callbacks import name_of
from batonpass.base.errors import UserError

if TYPE_CHECKING:
    from pydantic import BaseModel


@dataclass
class FuncSchema:
    """A function as a model sees it."""

    name: str
    description: str | None
    params_pydantic_model: type[BaseModel]
    params_json_schema: dict[str, Any]
    signature: inspect.Signature
    takes_context: bool = False
    strict_json_schema: bool = True
    return_annotation: Any = inspect.Signature.empty

    def to_call_args(self, data: BaseModel) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments in `data`. The context is not among them."""
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for parameter, field in self._fields:
            value = getattr(data, field)
            if parameter.kind is Parameter.VAR_POSITIONAL:
                args.extend(value)
            elif parameter.kind is Parameter.VAR_KEYWORD:
                kwargs = value | kwargs
            elif parameter.kind is Parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = value
            else:
                args.append(value)
        return args, kwargs

    @functools.cached_property
    def _fields(self) -> list[tuple[Parameter, str]]:
        parameters = list(self.signature.parameters.values())[self.takes_context :]
        return [(parameter, _field_name(parameter.name)) for parameter in parameters]


def function_schema(
    func: Callable[..., Any],
    docstring_style: DocstringStyle | None = None,
    name_override: str | None = None,
    description_override: str | None = None,
    use_docstring_info: bool = True,
    strict_json_schema: bool | None = None,
) -> FuncSchema:
    """Describes `func`. A first parameter typed as the run's context is left out.

    The schema is strict if the signature allows, unless `strict_json_schema` says which.
    """
    source = _source_of(func)
    name = name_override or name_of(_without_partials(func))
    docs = generate_func_documentation(source, docstring_style) if use_docstring_info else None
    signature = inspect.signature(func)
    parameters = [_resolved(each, source, name) for each in signature.parameters.values()]
    takes_context = bool(parameters) and _is_context(parameters[0].annotation)
    try:
        model = _model(name, parameters[takes_context:], (docs and docs.param_descriptions) or {})
        schema = model.model_json_schema()
        check_limits(schema)
        strict = loose_part(schema) is None if strict_json_schema is None else strict_json_schema
        if strict:
            ensure_strict_json_schema(schema)
    except UserError as error:
        raise UserError(f"Cannot make a tool of {name!r}. {error}") from None
    description = description_override or (docs.description if docs else None)
    returns = signature.return_annotation
    return FuncSchema(name, description, model, schema, signature, takes_context, strict, returns)


def _without_partials(func: Any) -> Any:
    while isinstance(func, functools.partial) and not hasattr(func, "__name__"):
        func = func.func
    return func


def _source_of(func: Any) -> Any:
    """What holds the docstring, and the globals that string annotations refer to."""
    func = _without_partials(func)
    if inspect.isroutine(func) or inspect.isclass(func) or hasattr(func, "__wrapped__"):
        return func
    return func.__call__ if type(func).__call__.__doc__ else func


def _resolved(parameter: Parameter, source: Any, tool_name: str) -> Parameter:
    if parameter.annotation is Parameter.empty:
        return parameter.replace(annotation=Any)
    function = _without_partials(inspect.unwrap(source))
    names = getattr(function, "__globals__", None) or vars(inspect.getmodule(function) or inspect)
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        hint = get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise UserError(
            f"Cannot make a tool of {tool_name!r}. The type of {parameter.name!r} is unknown: "
            f"{error}. Define or import it at the top level of the module, before the tool."
        ) from None
    return parameter.replace(annotation=hint)


def _is_context(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    cls = get_origin(hint) or hint
    return isinstance(cls, type) and issubclass(cls, RunContextWrapper)


def _model(name: str, parameters: list[Parameter], notes: dict[str, str]) -> type[BaseModel]:
    from pydantic import create_model

    fields: dict[str, Any] = {}
    for parameter in parameters:
        if _is_context(parameter.annotation):
            raise UserError(f"The context, {parameter.name!r}, must be the first parameter.")
        fields[_field_name(parameter.name)] = _field(parameter, notes.get(parameter.name))
    return create_model(f"{name}_args", **fields)


def _field(parameter: Parameter, description: str | None) -> tuple[Any, Any]:
    """The type and the default of the pydantic field for `parameter`."""
    from pydantic import Field
    from pydantic.fields import FieldInfo

    hint, default = parameter.annotation, parameter.default
    if not description and get_origin(hint) is Annotated:
        description = next((note for note in get_args(hint)[1:] if isinstance(note, str)), None)
    if parameter.kind is Parameter.VAR_POSITIONAL:
        hint, default = list[hint], Field(default_factory=list)  # type: ignore[valid-type]
    elif parameter.kind is Parameter.VAR_KEYWORD:
        hint, default = dict[str, hint], Field(default_factory=dict)  # type: ignore[valid-type]
    if isinstance(default, FieldInfo):
        hint, default = Annotated[hint, default], Parameter.empty
    options: dict[str, Any] = {"description": description} if description else {}
    if _field_name(parameter.name) != parameter.name:
        options["alias"] = parameter.name
    if default is not Parameter.empty:
        options["default"] = default
    return hint, Field(**options)


def _field_name(parameter_name: str) -> str:
    """pydantic keeps some names, such as `json`, `schema` and `_id`, for itself."""
    from pydantic import BaseModel

    reserved = parameter_name.startswith(("_", "model_")) or hasattr(BaseModel, parameter_name)
    return f"argument_{parameter_name}" if reserved else parameter_name
