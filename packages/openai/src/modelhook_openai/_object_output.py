"""An output schema must describe an object: any other value travels as {"value": ...}."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from modelhook import Citation, Event, Handler, Request, Text, ToolCall, schema

from ._config import Json

_OPENING = re.compile(r'\s*(?:```(?i:json)?\s*)?\{\s*"value"\s*:\s*')
_DEFINITIONS = ("$defs", "definitions")


def send_as_object(send: Handler, request: Request) -> AsyncGenerator[Event, None]:
    """Asks for an output such as `list[str]` inside an object, and unwraps the reply as it streams."""
    wanted = request.output_schema
    if wanted is None or wanted.get("type") == "object":
        return send(request)
    return _unwrapped(send(request.replace(output_schema=_wrapped(wanted))))


@schema.cached
def _wrapped(wanted: Json) -> Json:
    value = schema.transform(wanted, _move_reference)
    definitions = {key: value.pop(key) for key in _DEFINITIONS if key in value}
    closed = {"required": ["value"], "additionalProperties": False}
    return {"type": "object", "properties": {"value": value}, **closed, **definitions}


def _move_reference(node: Json) -> Json:
    if (found := re.fullmatch(r"#(/([^/]*).*)?", node.get("$ref", ""))) and found[2] not in _DEFINITIONS:
        node["$ref"] = f"#/properties/value{found[1] or ''}"
    return node


async def _unwrapped(events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
    value = _Value()
    async with aclosing(events):
        async for event in events:
            if isinstance(event, str):
                event = value.feed(event)
            elif isinstance(event, Text):
                closes = event.provider_data is not None and bool(event.provider_data.data)
                event = replace(event, text=value.feed(event.text) + (value.flush() if closes else ""))
            elif isinstance(event, Citation):  # its span counted the wrapper
                event = replace(event, start=None, end=None)
            elif isinstance(event, ToolCall) and (held := value.flush()):
                yield held
            if event != "":
                yield event
    if held := value.flush():
        yield held


class _Value:
    """Passes on the value's text as it arrives. Text that is not wrapped is held until `flush`."""

    def __init__(self) -> None:
        self._held = ""
        self._inside = False

    def feed(self, text: str) -> str:
        self._held += text
        if not self._inside:
            if not (opening := _OPENING.match(self._held, 0, 256)):
                return ""
            self._inside, self._held = True, self._held[opening.end() :]
        ready = self._held.rstrip(" \t\r\n`").removesuffix("}")  # the rest may close the wrapper and a fence
        self._held = self._held[len(ready) :]
        return ready

    def flush(self) -> str:
        if self._inside:
            return ""
        held, self._held = self._held, ""
        return held
