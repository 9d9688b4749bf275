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
    """The next piece of the answer. It is empty if the chunk holds something else."""
    turn: int = 1
    """The model turn that this belongs to, from 1."""
    part: Part | Citation | None = None
    """Thinking, media, a tool call, a tool result or a citation."""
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
    """The answer, without the model's reasoning."""
    output: T
    """The validated answer, if the call had `output=`."""
    finish_reason: Literal["stop", "length", "tool_calls"]
    """It is "length" if the text stops at the length limit, and "tool_calls" if calls are left to you."""
    usage: Usage
    """The tokens that the whole call spent."""
    model: str
    """The model that answered, as "provider/name"."""
    tool_calls: list[ToolCall]
    """The calls left for the caller to run and answer."""
    citations: list[Citation]
    """The sources. Those from earlier turns have no span."""
    adjustments: list[Adjustment]
    """Each change that was made to the request so that it could be served."""
    media: list[Media]
    """The images, sound or video in the answer."""
    raw_finish_reason: str | None = field(repr=False)
    """The provider's own word for how the reply ended."""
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
        """The model's reasoning in this call, where it showed any."""
        return "".join(part.text for part in self.parts if isinstance(part, Thinking))
