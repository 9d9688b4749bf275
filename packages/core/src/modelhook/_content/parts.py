"""What a message is made of."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic_core import to_json

from .._base.errors import InputError
from .._base.files import read_file
from .json_data import as_json_data, encodable
from .mime import TEXT_TYPE, guess_mime_type
from .portable import Portable, tagged

_MOST_GIB = 2


@dataclass(frozen=True, slots=True)
class ProviderData(Portable):
    """JSON data, such as a signature, that only its issuer gets back.

    `issuer` is the provider's prefix, or "prefix/endpoint" where endpoints refuse each other's data.
    """

    issuer: str
    data: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, slots=True)
class _Part(Portable):
    provider_data: ProviderData | None = field(default=None, kw_only=True, repr=False)

    def data_for(self, issuer: str) -> dict[str, Any] | None:
        """The provider data on this part, if `issuer` put it there."""
        stamped = self.provider_data
        return stamped.data if stamped is not None and stamped.issuer == issuer else None


@tagged("text")
@dataclass(frozen=True, slots=True)
class Text(_Part):
    """Text of a prompt or an answer."""

    text: str


@tagged("thinking")
@dataclass(frozen=True, slots=True)
class Thinking(_Part):
    """The model's reasoning, which is no part of its answer."""

    text: str


@tagged("media")
@dataclass(frozen=True, slots=True)
class Media(_Part):
    """An image, sound, video or document: its `data`, or a `url` that the provider fetches."""

    mime_type: str
    data: bytes | None = field(default=None, repr=False)
    url: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.url is None):
            raise InputError("Media needs either data or a url.")
        if self.url is not None and not self.url.lower().startswith(("https://", "http://", "gs://")):
            raise InputError("A media URL starts with https://, http:// or gs://. For a file, use from_path.")
        if self.data is not None:
            _check_data(self.data, self.name)
        if isinstance(self.name, str) and not self.name.isascii():
            object.__setattr__(self, "name", encodable(self.name))

    @classmethod
    def from_bytes(cls, data: bytes, mime_type: str | None = None, *, name: str | None = None) -> Media:
        """Media from memory. Without `mime_type`, the content and the name decide it."""
        _check_data(data, name)
        return cls(mime_type or guess_mime_type(name, data), data, name=name)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], mime_type: str | None = None) -> Media:
        """Media read from a file, now."""
        return cls.from_bytes(read_file(path, _MOST_GIB), mime_type, name=Path(path).name)

    @classmethod
    def from_url(cls, url: str, mime_type: str | None = None) -> Media:
        """Media that the provider fetches. Its type is "" where the URL does not show it."""
        try:
            path = urlsplit(url).path
        except ValueError as error:
            raise InputError(f"The media URL is not valid: {error}.") from None
        return cls(mime_type or guess_mime_type(path), url=url)

    @property
    def is_text(self) -> bool:
        """Whether it holds the data of a text file, such as Markdown, CSV or JSON."""
        return self.data is not None and TEXT_TYPE.match(self.mime_type) is not None

    def read_text(self) -> str:
        """The data as text. It is UTF-8, unless a byte order mark or the type's `charset` says otherwise."""
        name = self.name or "The attachment"
        if self.data is None:
            raise InputError(f"{name} is only a URL, so it has no text to read.")
        charset = self.mime_type.lower().partition("charset=")[2].partition(";")[0].strip('" ')
        try:
            return self.data.decode(charset or json.detect_encoding(self.data)).removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{name} cannot be read as text: {error}. Save it as UTF-8.") from None


def _check_data(data: object, name: str | None) -> None:
    if not isinstance(data, bytes):
        raise InputError(f"Media data must be bytes, not {type(data).__name__}.")
    if not data:
        raise InputError(f"{name or 'The attachment'} is empty.")
    if len(data) > _MOST_GIB << 30:
        raise InputError(f"{name or 'The attachment'} is larger than the limit of {_MOST_GIB} GiB.")


@tagged("tool_call")
@dataclass(frozen=True, slots=True)
class ToolCall(_Part):
    """The model asks for a tool to be run. The core fills in an `id` that the provider left out."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    confirm: bool = field(default=False, kw_only=True)
    """The provider asks that a person approve this call, so it runs only once approved."""

    def result(self, content: Any = None, *media: Media, is_error: bool = False) -> ToolResult:
        """The answer to this call, to send in `Message.tool`."""
        if not all(isinstance(each, Media) for each in media):
            raise InputError(f"The attachments of {self.name} must be Media objects.")
        try:
            content = as_json_data(content)
        except Exception as error:  # a generator or a property may raise anything
            raise InputError(f"The result of {self.name} is neither JSON data nor Media: {error}") from error
        return ToolResult(self.name, content, self.id, media, is_error)


@tagged("tool_result")
@dataclass(frozen=True, slots=True)
class ToolResult(_Part):
    """The answer to the call with the same `id`. `approved` is None unless approval was asked."""

    name: str
    content: Any
    id: str
    media: tuple[Media, ...] = ()
    is_error: bool = False
    approved: bool | None = None
    arguments: dict[str, Any] | None = field(default=None, kw_only=True, repr=False)
    """The arguments that the tool ran with, if whoever approved the call changed them."""
    progress: str | None = field(default=None, kw_only=True, repr=False)
    """The saved conversation of an agent that has not finished. Resuming goes on from it."""

    @property
    def text(self) -> str:
        """The content as text, for providers whose tool results are strings."""
        text = self.content if isinstance(self.content, str) else to_json(self.content).decode()
        return f"Error: {text}" if self.is_error else text


@tagged("server_tool_call")
@dataclass(frozen=True, slots=True)
class ServerToolCall(_Part):
    """A built-in tool was called, such as a search. It is not the caller's to run."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""


@tagged("server_tool_result")
@dataclass(frozen=True, slots=True)
class ServerToolResult(_Part):
    """What a built-in tool returned."""

    name: str
    content: Any = None
    id: str = ""
    is_error: bool = False


@tagged("opaque")
@dataclass(frozen=True, slots=True)
class Opaque(_Part):
    """A part of a kind that we do not know, kept in `provider_data` for its issuer."""


Part = Text | Thinking | Media | ToolCall | ToolResult | ServerToolCall | ServerToolResult | Opaque


@dataclass(frozen=True, slots=True)
class Citation(Portable):
    """A source. With a span, it supports `reply.text[start:end]`."""

    kind: Literal["web", "place", "url", "file"]
    title: str | None = None
    url: str | None = None
    start: int | None = None
    end: int | None = None
    excerpt: str | None = None
    """What the source says."""
    page: int | None = None
    id: str | None = None
    """The source's own identifier: a place id, a document name or a file path."""
    metadata: dict[str, Any] | None = field(default=None, hash=False)
