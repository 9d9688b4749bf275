"""The one JSON form of messages and their parts: in a saved conversation, in pydantic and in FastAPI."""

import base64
from collections.abc import Callable
from dataclasses import MISSING, Field, InitVar, dataclass, field, fields
from decimal import Decimal
from functools import cache, partial
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema
from pydantic_core import core_schema as core

from .._base.errors import ModelhookError
from .._base.exact_json import dump_json, holds_exact, parse_json

T = TypeVar("T", bound=type)

_MOST_FIELDS = 100
_KINDS: dict[type, str] = {}
_DATA_KEYS: list[list[str | int]] = [["data"], ["base64"]]


class Portable:
    """A dataclass that comes back unchanged from JSON, also as a field of a pydantic model."""

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return _schema(cls, handler, ref=f"modelhook.{cls.__name__}")


@dataclass
class _Shown:
    kind: str = field(init=False)
    data: InitVar[bytes | None] = None
    base64: str | None = field(init=False)


def tagged(kind: str) -> Callable[[T], T]:
    """Gives a part its `kind`, which tells it from the others in JSON.

    FastAPI's encoder knows only `dataclasses.asdict`, and cannot write bytes. So `fields` is made to list
    `kind`, and `base64` in place of `data`. Neither is stored, so making a part costs nothing more.
    """

    def tag(cls: Any) -> Any:
        names = list(_stored(cls))

        def set_state(self: Any, state: list[Any]) -> None:
            for name, value in zip(names, state, strict=False):
                object.__setattr__(self, name, value)

        cls.kind = _KINDS[cls] = kind
        cls.__getstate__ = lambda self: [getattr(self, name) for name in names]
        cls.__setstate__ = set_state
        shown = _Shown.__dataclass_fields__
        cls.__dataclass_fields__ = cls.__dataclass_fields__ | {"kind": shown["kind"]}
        if "data" in names:
            cls.base64 = property(lambda self: self.data and base64.b64encode(self.data).decode())
            cls.__dataclass_fields__ |= shown
        return cls

    return tag


@cache
def _stored(cls: type) -> dict[str, Field[Any]]:
    return {each.name: each for each in fields(cls)}


def json_form(value: Any) -> Any:
    """The fields that differ from their defaults. Any other object is left as it is."""
    if not isinstance(value, Portable):
        return value
    cls: type = type(value)
    form: dict[str, Any] = {"kind": _KINDS[cls]} if cls in _KINDS else {}
    for name, each in _stored(cls).items():
        item = getattr(value, name)
        if item is each.default or (type(item) is tuple and item == each.default):
            continue
        if type(item) is tuple and name != "content":
            item = list(map(json_form, item))
        elif type(item) is bytes and name == "data":
            item = base64.b64encode(item).decode()
        elif name == "arguments" and holds_exact(item):
            item = dump_json(item)  # as text, so that no JSON library on the way rounds a number
        elif name == "provider_data":
            item = json_form(item)
        elif type(item) is Decimal:
            item = str(item)
        form[name] = item
    return form


def _schema(cls: Any, handler: GetCoreSchemaHandler, ref: str) -> CoreSchema:
    hints = get_type_hints(cls)
    members = {
        name: core.typed_dict_field(
            _field_schema(name, hints[name], handler),
            required=each.default is MISSING and each.default_factory is MISSING,
            validation_alias=_DATA_KEYS if name == "data" else None,
        )
        for name, each in _stored(cls).items()
    }
    if cls in _KINDS:
        members["kind"] = core.typed_dict_field(core.literal_schema([cls.kind]), required=False)
    # With a config of its own, a setting of the model around it, such as stripping spaces, changes nothing.
    config = core.CoreConfig(extra_fields_behavior="forbid", val_json_bytes="base64")
    return core.no_info_wrap_validator_function(
        partial(_read, cls),
        core.typed_dict_schema(members, config=config),
        ref=ref,
        serialization=core.plain_serializer_function_ser_schema(json_form),
    )


def _field_schema(name: str, hint: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    if get_origin(hint) is tuple:
        held = get_args(hint)[0]
        kinds = {cls.kind: handler.generate_schema(cls) for cls in get_args(held)}
        item = core.tagged_union_schema(kinds, "kind") if kinds else handler.generate_schema(held)
        # Pydantic aborts the process if it runs out of memory, as it can when it lists millions of errors.
        return core.tuple_schema([item], variadic_item_index=0, fail_fast=True)
    if hint == bytes | None:
        return core.nullable_schema(core.bytes_schema(metadata={"pydantic_js_updates": {"format": "byte"}}))
    schema = handler.generate_schema(hint)
    if name == "arguments":
        return core.no_info_after_validator_function(_parsed, core.union_schema([schema, core.str_schema()]))
    return schema


def _parsed(arguments: Any) -> Any:
    if isinstance(arguments, str) and not isinstance(arguments := parse_json(arguments), dict):
        raise ValueError("the text must hold a JSON object")
    return arguments


def _read(cls: type, value: Any, validate: Callable[[Any], dict[str, Any]]) -> Any:
    if isinstance(value, cls):
        return value
    if isinstance(value, dict) and len(value) > _MOST_FIELDS:
        raise ValueError("there are too many fields")
    given = validate(value)
    if cls in _KINDS:
        given.pop("kind", None)
    try:
        return cls(**given)
    except ModelhookError as error:  # pydantic reports only a ValueError as bad input
        raise ValueError(str(error)) from None
