"""A request's body. Attachments are encoded piece by piece as they are sent, and never copied whole."""

import base64
import os
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping
from typing import Any

from pydantic_core import to_json

from .._base.errors import InputError

# A multiple of 3, so that no piece but the last is padded. Larger pieces make malloc map fresh pages.
_PIECE_BYTES = 3 << 14
_MARK = os.urandom(16).hex()


class Base64:
    """In a request's body, stands for the base64 text of `data`, after a `prefix` such as a data URL's."""

    __slots__ = ("data", "prefix")

    def __init__(self, data: bytes, prefix: str = "") -> None:
        self.data = data
        self.prefix = prefix


def merge(body: dict[str, Any], extra: Mapping[str, Any] | None) -> dict[str, Any]:
    """A request body with the user's `extra_body` merged in, object by object."""
    if not extra:
        return body
    merged = dict(body)
    for key, value in extra.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def encode(body: Any, files: Any, *, whole: bool) -> tuple[dict[str, str], dict[str, Any]]:
    """A body's headers, and the arguments that give it to httpx. Unless `whole`, a large one is streamed."""
    if files is not None:
        return {}, {"files": _form(body, files)}
    if body is None:
        return {}, {}
    if isinstance(body, AsyncIterable):
        return {"content-type": "application/octet-stream"}, {"content": body}
    attachments: list[bytes] = []
    if isinstance(body, bytes | bytearray | memoryview):
        kind, text = "application/octet-stream", bytes(body)
    else:
        kind, text = "application/json", _json(body, attachments)
    if not attachments and (whole or len(text) <= _PIECE_BYTES):
        return {"content-type": kind}, {"content": text}
    size = len(text) + sum((len(each) + 2) // 3 * 4 - len(_MARK) for each in attachments)
    pieces = _pieces(text, attachments)
    content = b"".join(pieces) if whole else _streamed(pieces)
    return {"content-type": kind, "content-length": str(size)}, {"content": content}


def _json(value: Any, attachments: list[bytes]) -> bytes:
    def mark(value: object) -> str:
        if not isinstance(value, Base64):
            raise ValueError(f"{type(value).__name__} is not JSON data")
        attachments.append(value.data)
        return value.prefix + _MARK

    try:
        return to_json(value, inf_nan_mode="strings", fallback=mark)
    except ValueError as error:
        raise InputError(f"The request cannot be written as JSON: {error}") from None


def _form(fields: Any, files: Any) -> list[tuple[str, Any]]:
    """The parts of a multipart form. A list repeats its field, and what is not text goes as JSON."""
    if not isinstance(fields, Mapping | None):
        raise InputError("Beside files=, the body is a mapping of the form's other fields.")
    parts: list[tuple[str, Any]] = [
        (name, (None, each if isinstance(each, str | bytes) else to_json(each)))
        for name, value in (fields or {}).items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    ]
    return [*parts, *(files.items() if isinstance(files, Mapping) else files)]


def _pieces(text: bytes, attachments: list[bytes]) -> Iterator[bytes]:
    for part, data in zip(text.split(_MARK.encode()), [*attachments, b""], strict=True):
        for start in range(0, len(part), _PIECE_BYTES):
            yield part[start : start + _PIECE_BYTES]
        for start in range(0, len(data), _PIECE_BYTES):
            yield base64.b64encode(memoryview(data)[start : start + _PIECE_BYTES])


async def _streamed(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece
