"""Runs a session's tool calls, each in a task of its own, and each only once."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.errors import InputError
from ..._content.parts import Citation, Part, ToolCall, ToolResult
from ..._engine.job import Outcomes
from ..._engine.toolbox import Approve, Toolbox, ask_approval
from ..._tools.callables import is_async
from .transcript import Transcript

_MOST_REMEMBERED = 64


@dataclass(eq=False)
class Job:
    """One run of a tool. Without a task, its result is the caller's to give."""

    call: ToolCall
    turn: int
    asked_as: str
    """The id under which the model asked last."""
    result: asyncio.Future[ToolResult] = field(default_factory=asyncio.Future)
    outcomes: Outcomes = field(default_factory=Outcomes)
    task: asyncio.Task[None] | None = None
    started: bool = False
    before_drop: bool = False


class Calls:
    def __init__(
        self,
        approve: Approve | None,
        context: Any,
        run_tools: bool,
        transcript: Transcript,
        show: Callable[[Part | Citation], None],
        spawn: Callable[[Awaitable[None]], asyncio.Task[None]],
    ) -> None:
        self.toolbox = Toolbox(self._ask_in_order if callable(approve) else approve, context)
        self.unfinished: list[Job] = []
        self._finished: deque[Job] = deque(maxlen=_MOST_REMEMBERED)
        self._cut_off: list[Job] = []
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

    def job_for(self, call: ToolCall, turn: int) -> Job:
        """Starts the call, unless it repeats one whose result the model may have missed."""
        self._cut_off = [job for job in self._cut_off if turn <= job.turn + 1]
        for job in [*self.unfinished, *self._finished]:
            if (job.call.name, job.call.arguments) == (call.name, call.arguments) and (
                job in self._cut_off or (job.call.id == call.id and (job.turn == turn or job.before_drop))
            ):
                job.before_drop, job.asked_as, job.turn = False, call.id, turn
                self._cut_off = [each for each in self._cut_off if each is not job]
                return job
        self.unfinished.append(job := Job(call, turn, call.id))
        self._show(self.toolbox.shown(call))
        if self.toolbox.runs_here(call, self._run_tools):
            job.task = self._spawn(self._run(job))
        return job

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

    def cancel(self, job: Job) -> None:
        if job.task is None or job.outcomes.results:
            # A thread cannot be stopped. It keeps its place in the order, and its result answers a repeat.
            self._cut_off.append(job)
        else:
            job.task.cancel()
            self._drop(job)

    def cancel_unstarted(self) -> None:
        for job in [job for job in self.unfinished if not job.started]:
            self.cancel(job)

    async def _run(self, job: Job) -> None:
        call = job.call
        tool = self.toolbox.by_name.get(call.name)
        ordered = tool is not None and (tool.sequential or not is_async(tool.function))
        try:
            async with self._in_order if ordered else nullcontext():
                job.started = True
                await self.toolbox.run([call], self._transcript.messages(), job.outcomes)
        finally:
            if result := job.outcomes.results.get(call.id):
                self._finish(job, result)
            self._drop(job)

    def _drop(self, job: Job) -> None:
        self.unfinished = [each for each in self.unfinished if each is not job]

    def _finish(self, job: Job, result: ToolResult) -> None:
        self._drop(job)
        self._finished.append(job)
        self._transcript.add_call(job.call, result, job.outcomes.citations)
        self._show(self.toolbox.shown(result))
        for citation in job.outcomes.citations:
            self._show(replace(citation, start=None, end=None))
        job.result.set_result(result)

    async def _ask_in_order(self, call: ToolCall) -> bool:
        """One question at a time, since a person may be answering."""
        assert self._approve is not None
        job = next(job for job in self.unfinished if job.call is call)
        job.started = False
        async with self._asking:
            approved = await ask_approval(self._approve, call)
        job.started = True
        return approved
