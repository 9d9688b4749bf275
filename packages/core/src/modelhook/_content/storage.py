"""Conversations as versioned JSON text."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .._base.errors import InputError
from .._base.exact_json import unfenced
from .._base.files import read_file
from .._base.validation import describe
from .history import listed
from .messages import Message
from .parts import Part
from .portable import json_form

FORMAT = "modelhook.messages"
VERSION = 2
_MOST_GIB = 4
_MOST_VALUES = 20_000_000  # three characters of JSON can take sixty bytes of memory


def dump_messages(messages: Iterable[Message]) -> str:
    """The conversation as JSON text. It is ASCII, so no file encoding can damage it."""
    saved = listed(messages)
    if not all(isinstance(each, Message) and all(isinstance(p, Part) for p in each.parts) for each in saved):
        raise InputError("Only Message objects made of parts can be saved, such as reply.messages.")
    whole = {"format": FORMAT, "version": VERSION, "messages": saved}
    try:
        return json.dumps(whole, default=_encode, check_circular=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot save this conversation: {error}") from error


def _encode(value: Any) -> Any:
    if (form := json_form(value)) is value:
        raise TypeError(f"{type(value).__name__} is not JSON data")
    return form


def load_messages(text: str | bytes | os.PathLike[str]) -> list[Message]:
    """The conversation that `dump_messages` wrote, from its text or from the `Path` of a file that holds it.

    Every earlier version of the format opens. Loading runs no code, and opens nothing that the text names.
    """
    try:
        saved = _parse(read_file(text, _MOST_GIB) if isinstance(text, os.PathLike) else text)
        version, messages = saved.get("version"), saved.get("messages")
        if version not in (1, VERSION):
            raise InputError(
                f"The conversation has format version {version!r}, and this release reads up to "
                f"version {VERSION}. Upgrade modelhook."
            )
        if not isinstance(messages, list):
            raise InputError("The saved conversation is damaged: it has no list of messages.")
        validate = _adapter().validate_python
        for index, message in enumerate(messages):  # in place, so that each one's data is freed in turn
            messages[index] = validate(message)
    except ValidationError as error:
        raise InputError(f"Message {index + 1} of the conversation is damaged: {describe(error)}") from None
    except MemoryError:
        raise InputError("The saved conversation is too large for the memory that is free.") from None
    return _from_version_1(messages) if version == 1 else messages


def _parse(text: str | bytes) -> dict[str, Any]:
    if not isinstance(text, str | bytes):
        raise InputError(f"load_messages takes the saved text or a Path, not {type(text).__name__}.")
    if len(text) > _MOST_GIB << 30:
        raise InputError(f"The saved conversation is larger than the limit of {_MOST_GIB} GiB.")
    marks: Any = "{[," if isinstance(text, str) else b"{[,"
    if len(text) > _MOST_VALUES and sum(map(text.count, marks)) > _MOST_VALUES:
        raise InputError(f"The saved conversation has more than the limit of {_MOST_VALUES:,} values.")
    try:
        saved = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except RecursionError:
        raise InputError("The saved conversation is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"The saved conversation is not valid JSON: {error}") from None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise InputError("This is not a conversation saved by modelhook.dump_messages.")
    return saved


@cache
def _adapter() -> TypeAdapter[Message]:
    return TypeAdapter(Message)


def _from_version_1(messages: list[Message]) -> list[Message]:
    """Marks the core's own request for JSON. It came once in an exchange, between an answer and its JSON."""
    ask = Message.user("Give that answer as JSON.")
    asked = True
    for index, message in enumerate(messages):
        if message.role == "user":
            before, after = messages[index - 1], messages[index + 1 : index + 2]
            asked = (
                message == ask
                and index > 1
                and not asked
                and before.role == "model"
                and not before.tool_calls
                and all(_is_json(each.text) for each in after if each.role == "model")
            )
            messages[index] = replace(message, automatic=True) if asked else message
    return messages


def _is_json(text: str) -> bool:
    try:
        json.loads(unfenced(text).rstrip().removesuffix("```"))
    except (ValueError, RecursionError):
        return False
    return True
