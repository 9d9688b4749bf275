"""Runs a session's tool calls, each in a task of its own, and each only once."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.errors import InputError
from ..._content import history
from ..._content.messages import Message
from ..._content.parts import Citation, Part, ToolCall, ToolResult
from ..._engine.approval import Answer, Approver, ask
from ..._engine.dispatch import Dispatcher
from ..._engine.repeats import Repeats
from ..._engine.scope import Scope
from ..._engine.toolbox import Toolbox
from ..._engine.turn_results import TurnResults
from ..._tools.callables import is_async
from ..._tools.errors import ApprovalRequired
from .transcript import Transcript

_MOST_REMEMBERED = 64


@dataclass(eq=False)
class LiveCall:
    """One run of a tool. Without a task, its result is the caller's to give."""

    call: ToolCall
    turn: int
    asked_as: str
    """The id under which the model asked last."""
    results: TurnResults
    result: asyncio.Future[ToolResult] = field(default_factory=asyncio.Future)
    task: asyncio.Task[None] | None = None
    started: bool = False
    before_drop: bool = False


class Calls:
    def __init__(
        self,
        scope: Scope,
        approve: Approver | None,
        context: Any,
        run_tools: bool,
        transcript: Transcript,
        show: Callable[[Part | Citation], None],
        spawn: Callable[[Awaitable[None]], asyncio.Task[None]],
    ) -> None:
        self.toolbox = Toolbox()
        self.dispatcher = Dispatcher(
            self.toolbox, scope, self._ask_in_order if callable(approve) else approve, context
        )
        self.ids = history.call_ids(transcript.messages())
        self.unfinished: list[LiveCall] = []
        self.paused: dict[LiveCall, list[ToolCall]] = {}
        """The jobs that ended the session to wait for approval, each with the calls that need it."""
        self._turn = 0
        self._finished: deque[LiveCall] = deque(maxlen=_MOST_REMEMBERED)
        self._cut_off: list[LiveCall] = []
        """The jobs that the model may ask for again under a new id, until the turn after theirs ends."""
        self._approve = approve
        self._run_tools = run_tools
        self._transcript = transcript
        self._show = show
        self._spawn = spawn
        self._in_order = asyncio.Lock()
        self._asking = asyncio.Lock()

    @property
    def running(self) -> list[asyncio.Task[None]]:
        return [job.task for job in self.unfinished if job.task]

    def job_for(self, call: ToolCall, turn: int) -> LiveCall:
        """Starts the call, unless it repeats one whose result the model may have missed."""
        self._cut_off = [job for job in self._cut_off if turn <= job.turn + 1]
        for job in [*self.unfinished, *self._finished]:
            if (job.call.name, job.call.arguments) == (call.name, call.arguments) and (
                job in self._cut_off
                or (call.id in (job.call.id, job.asked_as) and (job.turn == turn or job.before_drop))
            ):
                job.before_drop, job.asked_as, job.turn = False, call.id, turn
                self._cut_off = [each for each in self._cut_off if each is not job]
                return job
        if turn != self._turn:  # the user may well ask for the same thing again
            self._turn, self.dispatcher.repeats = turn, Repeats()
        asked_as, runs_here = call.id, self.toolbox.runs_here(call, self._run_tools)
        if runs_here and self.toolbox.may_need_approval(call):
            call = history.with_own_id(call, self.ids, guarded=True)
        self.unfinished.append(job := LiveCall(call, turn, asked_as, TurnResults([call])))
        self._show(self.toolbox.shown(call))
        if runs_here:
            job.task = self._spawn(self._run(job))
        return job

    def waiting(self) -> list[Message]:
        """The paused calls, with the progress of any agent among them, as `generate` resumes them."""
        calls = Message.model(*(job.call for job in self.paused))
        begun = Message.tool(*(result for job in self.paused for result in job.results.parts()))
        return [message for message in (calls, begun) if message.parts]

    def note_drop(self, turn: int) -> None:
        for job in [*self.unfinished, *self._finished]:
            job.before_drop = True
            if job.turn == turn:
                self._cut_off.append(job)

    def note_missed(self, call_id: str) -> None:
        """The model withdrew a call whose result was already on its way."""
        self._cut_off += [job for job in self._finished if job.asked_as == call_id]

    def give(self, result: ToolResult) -> None:
        """Takes a result from the caller."""
        job = next((job for job in self.unfinished if job.call.id == result.id), None)
        if job is None or job.task or job.call.name != result.name:
            raise InputError(f"The result of {result.name} (id {result.id!r}) answers no call left to you.")
        self._finish(job, result)

    def cancel(self, job: LiveCall) -> None:
        """A call that has started is not run again: what result it gets answers a repeat."""
        started = job.results.get(job.call) is not None
        if job.task is None or started:
            self._cut_off.append(job)
        else:
            self._drop(job)
        tool = self.toolbox.by_name.get(job.call.name)
        if job.task and (not started or (tool and is_async(tool.function))):  # a thread cannot be stopped
            job.task.cancel()

    def cancel_unstarted(self) -> None:
        for job in [job for job in self.unfinished if not job.started]:
            self.cancel(job)

    async def _run(self, job: LiveCall) -> None:
        call = job.call
        tool = self.toolbox.by_name.get(call.name)
        ordered = tool is not None and (tool.sequential or not is_async(tool.function))
        failed = False
        try:
            async with self._in_order if ordered else nullcontext():
                job.started = True
                await self.dispatcher.answer([call], self._transcript.messages(), job.results)
        except Exception as error:
            failed = True  # the session ends, so the model is owed nothing
            if isinstance(error, ApprovalRequired):
                self.paused[job] = error.calls
            raise
        finally:
            if (result := job.results.get(call)) and job not in self.paused:
                self._finish(job, replace(result, progress=None), send=not failed)
            self._drop(job)

    def _drop(self, job: LiveCall) -> None:
        self.unfinished = [each for each in self.unfinished if each is not job]

    def _finish(self, job: LiveCall, result: ToolResult, send: bool = True) -> None:
        self._drop(job)
        self._finished.append(job)
        self.dispatcher.repeats.note([(job.call, result)], self.toolbox.may_repeat)
        self._transcript.add_call(job.call, result, job.results.citations)
        if not (job.task and job.task.cancelling()):  # the reader has heard that it was withdrawn
            self._show(self.toolbox.shown(result))
        for citation in job.results.citations:
            self._show(replace(citation, start=None, end=None))
        if send:
            job.result.set_result(result)

    async def _ask_in_order(self, call: ToolCall) -> Answer:
        """One question at a time, since a person may be answering."""
        assert callable(self._approve)
        job = next(job for job in self.unfinished if f"{call.id}/".startswith(f"{job.call.id}/"))
        job.started = False
        async with self._asking:
            approved = await ask(self._approve, call)
        job.started = True
        return approved
