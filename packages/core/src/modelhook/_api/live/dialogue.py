"""The state of a session: what the model's events mean, and what it is owed."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any

from ..._base.errors import PluginError, ReplyError
from ..._content import history
from ..._content.events import Adjustment, Finish, Usage
from ..._content.messages import Message
from ..._content.parts import Citation, Media, Part, Text, ToolCall, ToolResult
from ..._engine.approval import Approver
from ..._engine.attempt import check_call
from ..._engine.run import check_turns
from ..._engine.scope import Scope
from ..._engine.steps import Attempt
from ..._models.admit import admit_result
from ..._models.capabilities import Capabilities
from ..._models.live import LiveSignal
from . import turn as _turn
from .calls import Calls, LiveCall
from .inbox import Inbox, LiveChunk
from .link import Link
from .transcript import Transcript

_MOST_UNANSWERED_PROMPTS = 16
_LOST = (
    "The connection broke during this call. Make the same call again for its result: it will not run twice."
)
_RESENT = Adjustment("resent", "Sent a prompt again, since the connection broke before its reply began.")


class Dialogue:
    link: Link
    can: Capabilities
    attempt: Attempt

    def __init__(
        self,
        scope: Scope,
        messages: list[Message],
        approve: Approver | None,
        context: Any,
        run_tools: bool,
        max_turns: int,
        spawn: Callable[[Awaitable[None]], asyncio.Task[None]],
    ) -> None:
        self.inbox = Inbox()
        self.turn = _turn.TurnEnd(self._end_turn)
        self.transcript = Transcript(messages)
        self.calls = Calls(scope, approve, context, run_tools, self.transcript, self._show, spawn)
        self.scope = scope
        self.adjustments = scope.call.adjustments
        self.active_at = time.monotonic()
        self.streamed = False
        """Whether audio has been streamed in this turn, so that the model may end it unasked."""
        self._name = scope.call.model.id
        self._max_turns = max_turns
        self._spawn = spawn
        self._awaited: dict[str, tuple[ToolCall, LiveCall, asyncio.Task[None]]] = {}
        self._unanswered_prompts: deque[Message] = deque(maxlen=_MOST_UNANSWERED_PROMPTS)
        self._unanswered_calls: list[ToolCall] = []
        self._failure: ReplyError | None = None
        self._rounds = self._characters = self._reply_start = 0

    @property
    def quiet(self) -> bool:
        """Whether nothing is under way that a change of connection would cut off."""
        return not (self.turn.open or self.transcript.heard)

    async def ask(self, prompt: Message) -> None:
        self.turn.stop_doubting()
        self.turn.begin()
        self.link.plan_move()
        self.transcript.add_prompt(prompt)
        self._unanswered_prompts.append(prompt)
        await self.link.send(prompt)

    async def give(self, result: ToolResult) -> None:
        awaited = self._awaited.values()
        sending = [task for _, job, task in awaited if job.call.id == result.id]
        self.calls.give(result)
        if sending:
            await asyncio.wait(sending)

    def receive(self, event: object) -> None:
        self.active_at = time.monotonic()
        if isinstance(event, Media):
            self._spoke()
            self._show(event)
        elif isinstance(event, str | Text):
            if text := event if isinstance(event, str) else event.text:
                self._spoke()
                self._characters += len(text)
                self.transcript.said.append(text)
                self.inbox.put(LiveChunk(text, self.turn.number))
        elif isinstance(event, LiveSignal):
            self._signal(event)
        elif isinstance(event, Finish | ReplyError):
            self._finish(event)
        elif isinstance(event, ToolCall):
            self._call(event)
        elif isinstance(event, Usage):
            self.scope.charge(event, self.attempt, self.can.free)
        elif isinstance(event, Adjustment):
            self.adjustments.append(event)
        elif isinstance(event, Citation):
            if event.start is not None and event.end is not None:
                event = replace(
                    event, start=event.start + self._reply_start, end=event.end + self._reply_start
                )
            self._show(event)
        elif isinstance(event, Part) and not isinstance(event, ToolResult):
            self.turn.begin()
            self._show(event)
        else:
            raise PluginError(f"{self._name} yielded {type(event).__name__}, which is no live event.")

    def dropped(self) -> None:
        self.turn.stop_doubting()
        self.turn.release()

    def resumed(self) -> Iterator[Message | ToolResult]:
        """What a new connection must get first: it neither finishes a reply nor takes earlier results."""
        self.active_at = time.monotonic()
        self._reply_start = self._characters
        self.calls.note_drop(self.turn.number)
        lost = [] if self.link.saved else self._unanswered_calls
        for call, _, sending in self._awaited.values():
            sending.cancel()
            lost.append(call)
        self._unanswered_calls = lost
        self._awaited.clear()
        self.turn.pending.clear()
        self._put(resumed=True)
        if lost:
            self._interrupt()
            self.turn.hold(_turn.ANSWER_SECONDS)
            yield from (call.result(_LOST, is_error=True) for call in lost)
        if self._unanswered_prompts and self.link.saved:  # the handle may cover them
            self.turn.hold(_turn.DOUBT_SECONDS, lambda: self._spawn(self._ask_again()))
        elif self._unanswered_prompts:
            yield from self._prompts_again()
        elif self.turn.open and not lost:
            self._interrupt()
            self.turn.stop()

    def _prompts_again(self) -> list[Message]:
        self.adjustments.append(_RESENT)
        self.turn.begin()
        return list(self._unanswered_prompts)

    async def _ask_again(self) -> None:
        for prompt in self._prompts_again():
            await self.link.send(prompt)

    def _signal(self, signal: LiveSignal) -> None:
        if signal.kind == "heard":
            self.turn.stop_doubting()
            self.transcript.heard.append(signal.value)
            self._put(heard=signal.value)
        elif signal.kind == "idle":
            self.turn.stop_doubting()
        elif signal.kind == "interrupted":
            self._interrupt()
        elif signal.kind == "cancelled":
            if signal.value in self._awaited:
                _, job, sending = self._awaited.pop(signal.value)
                sending.cancel()
                self.calls.cancel(job)
                self._put(cancelled=job.call)
            else:
                self.calls.note_missed(signal.value)
            self.turn.cancelled(signal.value)

    def _spoke(self) -> None:
        self.turn.spoke()
        self._unanswered_prompts.clear()
        self._unanswered_calls = []

    def _interrupt(self) -> None:
        self.turn.interrupt()
        self.inbox.mark_stale()
        self._put(interrupted=True)

    def _finish(self, ending: Finish | ReplyError) -> None:
        self._reply_start = self._characters
        self._unanswered_prompts.clear()
        self.turn.open |= self.streamed or isinstance(ending, ReplyError)
        if isinstance(ending, ReplyError):
            self._failure = ending
            self.turn.stop()
        else:
            self.turn.finish()

    def _end_turn(self) -> None:
        self.transcript.flush()
        if self._failure:
            self._failure.messages = self.transcript.messages()
            self.inbox.put(self._failure)
        else:
            self._put(end_of_turn=True)
        self._failure = None
        self._unanswered_calls = []
        self._rounds = self._characters = self._reply_start = 0
        self.streamed = False
        self.link.plan_move()

    def _call(self, call: ToolCall) -> None:
        check_call(call, self._name, retryable=False)
        call = call if call.id else history.with_own_id(call, self.calls.ids)
        if call.id in self._awaited:
            return
        self._rounds += not self._awaited
        check_turns(self._name, self._rounds, self._max_turns)
        self._spoke()
        self.turn.called(call.id)
        job = self.calls.job_for(call, self.turn.number)
        self._awaited[call.id] = call, job, self._spawn(self._answer(call, job))

    async def _answer(self, call: ToolCall, job: LiveCall) -> None:
        scheduling = self.link.connection.scheduling(call.name)
        if scheduling != "silent":
            await asyncio.sleep(_turn.HEAD_START_SECONDS)
        result = self._fitted(replace(await asyncio.shield(job.result), id=call.id))
        while not self.link.up.is_set():
            await self.link.up.wait()
        del self._awaited[call.id]
        self.active_at = time.monotonic()
        self._unanswered_calls.append(call)
        self.turn.answered(call.id, scheduling)
        await self.link.send(result)

    def _fitted(self, result: ToolResult) -> ToolResult:
        """As in `generate`, except that no other message could bring the model its media in time."""
        if not result.media and result.arguments is None:
            return result
        can = self.can.overridden_by(Capabilities(media=False, media_urls=False))
        return admit_result(result, can, [], self.adjustments)

    def _show(self, part: Part | Citation) -> None:
        self.inbox.put(LiveChunk("", self.turn.number, part))

    def _put(self, **fields: Any) -> None:
        self.inbox.put(LiveChunk(turn=self.turn.number, **fields))
