"""Reads a tool's name, description and schema from a function, and validates the arguments of a call."""

import functools
import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from ._errors import ConfigError, ToolError
from ._tools import ServerTool, Tool, ToolContext, Toolset, options_of
from ._validation import describe, json_schema, schema_checker


@dataclass(frozen=True)
class _Signature:
    """What was read from a function. It does not refer to the function, which keys a weak cache."""

    name: str
    description: str
    schema: dict[str, Any]
    adapter: TypeAdapter[Any]
    parameters: dict[str, inspect.Parameter]  # by their field in the adapter's model
    context_names: tuple[str, ...]


# A bound method is a new object each time, so it is cached under its function, in a table of its own.
_functions: WeakKeyDictionary[Any, _Signature] = WeakKeyDictionary()
_methods: WeakKeyDictionary[Any, _Signature] = WeakKeyDictionary()


def as_tool(item: Any) -> Tool | ServerTool | Toolset:
    """A tool object as it is, or a function as a `Tool`."""
    if not inspect.isfunction(item):
        if isinstance(item, Tool | ServerTool | Toolset):
            return item
        if isinstance(item, type) and issubclass(item, ServerTool | Toolset):
            raise ConfigError(f"Pass an instance as a tool: {item.__name__}(), not {item.__name__}.")
        if not callable(item):
            raise ConfigError(f"A tool is a function, a tool object or a name, not {type(item).__name__}.")
    read = _signature(item)
    options: dict[str, Any] = {"name": read.name, "description": read.description, **options_of(item)}
    return Tool(parameters=read.schema, function=item, typed=True, **options)


def bind(tool: Tool, context: ToolContext) -> Callable[[], Any]:
    """The tool's function with its arguments bound. Bad arguments raise `ToolError`, for the model."""
    assert tool.function is not None
    arguments = context.call.arguments
    try:
        if tool.typed:
            return _bind_typed(tool.function, context)
        schema_checker(tool.parameters, f"the tool {tool.name}")(arguments)
        signature = inspect.signature(tool.function)
        hidden = {
            name: context for name, each in signature.parameters.items() if _is_context(each.annotation)
        }
        keywords = {**arguments, **hidden}
        signature.bind(**keywords)
        return functools.partial(tool.function, **keywords)
    except (ValueError, TypeError) as error:
        problem = describe(error) if isinstance(error, ValidationError) else error
        raise ToolError(f"Invalid arguments for {tool.name}: {problem}") from None


def _bind_typed(function: Callable[..., Any], context: ToolContext) -> Callable[[], Any]:
    read = _signature(function)
    values = read.adapter.validate_json(to_json(context.call.arguments))  # JSON rules, so strict types pass
    positional = []
    keywords = {**(values.model_extra or {}), **dict.fromkeys(read.context_names, context)}
    for field, parameter in read.parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(getattr(values, field))
        elif field in values.model_fields_set or _default_is_pydantic(parameter):
            keywords[parameter.name] = getattr(values, field)
    if isinstance(function, functools.partial):
        keywords.update(function.keywords)  # the model cannot override what the caller bound
    return functools.partial(function, *positional, **keywords)


def _default_is_pydantic(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty or isinstance(parameter.default, FieldInfo)


def _is_context(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return "ToolContext" in annotation
    if annotation is ToolContext or typing.get_origin(annotation) is ToolContext:
        return True
    return any(map(_is_context, (each for each in typing.get_args(annotation) if not isinstance(each, str))))


def _signature(function: Callable[..., Any]) -> _Signature:
    cache, key = (_methods, function.__func__) if inspect.ismethod(function) else (_functions, function)
    with suppress(KeyError, TypeError):  # TypeError: a callable that cannot be hashed or weakly referenced
        return cache[key]
    read = _read(function)
    with suppress(TypeError):
        cache[key] = read
    return read


def _read(function: Callable[..., Any]) -> _Signature:
    import docstring_parser

    source, bound = inspect.unwrap(function), set[str]()
    while isinstance(source, functools.partial):
        bound |= source.keywords.keys()
        source = inspect.unwrap(source.func)
    name = getattr(source, "__name__", type(source).__name__)
    if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
        raise ConfigError(f"The tool {name} is a generator. Return its result instead.")
    doc = docstring_parser.parse(inspect.getdoc(source) or "")
    notes = {each.arg_name: each.description for each in doc.params}
    try:
        signature = inspect.signature(function)
    except ValueError as error:
        raise ConfigError(f"Cannot read the signature of the tool {name}. Wrap it in a function.") from error

    fields: dict[str, Any] = {}
    parameters = {}
    context_names = []
    config = ConfigDict(extra="forbid")
    for parameter in signature.parameters.values():
        if parameter.name in bound:
            continue
        if _is_context(parameter.annotation):
            context_names.append(parameter.name)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            raise ConfigError(f"The tool {name} takes *{parameter.name}, which has no schema. Take a list.")
        elif parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
        else:
            # Fields are numbered, since a parameter may have a name that pydantic reserves.
            field = f"field{len(fields)}"
            hint = Annotated[_resolved(parameter, source, name), Field(alias=parameter.name)]  # type: ignore[valid-type]
            fields[field] = (hint, ... if parameter.default is parameter.empty else parameter.default)
            parameters[field] = parameter
    try:
        adapter = TypeAdapter[Any](create_model("Arguments", __config__=config, **fields))
        schema = json_schema(adapter)
    except PydanticUserError as error:
        reason = error.message.partition(". ")[0]
        raise ConfigError(
            f"The tool {name} has a parameter with no JSON Schema: {reason}. "
            "Pass objects that the model should not see through context= and a ToolContext parameter."
        ) from error
    del schema["title"]
    for key, each in schema["properties"].items():
        if notes.get(key):
            each.setdefault("description", notes[key])
    description = (doc.description or "").strip()
    return _Signature(name, description, schema, adapter, parameters, tuple(context_names))


def _resolved(parameter: inspect.Parameter, source: Any, name: str) -> Any:
    """A parameter's type. Each is resolved alone, so that a return type known only to mypy does no harm."""
    if parameter.annotation is parameter.empty:
        return Any
    module = inspect.getmodule(source)
    scope = getattr(source, "__globals__", vars(module) if module else {})
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    try:
        return typing.get_type_hints(holder, scope, {}, include_extras=True)["hint"]
    except NameError as error:
        raise ConfigError(
            f"Cannot resolve the type of {parameter.name} in the tool {name}: {error}. "
            "Define or import that type at the top level of its module."
        ) from error
