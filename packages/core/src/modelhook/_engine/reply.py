"""What the caller gets back."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from .._content.events import Adjustment, Usage
from .._content.messages import Message
from .._content.parts import Citation, Media, Part, Thinking, ToolCall

T = TypeVar("T", default=Any)


@dataclass(slots=True)
class Chunk:
    """One piece of a stream: a delta of answer `text`, or else a `part`."""

    text: str = ""
    turn: int = 1
    """The model turn that this belongs to, from 1."""
    part: Part | Citation | None = None
    partial: Any = None
    """With `output=`, the JSON data so far. It is not validated."""
    restart: bool = False
    """The turn before was rejected as invalid output: discard its text and start over."""


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    """A finished call. `text`, `output`, `media` and citation spans refer to the last model turn."""

    text: str
    output: T
    finish_reason: Literal["stop", "length", "tool_calls"]
    usage: Usage
    model: str
    """The model that answered, as "provider/name"."""
    tool_calls: list[ToolCall]
    """The calls left for the caller to run and answer."""
    citations: list[Citation]
    adjustments: list[Adjustment]
    media: list[Media]
    raw_finish_reason: str | None = field(repr=False)
    parts: list[Part] = field(repr=False)
    """All that the model and its tools produced in this call, in order."""
    messages: list[Message] = field(repr=False)
    """The whole conversation, to pass back as `messages=`."""

    @property
    def thinking(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Thinking))
