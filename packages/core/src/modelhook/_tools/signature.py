"""Reads a tool's name, description and schema from a function's annotations and docstring."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import AliasChoices, AliasGenerator, ConfigDict, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError, SchemaError

from .._base.errors import ConfigError
from .._base.types import JsonType
from .callables import docstring_of, layers, name_of, open_signature
from .kinds import ToolContext, is_context


class InvalidArguments(Exception):
    """The model's fault. An exception from the program's own validator is not."""


@dataclass(frozen=True)
class Signature:
    """What was read from a function. It does not refer to the function, which keys a weak cache."""

    name: str
    description: str
    arguments: JsonType
    parameters: list[tuple[str | None, inspect.Parameter]]  # with their field, or None for the context

    def bind(self, function: Callable[..., Any], context: ToolContext) -> Callable[[], Any]:
        try:
            values = self.arguments.from_data(context.call.arguments)
        except PydanticSerializationError as error:  # such as half of a surrogate pair
            raise InvalidArguments(error) from None
        positional = []
        keywords = dict(values.model_extra or {})
        for field, parameter in self.parameters:
            if parameter.name in keywords and parameter.kind is not parameter.POSITIONAL_ONLY:
                raise InvalidArguments(f"there is no parameter {parameter.name}")  # **kwargs let it in
            value = context if field is None else getattr(values, field)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            elif field is None or field in values.model_fields_set or _default_is_pydantic(parameter):
                keywords[parameter.name] = value
        return functools.partial(function, *positional, **keywords)


def _default_is_pydantic(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty or isinstance(parameter.default, FieldInfo)


def read_signature(function: Callable[..., Any]) -> Signature:
    from . import docstring  # a call without tools need not wait for its parser

    name = name_of(function)
    *_, source = layers(function)
    if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
        raise ConfigError(f"The tool {name} is a generator. Return its result instead.")
    description, notes = docstring.read(docstring_of(function))

    fields: dict[str, Any] = {}
    parameters: list[tuple[str | None, inspect.Parameter]] = []
    names: dict[str, str] = {}  # by field, for those that have no alias of their own
    config = ConfigDict(extra="forbid", alias_generator=AliasGenerator(lambda field: names[field]))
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
            if text := _annotated_text(hint):
                notes[parameter.name] = text
            # Fields are numbered, since a parameter may have a name that pydantic reserves.
            field = f"field{len(fields)}"
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[field] = (hint, default)
            names[field] = parameter.name
            parameters.append((field, parameter))
    try:
        model = create_model("Arguments", __config__=config, **fields)
        arguments = JsonType(model)
    except PydanticUserError as error:
        reason = error.message.partition(". ")[0]
        raise ConfigError(
            f"The tool {name} has a parameter with no JSON Schema: {reason}. "
            "Pass objects that the model should not see through context= and a ToolContext parameter."
        ) from error
    except SchemaError as error:
        raise ConfigError(f"The tool {name} has a type that pydantic cannot check: {error}") from None
    del arguments.schema["title"]
    for field, info in model.model_fields.items():
        alias = info.validation_alias
        for key in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            if isinstance(key, str) and (note := notes.get(names[field]) or notes.get(key)):
                arguments.schema["properties"].get(key, {}).setdefault("description", note)
    return Signature(name, description, arguments, parameters)


def _annotated_text(hint: Any) -> str | None:
    """The text in `Annotated[int, "text"]` or `Annotated[int, Doc("text")]`, which may be optional."""
    members = get_args(hint) if type(None) in get_args(hint) else [hint]
    notes = [note for member in members for note in getattr(member, "__metadata__", ())]
    texts = [getattr(note, "documentation", note) for note in notes]
    return next((text for text in texts if isinstance(text, str)), None)
