"""Reads a request's JSON so that no field is passed over in silence."""

from __future__ import annotations

import asyncio
from binascii import a2b_base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_to_bytes

from starlette.requests import ClientDisconnect, Request

import modelhook
from modelhook import Media

from .errors import Refusal, invalid, unsupported

MAX_BODY = 32 << 20
_MOST_VALUES = 1_000_000  # three bytes of JSON can take sixty of memory
_READ_SECONDS = 120
_KINDS = {str: "a string", int: "an integer", float: "a number", bool: "true or false"}
_KINDS |= {list: "an array", dict: "an object"}


class Fields:
    """A JSON object. Each field is taken once, and `done` refuses those that are left. Null means absent."""

    __slots__ = ("left", "path")

    def __init__(self, data: Any, path: str = "") -> None:
        if type(data) is not dict:
            raise invalid(path or "The body", "must be a JSON object.")
        self.left: dict[str, Any] = dict(data)
        self.path = path

    def name(self, field: str) -> str:
        return f"{self.path}.{field}" if self.path else field

    def take(self, field: str, *kinds: type) -> Any:
        value = self.left.pop(field, None)
        if value is not None and kinds and type(value) not in kinds:
            raise invalid(self.name(field), f"must be {' or '.join(_KINDS[each] for each in kinds)}.")
        return value

    def need(self, field: str, *kinds: type) -> Any:
        if (value := self.take(field, *kinds)) is None:
            raise invalid(self.name(field), "is required.")
        return value

    def inner(self, field: str) -> Fields:
        return Fields(self.take(field, dict) or {}, self.name(field))

    def each(self, field: str) -> list[Fields]:
        name = self.name(field)
        return [Fields(item, f"{name}[{index}]") for index, item in enumerate(self.take(field, list) or ())]

    def ignore(self, *fields: str) -> None:
        """For fields that ask for nothing, such as labels and hints for a cache."""
        for field in fields:
            self.left.pop(field, None)

    def only(self, field: str, *harmless: Any) -> None:
        """Refuses the field, unless it has one of the values that ask for nothing."""
        if (value := self.left.pop(field, None)) is not None and value not in harmless:
            known = " or ".join(map(modelhook.dump_json, harmless))
            raise unsupported(self.name(field), f"this server takes only {known}.")

    def done(self) -> None:
        for field, value in self.left.items():
            if value is not None:
                raise unsupported(self.name(field[:100]))


@dataclass
class Weight:
    """The bytes that a request holds: its body, and the stored messages that it refers to."""

    most: int
    count: Callable[[int], None] = lambda more: None
    """Is told of each addition, and may refuse it."""
    size: int = 0

    def add(self, more: int) -> None:
        self.size += more
        self.count(more)
        if self.size > 2 * self.most:
            raise _too_large(2 * self.most, "With what the server puts back, the request")


async def read_body(request: Request, weight: Weight) -> bytes:
    request.state.weight, most = weight, weight.most
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > most:
        raise _too_large(most)
    body = bytearray()
    try:
        async with asyncio.timeout(_READ_SECONDS):
            async for piece in request.stream():
                if len(body) + len(piece) > most:
                    raise _too_large(most)
                weight.add(len(piece))
                body += piece
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "timeout", f"The body did not arrive in {_READ_SECONDS} s.", retry=True) from None
    return bytes(body)


def _too_large(most: int, what: str = "The request") -> Refusal:
    return Refusal(413, "request_too_large", f"{what} is larger than the limit of {most:,} bytes.")


def parse_body(body: bytes) -> Fields:
    if len(body) > _MOST_VALUES and sum(map(body.count, b"{[,")) > _MOST_VALUES:
        raise Refusal(413, "request_too_large", f"The request has more than {_MOST_VALUES:,} JSON values.")
    try:
        return Fields(modelhook.parse_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False))
    except ValueError as error:
        raise Refusal(400, "invalid_json", f"The body is not valid JSON in UTF-8: {error}.") from None


def media_at(url: str, param: str, mime_type: str | None = None, name: str | None = None) -> Media:
    """A client's attachment. No other scheme is taken, since gs:// would use the server's own rights."""
    try:
        if url[:8].lower().startswith(("https://", "http://")):
            return Media.from_url(url, mime_type)
        head, comma, content = url.partition(",")
        if not (comma and head[:5].lower() == "data:"):
            raise invalid(param, "must be a data:, https:// or http:// URL.")
        data = unquote_to_bytes(content)
        if head.endswith(";base64"):  # strictly, since a character that is skipped spoils the rest
            data = a2b_base64(data.translate(None, b" \t\r\n"), strict_mode=True)
        declared = mime_type or head[5:].removesuffix(";base64")
        return Media.from_bytes(data, None if declared == "application/octet-stream" else declared, name=name)
    except (ValueError, modelhook.InputError) as error:
        raise invalid(param, f"is not a valid attachment: {error}") from None
