"""Conversations as versioned JSON text."""

import base64
import json
from collections.abc import Iterable
from dataclasses import fields
from decimal import Decimal
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from .._base.errors import InputError
from .._base.validation import describe
from .events import Usage
from .history import listed
from .messages import Message
from .parts import (
    Citation,
    Media,
    Opaque,
    ProviderData,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

FORMAT = "modelhook.messages"
VERSION = 1
MAX_CHARACTERS = 4 * 1024**3

_TYPES = {
    "text": Text,
    "thinking": Thinking,
    "media": Media,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "server_tool_call": ServerToolCall,
    "server_tool_result": ServerToolResult,
    "opaque": Opaque,
}
_KINDS = {cls: kind for kind, cls in _TYPES.items()}
_FIELDS = {cls: fields(cls) for cls in (*_KINDS, Message, Citation, ProviderData, Usage)}


def dump_messages(messages: Iterable[Message]) -> str:
    """The conversation as JSON text. It is ASCII, so no file encoding can damage it."""
    saved = listed(messages)
    if not all(
        isinstance(each, Message) and all(type(part) in _KINDS for part in each.parts) for each in saved
    ):
        raise InputError("Only Message objects made of parts can be saved, such as reply.messages.")
    try:
        return json.dumps({"format": FORMAT, "version": VERSION, "messages": saved}, default=_encode)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot save this conversation: {error}") from error


def load_messages(text: str | bytes) -> list[Message]:
    """The conversation that `dump_messages` wrote. Loading runs no code and reads no file."""
    if not isinstance(text, str | bytes):
        raise InputError(f"load_messages takes the saved text, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError("The saved conversation is larger than the limit of 4 GiB.")
    try:
        saved = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except RecursionError:
        raise InputError("The saved conversation is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"The saved conversation is not valid JSON: {error}") from None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise InputError("This is not a conversation saved by modelhook.dump_messages.")
    if saved.get("version") != VERSION:
        raise InputError(
            f"The conversation has format version {saved.get('version')!r}, and this release reads "
            f"version {VERSION}. Upgrade modelhook."
        )
    try:
        return [
            _validate(Message, {**message, "parts": [_decode_part(**part) for part in message["parts"]]})
            for message in saved["messages"]
        ]
    except ValidationError as error:
        raise InputError(f"The saved conversation is damaged: {describe(error)}") from None
    except (KeyError, TypeError) as error:
        raise InputError(f"The saved conversation is damaged: {error!r}") from None


def _encode(value: Any) -> Any:
    cls = type(value)
    if cls is Decimal:
        return str(value)
    if cls not in _FIELDS:
        raise TypeError(f"{cls.__name__} is not JSON data")
    saved: dict[str, Any] = {"kind": _KINDS[cls]} if cls in _KINDS else {}
    for field in _FIELDS[cls]:
        if (item := getattr(value, field.name)) is not field.default:
            saved[field.name] = item
    if cls is Media and value.data is not None:
        saved["data"] = base64.b64encode(value.data).decode()
    return saved


def _decode_part(kind: str, **saved: Any) -> Any:
    if kind == "tool_result" and "media" in saved:
        saved["media"] = [_decode_part(**media) for media in saved["media"]]
    return _validate(_TYPES[kind], saved)


def _validate(cls: type, saved: dict[str, Any]) -> Any:
    return _adapter(cls).validate_python(saved)


@cache
def _adapter(cls: type) -> TypeAdapter[Any]:
    # A dataclass takes a config only inside another type, hence the union.
    optional: Any = cls | None
    return TypeAdapter(optional, config=ConfigDict(extra="forbid", val_json_bytes="base64"))
