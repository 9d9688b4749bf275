"""Requests, events and errors as the JSON data of a recording."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from pydantic_core import to_jsonable_python

import modelhook
from modelhook import Adjustment, Citation, Event, Finish, Message, ModelhookError, Request, Usage

Json = dict[str, Any]

_CLASSES: Json = {"usage": Usage, "finish": Finish, "adjustment": Adjustment, "citation": Citation}
_ENVELOPE = json.loads(modelhook.dump_messages([]))
_SECRET_NAME = re.compile(r"(^key|_KEY|(?i:api.?key|token|secret|password|authorization))$")
_SHORTEST_SECRET = 10  # anything shorter is a dummy, and may be an ordinary word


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
            for media in [part] if part["kind"] == "media" else part.get("media", ()):
                if "data" in media:
                    media["data"] = f"sha256:{hashlib.sha256(media['data'].encode()).hexdigest()}"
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


def dump_event(event: Event) -> Any:
    if isinstance(event, str):
        return event
    for name, cls in _CLASSES.items():
        if type(event) is cls:
            given = {
                each.name: getattr(event, each.name)
                for each in fields(cls)
                if getattr(event, each.name) is not each.default
            }
            return {name: plain(given)}
    return {"part": _dump_messages(Message.model(event))[0]["parts"][0]}  # type: ignore[arg-type]


def load_event(saved: Any) -> Event:
    if isinstance(saved, str):
        return saved
    [(name, values)] = saved.items()
    if name != "part":
        event: Event = _CLASSES[name](**values)
        return event
    text = json.dumps({**_ENVELOPE, "messages": [{"role": "model", "parts": [values]}]})
    return modelhook.load_messages(text)[0].parts[0]


def _dump_messages(*messages: Message) -> list[Json]:
    saved: list[Json] = json.loads(modelhook.dump_messages(messages))["messages"]
    return [{key: each[key] for key in ("role", "parts", "citations") if key in each} for each in saved]


def dump_error(error: Exception) -> Json:
    if not isinstance(error, ModelhookError):
        error = modelhook.PluginError(f"The plugin raised {error!r}")
    attributes = {
        name: value for name, value in vars(error).items() if name not in ("messages", "partial", "usage")
    }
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


def secrets_in(*settings: object) -> set[str]:
    """The values that are named like keys: in the environment, and in these objects."""

    def find(holder: object) -> Iterator[str]:
        fields = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
        for name, value in fields.items():
            if isinstance(value, Mapping):
                yield from find(value)
            elif isinstance(value, str) and _SECRET_NAME.search(str(name)):
                yield value.strip().removeprefix("Bearer ")

    return {
        each for holder in (os.environ, *settings) for each in find(holder) if len(each) >= _SHORTEST_SECRET
    }


def to_text(data: Any, secrets: set[str]) -> str:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(json.dumps(secret, ensure_ascii=False)[1:-1], "[key]")
    return text
