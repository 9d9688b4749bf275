"""Requests, events and errors as the JSON data of a recording."""

import hashlib
import json
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

import modelhook
from modelhook import Adjustment, Citation, Event, Finish, Media, Message, ModelhookError, Request, Usage

Json = dict[str, Any]

_CLASSES: Json = {"usage": Usage, "finish": Finish, "adjustment": Adjustment, "citation": Citation}
_ADDED_BY_THE_CORE = ("messages", "partial", "usage", "spent")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter[Any])


def plain(value: Any) -> Any:
    return to_jsonable_python(
        value,
        exclude_none=True,
        bytes_mode="base64",
        inf_nan_mode="strings",
        fallback=lambda v: type(v).__name__,
    )


def dump_request(request: Request) -> Json:
    """All that decides the reply. Whether it is streamed does not."""
    messages = _dump_messages(*request.messages)
    for message in messages:
        for part in message["parts"]:
            part.pop("progress", None)
            for media in [part] if part["kind"] == "media" else part.get("media", ()):
                _hash_data(media)
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        | tool.provider_options.get(request.model.provider, {})
        for tool in request.tools
    ]
    built_in = [
        {"name": tool.name, "options": getattr(tool, "__dict__", tool)} for tool in request.server_tools
    ]
    optional = {
        "config": request.config.model_dump(exclude_defaults=True),
        "tools": tools + built_in,
        "tool_choice": request.tool_choice != "auto" and request.tool_choice,
        "output_schema": request.output_schema,
    }
    return {"messages": messages, **{name: plain(value) for name, value in optional.items() if value}}


def dump_input(given: str | Media) -> Any:
    return given if isinstance(given, str) else _hash_data(dump_event(given)["part"])


def _hash_data(media: Json) -> Json:
    if "data" in media:
        media["data"] = f"sha256:{hashlib.sha256(media['data'].encode()).hexdigest()}"
    return media


def number_calls(request: Json) -> Json:
    """Numbers the tool calls in order, so that a request matches whatever ids they were given."""
    ids: dict[str, str] = {}
    numbers = count(1)
    for message in request.get("messages", ()):
        for part in message["parts"]:
            if part["kind"] == "tool_call":
                ids[part.get("id")] = f"call_{next(numbers)}"
            if part["kind"] in ("tool_call", "tool_result"):
                part["id"] = ids.get(part.get("id"))
    return request


def dump_event(event: Event) -> Any:
    if isinstance(event, str):
        return event
    for name, cls in _CLASSES.items():
        if type(event) is cls:
            return {name: plain(_adapter(cls).dump_python(event, exclude_defaults=True))}
    return {"part": _dump_messages(Message.model(event))[0]["parts"][0]}  # type: ignore[arg-type]


def load_event(saved: Any) -> Event:
    if isinstance(saved, str):
        return saved
    [(name, values)] = saved.items()
    event: Event = _adapter(modelhook.Part if name == "part" else _CLASSES[name]).validate_python(values)
    return event


def _dump_messages(*messages: Message) -> list[Json]:
    saved: list[Json] = json.loads(modelhook.dump_messages(messages))["messages"]
    return [{key: each[key] for key in ("role", "parts", "citations") if key in each} for each in saved]


def dump_error(error: Exception) -> Json:
    if not isinstance(error, ModelhookError):
        error = modelhook.PluginError(f"The plugin raised {error!r}")
    attributes = {name: value for name, value in vars(error).items() if name not in _ADDED_BY_THE_CORE}
    return {"type": type(error).__name__, "message": str(error), **plain(attributes)}


def load_error(saved: Json) -> ModelhookError:
    """The class is found among the errors already loaded, so a recording cannot have code imported."""
    attributes = dict(saved)
    name, message = attributes.pop("type"), attributes.pop("message")
    cls = next((each for each in _family(ModelhookError) if each.__name__ == name), ModelhookError)
    error = cls.__new__(cls)
    error.args = (message,)
    vars(error).update(attributes)
    return error


def _family(cls: type[ModelhookError]) -> Iterator[type[ModelhookError]]:
    yield cls
    for child in cls.__subclasses__():
        yield from _family(child)
