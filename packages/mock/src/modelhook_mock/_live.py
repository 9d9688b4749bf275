"""Live models for tests: one that plays a script, and the echo."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

import modelhook
from modelhook import (
    Capabilities,
    Event,
    Finish,
    LiveSignal,
    Media,
    Message,
    ReplyError,
    Request,
    ToolCall,
    ToolResult,
)

from ._provider import GenerationConfig, script_capabilities, words

Input = Message | Media | ToolResult | LiveSignal
Step = Event | LiveSignal | BaseException
Turn = Step | Sequence[Step] | Callable[[Input], Step | Sequence[Step]]


class _Connection:
    """Plays the steps that `answer` gives for each input."""

    def __init__(self, answer: Callable[[Input], Sequence[Step]]) -> None:
        self._answer = answer
        self._replies: asyncio.Queue[Sequence[Step]] = asyncio.Queue(16)

    async def send(self, item: Input) -> None:
        await self._replies.put(self._answer(item))

    async def events(self) -> AsyncGenerator[Event | LiveSignal | ReplyError, None]:
        while True:
            for step in await self._replies.get():
                if isinstance(step, BaseException) and not isinstance(step, ReplyError):
                    raise step
                yield step

    def scheduling(self, tool: str) -> Literal["blocking"]:
        return "blocking"


@asynccontextmanager
async def echo_live(request: Request, handle: str | None) -> AsyncIterator[_Connection]:
    def answer(item: Input) -> Sequence[Step]:
        if not isinstance(item, Message):
            return [item if isinstance(item, Media) else Finish()]
        pieces = words(item.text)
        return [*pieces, *item.media, modelhook.Usage(len(pieces), len(pieces)), Finish()]

    if request.config.max_output_tokens or request.config.stop_sequences:
        raise modelhook.UnsupportedError("A live echo takes no max_output_tokens or stop_sequences.")
    yield _Connection(answer)


@dataclass
class _Script:
    turns: Sequence[Turn]
    requests: list[Request] = field(default_factory=list)
    received: list[Input] = field(default_factory=list)
    played: int = 0
    open_calls: int = 0

    @asynccontextmanager
    async def __call__(self, request: Request, handle: str | None) -> AsyncIterator[_Connection]:
        self.requests.append(request)
        yield _Connection(self._answer)

    def _answer(self, item: Input) -> Sequence[Step]:
        self.received.append(item)
        self.open_calls = max(0, self.open_calls - 1) if isinstance(item, ToolResult) else self.open_calls
        if isinstance(item, Media) or (isinstance(item, ToolResult) and self.open_calls):
            return []
        self.played += 1
        if self.played > len(self.turns):
            count = len(self.turns)
            return [modelhook.PluginError(f"The script has {count} turns, and this is turn {self.played}.")]
        turn = self.turns[self.played - 1]
        steps = turn(item) if callable(turn) else turn
        steps = words(steps) if isinstance(steps, str) else steps if isinstance(steps, Sequence) else [steps]
        cancelled = sum(isinstance(step, LiveSignal) and step.kind == "cancelled" for step in steps)
        self.open_calls = max(0, self.open_calls + sum(isinstance(s, ToolCall) for s in steps) - cancelled)
        ended = any(isinstance(step, Finish | BaseException) for step in steps)
        return steps if ended or self.open_calls else [*steps, Finish()]


class ScriptedLive(modelhook.Model):
    """A model made by `scripted_live`."""

    @property
    def requests(self) -> list[Request]:
        """The request of each connection."""
        assert isinstance(self.live, _Script)
        return self.live.requests

    @property
    def received(self) -> list[Input]:
        """The prompts, streamed media and tool results that it got, in order."""
        assert isinstance(self.live, _Script)
        return self.live.received


def scripted_live(
    *turns: Turn, capabilities: Capabilities | None = None, name: str = "scripted"
) -> ScriptedLive:
    """A live model that plays the next turn for each prompt, end of audio, or full set of tool results.

    A turn is as for `scripted`, and may hold a `LiveSignal`. A function gets the input that it answers.
    """
    can = script_capabilities(capabilities, live=True).overridden_by(Capabilities(live=True))
    registry = modelhook.default_registry
    return ScriptedLive("mock", name, None, can, GenerationConfig, name, registry, live=_Script(turns))
