"""Reads a tool's name, description and schema from a function's annotations and docstring."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic_core import SchemaError, to_json

from .._base.errors import ConfigError
from .._base.types import json_schema
from . import docstring as _docstring
from .callables import docstring_of, layers, name_of, open_signature
from .kinds import ToolContext, is_context


@dataclass(frozen=True)
class Signature:
    """What was read from a function. It does not refer to the function, which keys a weak cache."""

    name: str
    description: str
    schema: dict[str, Any]
    adapter: TypeAdapter[Any]
    parameters: list[tuple[str | None, inspect.Parameter]]  # with their field, or None for the context

    def bind(self, function: Callable[..., Any], context: ToolContext) -> Callable[[], Any]:
        values = self.adapter.validate_json(
            to_json(context.call.arguments)
        )  # JSON rules, so strict types pass
        positional = []
        keywords = dict(values.model_extra or {})
        for field, parameter in self.parameters:
            value = context if field is None else getattr(values, field)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            elif field is None or field in values.model_fields_set or _default_is_pydantic(parameter):
                keywords[parameter.name] = value
        return functools.partial(function, *positional, **keywords)


def _default_is_pydantic(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty or isinstance(parameter.default, FieldInfo)


def read_signature(function: Callable[..., Any]) -> Signature:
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
        if is_context(hint):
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
    return Signature(name, description, schema, adapter, parameters)
