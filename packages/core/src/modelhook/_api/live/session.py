"""A live session as its caller sees it."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, Never, Self

from ..._base.arguments import check_count
from ..._base.deadline import Deadline
from ..._base.errors import (
    ConfigError,
    DeadlineError,
    InputError,
    ModelhookError,
    ProviderError,
    UnsupportedError,
)
from ..._content import history as _history
from ..._content.events import Adjustment
from ..._content.messages import Message, Prompt
from ..._content.parts import Media, Text, ToolResult
from ..._engine.approval import Approver
from ..._engine.cost import Spending
from ..._engine.middleware import Retry
from ..._engine.scope import Scope
from ..._engine.steps import Call
from ..._engine.toolbox import ToolLike, read_tools
from ..._models.admit import admit
from ..._models.capabilities import Capabilities
from ..._models.config import GenerationConfig
from ..._models.live import LiveSignal
from ..._models.model import Model, Registry, Request, config_for
from ..._models.registry import as_model
from ..._tools.errors import ApprovalRequired
from ..generate import Options
from .audio import as_pcm, is_audio, is_wav
from .dialogue import Dialogue
from .inbox import LiveChunk
from .link import Link
from .tasks import Tasks

_SURROGATE = re.compile("[\ud800-\udfff]")


class LiveSession(Spending):
    """A conversation over one lasting connection, for `async with`. Tasks may send while one reads.

    The arguments are those of `generate`. `timeout` limits each wait for the model, not the session, and
    `retry` bounds the attempts to connect and to resume.
    """

    def __init__(
        self,
        model: str | Model,
        *,
        system: str | None = None,
        messages: Iterable[Message] | None = None,
        config: GenerationConfig | Mapping[str, Any] | None = None,
        tools: Iterable[ToolLike] | None = None,
        run_tools: bool = True,
        max_turns: int = 20,
        approve: Approver | None = None,
        context: Any = None,
        timeout: float | None = 120,
        retry: Retry | None = None,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        registry: Registry | None = None,
        **others: Never,
    ) -> None:
        for other in others:
            if other == "output" or other in Options.__annotations__:
                raise UnsupportedError(
                    f"A live session cannot honour {other}=. Leave it out, or use generate."
                )
            raise ConfigError(f"live has no argument {other!r}.")
        check_count("max_turns", max_turns, 1)
        if retry is not None and not isinstance(retry, Retry):
            raise ConfigError("retry= takes a modelhook.Retry.")
        notes: list[Adjustment] = []
        history = _history.conversation(system, messages, None, notes)
        if calls := _history.open_calls(history):
            raise InputError(
                f"The call to {calls[0].name} has no result. Answer it, or resume with generate."
            )
        model = as_model(model, registry)
        registry = registry or model.registry
        call = Call(
            kind="live",
            model=model,
            registry=registry,
            name=name,
            metadata=metadata or {},
            messages=tuple(history),
            adjustments=notes,
        )
        self.spent = call.spent
        self._tasks = Tasks()
        self._dialogue = Dialogue(
            Scope(call), history, approve, context, run_tools, max_turns, self._tasks.spawn
        )
        options = config_for(model, config)
        self._request = Request(model, tuple(history), options, registry, stream=True)
        self._tools = read_tools(tools)
        self._deadline = Deadline(timeout)
        self._timeout = timeout
        self._retry = retry or Retry()
        self._sending = asyncio.Lock()
        self._streamable = ""
        self._opened = self._closed = self._reported = False
        self._supervisor: asyncio.Task[None] | None = None
        self._error: BaseException | None = None

    @property
    def messages(self) -> list[Message]:
        """The conversation so far, without its media, to pass as `messages=` to any model."""
        return self._dialogue.transcript.messages()

    @property
    def adjustments(self) -> list[Adjustment]:
        """Each change that was made so far to what the session sent."""
        return list(dict.fromkeys(self._dialogue.adjustments))

    async def __aenter__(self) -> Self:
        if self._opened:
            raise InputError("A live session can be opened once.")
        self._opened = True
        dialogue, model, registry = self._dialogue, self._request.model, self._request.registry
        can = dialogue.can = await model.resolve_capabilities(registry)
        if model.live is None or not can.live:
            raise UnsupportedError(f"{model.id} holds no live sessions (its capability live is off).")
        toolbox = dialogue.calls.toolbox
        await self._deadline.enforce(toolbox.add(self._tools, model, registry), "Listing the tools")
        dialogue.calls.dispatcher.check_context()
        if all(message.role == "system" for message in self._request.messages):
            can = can.overridden_by(Capabilities(multiturn=True))  # there is no earlier turn to refuse
        request, notes = admit(
            self._request.replace(
                tools=tuple(toolbox.by_name.values()), server_tools=tuple(toolbox.server_tools)
            ),
            can,
        )
        dialogue.adjustments += notes
        dialogue.link = Link(request, self._retry, self._timeout, dialogue)
        self._supervisor = asyncio.create_task(self._supervise())
        try:
            await self._connected()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        await self.close()
        if kind is None and self._error and not self._reported and not isinstance(self._error, ProviderError):
            raise self._error  # such as a tool's failure, which the reader left before reaching

    async def close(self) -> None:
        """Disconnects and cancels running tools. Iteration ends after what has already arrived."""
        if self._supervisor:
            self._closed = True
            self._tasks.cancel()
            await asyncio.wait([self._supervisor])

    async def send(self, *content: Prompt) -> None:
        """Sends text or a WAV file, with any images beside it, for the model to answer.

        Raw PCM and images on their own join the stream of what the model hears and sees. A `ToolResult`
        answers a call that was left to you.
        """
        self._check_open()
        try:
            parts = Message.user(*content).parts
        except InputError as error:
            if any(isinstance(each, bytes | bytearray) for each in content):
                raise InputError(f"{error} For raw PCM, use send_audio.") from None
            raise
        if parts and all(isinstance(part, ToolResult) for part in parts):
            for result in Message("tool", parts).tool_results:
                await self._dialogue.give(result)
            return
        if not all(isinstance(part, Text | Media) for part in parts):
            raise InputError("send takes text and media, or else tool results.")
        parts = tuple(part for part in parts if not isinstance(part, Text) or part.text)
        if not parts:
            raise InputError("The prompt is empty.")
        if any(isinstance(part, Text) and _SURROGATE.search(part.text) for part in parts):
            raise InputError("The prompt holds a lone surrogate, which is no text. Check how it was decoded.")
        asks = any(not isinstance(part, Media) or is_wav(part) for part in parts)
        taken = [await self._taken(part) if isinstance(part, Media) else part for part in parts]
        message = Message("user", tuple(taken))
        await self._send([message] if asks else message.media)

    async def send_audio(self, pcm: bytes | bytearray | memoryview, rate: int = 16000) -> None:
        """Streams mono 16-bit little-endian PCM, as from a microphone. The model decides when to answer."""
        if not isinstance(pcm, bytes | bytearray | memoryview):
            raise InputError(f"send_audio takes bytes of raw PCM, not {type(pcm).__name__}. Use send.")
        self._check_open()
        if data := bytes(pcm):
            await self._send([await self._taken(Media(f"audio/pcm;rate={rate}", data))])

    async def end_audio(self) -> None:
        """Says that the streamed audio has stopped, so that the model answers without waiting for more."""
        self._check_open()
        await self._send([LiveSignal("audio_end")])

    async def turn(self) -> AsyncIterator[LiveChunk]:
        """The chunks up to the next end of a turn, when the model and its tools are done."""
        while (chunk := await self._next(expecting=True)) and not chunk.end_of_turn:
            yield chunk

    async def __aiter__(self) -> AsyncIterator[LiveChunk]:
        """Every chunk until the session is closed."""
        while chunk := await self._next(expecting=False):
            yield chunk

    async def _taken(self, media: Media) -> Media:
        """The media as the model takes it."""
        if is_audio(media):
            notes = self._dialogue.adjustments
            media = await asyncio.to_thread(as_pcm, media, notes) if is_wav(media) else as_pcm(media, notes)
        if media.mime_type != self._streamable or media.url:
            admit(self._request.replace(messages=[Message.user(media)]), self._dialogue.can)
            self._streamable = media.mime_type
        return media

    async def _send(self, items: Iterable[Message | Media | LiveSignal]) -> None:
        dialogue = self._dialogue
        try:
            async with asyncio.timeout(self._timeout) as timer, self._sending:
                await asyncio.sleep(0)  # a sender that never has to wait must not starve the receiving
                for item in items:
                    await self._connected()
                    dialogue.active_at = time.monotonic()
                    if isinstance(item, Message):
                        await dialogue.ask(item)
                        continue
                    dialogue.streamed |= isinstance(item, Media) and is_audio(item)
                    while not await dialogue.link.send(item):
                        await self._connected()
        except TimeoutError:
            if not timer.expired():
                raise
            full = "" if dialogue.inbox.room.is_set() else " Its replies are unread: read while you send."
            raise self._late(f"took no input for {self._timeout:g} s.{full}") from None

    async def _connected(self) -> None:
        assert self._supervisor is not None
        up = self._dialogue.link.up
        while not (up.is_set() or self._tasks.stopping.is_set()):
            waiting = asyncio.ensure_future(up.wait())
            try:
                await asyncio.wait([waiting, self._supervisor], return_when=asyncio.FIRST_COMPLETED)
            finally:
                waiting.cancel()
        if self._tasks.stopping.is_set():
            await asyncio.wait([self._supervisor])
            self._check_open()

    async def _next(self, expecting: bool) -> LiveChunk | None:
        dialogue, inbox = self._dialogue, self._dialogue.inbox
        since = time.monotonic()
        while not inbox.items:
            if self._closed and not self._error:
                return None
            self._check_open()
            wait = self._timeout
            if wait and (expecting or dialogue.turn.open) and not dialogue.calls.running:
                wait -= time.monotonic() - max(since, dialogue.active_at)
                if wait <= 0:
                    names = ", ".join(job.call.name for job in dialogue.calls.unfinished)
                    hint = f"Answer its call to {names} with send(call.result(...))." if names else ""
                    raise self._late(f"sent nothing for {self._timeout:g} s. {hint}".strip())
            inbox.changed.clear()
            alarm = asyncio.get_running_loop().call_later(wait, inbox.changed.set) if wait else None
            try:
                await inbox.changed.wait()
            finally:
                if alarm:
                    alarm.cancel()
        item = inbox.take()
        if isinstance(item, ModelhookError):
            raise item
        return item

    def _late(self, what: str) -> DeadlineError:
        error = DeadlineError(f"{self._request.model.id} {what}")
        error.messages, error.usage, error.spent = self.messages, self.usage, list(self.spent)
        return error

    def _check_open(self) -> None:
        if self._error:
            self._reported = True
            raise self._error
        if self._closed or not self._supervisor:
            raise InputError("The live session is not open. Use it inside `async with`.")

    async def _supervise(self) -> None:
        async with self._dialogue.scope.observe(self._dialogue.scope.call) as call:
            try:
                await self._serve()
            finally:
                call.messages, call.adjustments, call.error = self.messages, self.adjustments, self._error

    async def _serve(self) -> None:
        """Runs the link until the session is closed or something fails, and then ends every task."""
        dialogue, tasks = self._dialogue, self._tasks
        link = tasks.spawn(dialogue.link.run())
        try:
            await tasks.stopping.wait()
            tasks.cancel(link)
            dialogue.calls.cancel_unstarted()
            if dialogue.calls.running and not isinstance(tasks.failure, ProviderError):
                await asyncio.wait(dialogue.calls.running)  # as in generate, a started tool gets to finish
        finally:
            await tasks.end()
            dialogue.turn.release()
            error = self._error = tasks.failure
            if isinstance(error, ModelhookError):
                error.messages = self.messages + dialogue.calls.waiting()
                error.usage, error.spent = self.usage, list(self.spent)
            if isinstance(error, ApprovalRequired):
                error.calls = [call for calls in dialogue.calls.paused.values() for call in calls]
            dialogue.inbox.changed.set()


live = LiveSession
