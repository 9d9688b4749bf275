"""What the caller gets back."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Generic, Literal, Protocol

from typing_extensions import TypeVar

from .._content.events import Adjustment, Usage
from .._content.messages import Message
from .._content.parts import Citation, Media, Part, Thinking, ToolCall
from .cost import cost_of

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
    agent: ToolCall | None = None
    """The call to an agent that is at work. Then `inner` is all that this chunk holds."""
    inner: "Chunk | None" = None
    """A chunk of that agent's own conversation."""


class Reader(Protocol):
    """Where a call's chunks go."""

    def put(self, item: Chunk) -> bool:
        """If this returns True, await `drained` before going on."""

    async def drained(self) -> None: ...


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
    spent: list[Usage] = field(default_factory=list, repr=False, compare=False)
    """One `Usage` for each request, failed attempts and calls inside tools included."""

    @property
    def cost(self) -> Decimal | None:
        """The dollars that the call cost, or None if a price is not known."""
        return cost_of(self.spent)

    @property
    def thinking(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Thinking))
