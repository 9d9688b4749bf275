"""Messages, and what may be given in place of their parts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from .._base.errors import InputError
from .events import NO_USAGE, Usage
from .parts import Citation, Media, Part, Text, ToolCall, ToolResult
from .portable import Portable

Content = str | bytes | os.PathLike[str] | Part
Prompt = Content | Sequence[Content]


@dataclass(frozen=True, slots=True)
class Message(Portable):
    """One turn of a conversation. The spans of its `citations` index its `text`.

    Make one with `Message.system`, `Message.user`, `Message.model` or `Message.tool`. It is immutable.
    """

    role: Literal["system", "user", "model", "tool"]
    parts: tuple[Part, ...]
    citations: tuple[Citation, ...] = ()
    _: KW_ONLY
    model_id: str | None = field(default=None, compare=False, repr=False)
    """The model that wrote this turn, as "provider/name"."""
    spent: tuple[Usage, ...] = field(default=(), compare=False, repr=False)
    """One `Usage` for each request behind this message, failed attempts and calls inside tools included."""
    turn: int = field(default=0, compare=False, repr=False)
    """A model turn's number in its conversation, from 1. It stays when earlier turns are trimmed."""
    automatic: bool = field(default=False, compare=False, repr=False)
    """modelhook wrote this user message itself, so it starts no new exchange."""

    def __post_init__(self) -> None:
        if type(self.parts) is not tuple or type(self.citations) is not tuple:
            object.__setattr__(self, "parts", _as_parts((self.parts,)))
            object.__setattr__(self, "citations", tuple(self.citations))

    @classmethod
    def system(cls, text: str) -> Message:
        """Instructions for the model. They hold only text."""
        parts = _as_parts((text,))
        if not all(type(part) is Text for part in parts):
            raise InputError("A system message holds only text. Put media in the prompt.")
        return cls("system", parts)

    @classmethod
    def user(cls, *content: Prompt) -> Message:
        """A prompt from the user. A `str` is always text, and a `Path` or `bytes` is media."""
        return cls("user", _as_parts(content))

    @classmethod
    def model(cls, *content: Prompt) -> Message:
        """An earlier answer of the model, or an example of one."""
        return cls("model", _as_parts(content))

    @classmethod
    def tool(cls, *results: ToolResult) -> Message:
        """Answers to the calls of the model turn before, each made by `call.result(...)`."""
        return cls("tool", results)

    @property
    def text(self) -> str:
        """The text parts, joined. Thinking is not among them."""
        parts = self.parts
        if len(parts) == 1 and type(parts[0]) is Text:
            return parts[0].text
        return "".join([part.text for part in parts if type(part) is Text])

    @property
    def usage(self) -> Usage:
        """The total of `spent`."""
        return sum(self.spent, NO_USAGE)

    @property
    def media(self) -> list[Media]:
        """The attachments or generated media among the parts."""
        return [part for part in self.parts if type(part) is Media]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the model asked for in this turn."""
        return [part for part in self.parts if type(part) is ToolCall]

    @property
    def tool_results(self) -> list[ToolResult]:
        """The answers to tool calls, in a message whose role is "tool"."""
        return [part for part in self.parts if type(part) is ToolResult]


def _as_parts(content: Iterable[Prompt]) -> tuple[Part, ...]:
    parts: list[Part] = []
    for item in content:
        if isinstance(item, str):
            parts.append(Text(item))
        elif isinstance(item, Part):
            parts.append(item)
        elif isinstance(item, bytes):
            parts.append(Media.from_bytes(item))
        elif isinstance(item, os.PathLike):
            parts.append(Media.from_path(item))
        elif isinstance(item, list | tuple):
            parts += _as_parts(item)
        else:
            hint = " Pass a conversation as messages=." if isinstance(item, Message | dict) else ""
            raise InputError(f"A message holds text, Media, paths or bytes, not {type(item).__name__}.{hint}")
    return tuple(parts)
