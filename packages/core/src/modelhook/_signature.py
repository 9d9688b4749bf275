"""Reads a tool's name, description and schema from a function, and validates the arguments of a call."""

import copy
import functools
import inspect
import re
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import SchemaError, to_json

from ._callables import bound_names, docstring_of, layers, name_of, open_signature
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
    parameters: list[tuple[str | None, inspect.Parameter]]  # with their field, or None for the context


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
        if fixed := bound_names(tool.function) & arguments.keys():
            raise _Invalid(f"there is no parameter {min(fixed)}")
        # Pydantic reads "false" as False, so a call that is judged before it runs must have the exact types.
        if (tool.confirm or context.call.confirm or not tool.typed) and (
            problem := schema_checker(tool.parameters, f"the tool {tool.name}")(arguments)
        ):
            raise _Invalid(problem)
        return (_bind_typed if tool.typed else _bind_keywords)(tool.function, context)
    except (_Invalid, ValidationError) as error:
        problem = describe(error) if isinstance(error, ValidationError) else str(error)
        raise ToolError(f"Invalid arguments for {tool.name}: {problem}") from None


class _Invalid(Exception):
    """The model's fault. An exception from the program's own validator is not."""


def _bind_keywords(function: Callable[..., Any], context: ToolContext) -> Callable[[], Any]:
    signature = open_signature(function)
    keywords = copy.deepcopy(context.call.arguments)  # the history keeps what the model wrote
    keywords |= {name: context for name, each in signature.parameters.items() if _is_context(each.annotation)}
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise _Invalid(error) from None
    return functools.partial(function, **keywords)


def _bind_typed(function: Callable[..., Any], context: ToolContext) -> Callable[[], Any]:
    read = _signature(function)
    values = read.adapter.validate_json(to_json(context.call.arguments))  # JSON rules, so strict types pass
    positional = []
    keywords = dict(values.model_extra or {})
    for field, parameter in read.parameters:
        value = context if field is None else getattr(values, field)
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        elif field is None or field in values.model_fields_set or _default_is_pydantic(parameter):
            keywords[parameter.name] = value
    return functools.partial(function, *positional, **keywords)


def _default_is_pydantic(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty or isinstance(parameter.default, FieldInfo)


def _is_context(annotation: Any) -> bool:
    if isinstance(annotation, str):  # it could not be resolved
        return re.search(r"\bToolContext\b", annotation) is not None
    annotation = getattr(annotation, "__value__", annotation)  # a `type` statement
    return any(
        (typing.get_origin(each) or each) is ToolContext
        for each in (annotation, *typing.get_args(annotation))
    )


def _signature(function: Callable[..., Any]) -> _Signature:
    cache, key = (_methods, function.__func__) if inspect.ismethod(function) else (_functions, function)
    with suppress(KeyError, TypeError):  # TypeError: a callable that cannot be hashed or weakly referenced
        return cache[key]
    read = _read(function)
    with suppress(TypeError):
        cache[key] = read
    return read


def _read(function: Callable[..., Any]) -> _Signature:
    from . import _docstring

    name = name_of(function)
    *_, source = layers(function)
    if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
        raise ConfigError(f"The tool {name} is a generator. Return its result instead.")
    description, notes = _docstring.read(docstring_of(function))

    fields: dict[str, Any] = {}
    parameters: list[tuple[str | None, inspect.Parameter]] = []
    config = ConfigDict(extra="forbid")
    for parameter in open_signature(function).parameters.values():
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        if _is_context(hint):
            parameters.append((None, parameter))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            raise ConfigError(f"The tool {name} takes *{parameter.name}, which has no schema. Take a list.")
        elif parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
            if hint is not Any and not isinstance(hint, str):
                fields["__pydantic_extra__"] = dict[str, hint]  # type: ignore[valid-type]
        elif isinstance(hint, str):
            raise ConfigError(
                f"Cannot resolve {hint!r}, the type of {parameter.name} in the tool {name}. "
                "Define or import that type at the top level of its module."
            )
        else:
            if texts := [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, str)]:
                notes[parameter.name] = texts[0]
            # Fields are numbered, since a parameter may have a name that pydantic reserves.
            field = f"field{len(fields)}"
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[field] = (Annotated[hint, Field(alias=parameter.name)], default)
            parameters.append((field, parameter))
    try:
        adapter = TypeAdapter[Any](create_model("Arguments", __config__=config, **fields))
        schema = json_schema(adapter)
    except PydanticUserError as error:
        reason = error.message.partition(". ")[0]
        raise ConfigError(
            f"The tool {name} has a parameter with no JSON Schema: {reason}. "
            "Pass objects that the model should not see through context= and a ToolContext parameter."
        ) from error
    except SchemaError as error:
        raise ConfigError(f"The tool {name} has a type that pydantic cannot check: {error}") from None
    del schema["title"]
    for key, each in schema["properties"].items():
        if key in notes:
            each.setdefault("description", notes[key])
    return _Signature(name, description, schema, adapter, parameters)
