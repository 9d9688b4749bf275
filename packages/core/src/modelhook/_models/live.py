"""The contract between the core and a live model."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from .._base.errors import ReplyError
from .._content.events import Event
from .._content.messages import Message
from .._content.parts import Media, ToolResult

Scheduling = Literal["blocking", "when_idle", "interrupt", "silent"]


@dataclass(frozen=True, slots=True)
class LiveSignal:
    """What passes over a live connection beside content.

    - "heard": `value` is a piece of the transcript of the user's speech.
    - "interrupted": the reply was cut off.
    - "cancelled": the model no longer wants the call whose id is `value`.
    - "idle": after a `Finish`, the provider knows that no more of the reply will come.
    - "handle": a new connection can resume from `value`.
    - "expiring": the provider will close the connection in `value` seconds.
    - "audio_end", which only the core sends: the user's audio has stopped.
    """

    kind: Literal["heard", "interrupted", "cancelled", "idle", "handle", "expiring", "audio_end"]
    value: Any = field(default=None, repr=False)


class LiveConnection(Protocol):
    """One connection to a model. Turns, tools, buffering and reconnecting are the core's work."""

    async def send(self, item: Message | Media | ToolResult | LiveSignal) -> None:
        """A `Message` asks for a reply; `Media` is a piece of a stream. Audio is mono 16-bit PCM."""

    def events(self) -> AsyncGenerator[Event | LiveSignal | ReplyError, None]:
        """Yields a `Finish` whenever the model stops, or a `ReplyError` if that reply failed.

        A `Citation` indexes the text since the last `Finish`. To have the session resumed, return or raise a
        retryable error.
        """

    def scheduling(self, tool: str) -> Scheduling:
        """Whether the model waits for this tool's result, or else when it answers one."""
