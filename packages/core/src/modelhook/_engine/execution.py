"""Runs one tool call. This is the one place that decides whether resuming may start it again.

A call counts as started from the moment that its function is entered. From then on it has a result, if only
one that says that it may have taken effect, and a call with a result is never run.
"""

from __future__ import annotations

import asyncio
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from .._base.errors import BudgetError, ModelhookError, NotStarted, ToolError
from .._base.sync import run_blocking
from .._content.parts import Media, ToolCall, ToolResult
from .._tools.callables import is_async
from .._tools.errors import ApprovalRequired, ToolFailed
from .._tools.kinds import Tool, ToolContext, ToolOutput
from .approval import Approver
from .reply import Reader
from .scope import Scope
from .steps import ToolRun
from .turn_results import TurnResults

INTERRUPTED = "The call was interrupted, and may have taken effect."
_UNSENT = ToolOutput("The tool ran, but its result could not be sent.", is_error=True)
_beginning = threading.Lock()


class Resumable(ABC):
    """A tool's function that saves its own progress, so that resuming goes on from there."""

    @abstractmethod
    async def resume(self, execution: Execution) -> Any: ...

    @abstractmethod
    async def check_answers(
        self, context: ToolContext, progress: str, approve: Approver | None, scope: Scope
    ) -> None:
        """Refuses a mistaken answer to a call that waits inside it."""


def failed(call: ToolCall, error: BaseException) -> ToolFailed:
    if isinstance(error, ApprovalRequired):
        return ToolFailed(
            f"The tool {call.name} made a call that needs approval, and a plain function cannot be paused. "
            "Give that inner call an approve= function, or build the tool with modelhook.agent.",
            call=call,
        )
    return ToolFailed(f"The tool {call.name} raised {error!r}", call=call)


@dataclass
class Execution:
    """One call whose arguments are valid and which, if it needs approval, has it."""

    tool: Tool
    context: ToolContext
    function: Callable[[], Any]
    results: TurnResults
    scope: Scope
    approve: Approver | None
    reader: Reader | None
    approved: bool | None = None
    arguments: dict[str, Any] | None = None
    """Those that the approver gave in place of the model's."""
    _announced_on: asyncio.AbstractEventLoop | None = None
    _over: bool = False

    @property
    def call(self) -> ToolCall:
        return self.context.call

    def interrupted(self, progress: str | None = None) -> ToolResult:
        """The call's result from its start until it has a better one."""
        call, arguments = self.call, self.arguments
        return ToolResult(
            call.name, INTERRUPTED, call.id, (), True, self.approved, arguments=arguments, progress=progress
        )

    async def announce(self) -> None:
        """Saves the conversation as if the tool had started, since a process that dies cannot do so later."""
        if self.results.save is not None and self._runs_once():
            await self.results.starting.acquire()
            self._announced_on = asyncio.get_running_loop()
            self.results.about_to_start = self.interrupted()
            await self.results.save()

    def make_way(self) -> None:
        """Lets the next tool be announced."""
        if self._announced_on is not None:
            self._announced_on = self.results.about_to_start = None
            self.results.starting.release()

    async def run(self) -> None:
        async with self.scope.observe(ToolRun(call=self.call)) as step:
            try:
                await self._run_in_time()
            finally:
                with _beginning:  # a thread that has not begun by now never will
                    self._over = True
                step.result = self.results.get(self.call)
        if self.results.save is not None:
            await self.results.save()

    def _runs_once(self) -> bool:
        """An approval is for one run, so it outranks `repeatable`."""
        if isinstance(self.tool.function, Resumable):
            return False
        return not self.tool.repeatable or bool(self.approved)

    async def _run_in_time(self) -> None:
        if self.tool.timeout is None:
            return await self._run()
        try:
            async with asyncio.timeout(self.tool.timeout) as timer:
                await self._run()
        except TimeoutError:
            if not timer.expired():
                raise
            with _beginning:
                self._over = True
            if (result := self.results.get(self.call)) and result.content != INTERRUPTED:
                return  # it finished as the time ran out
            effect = ", and may have taken effect" if result else ""
            late = f"The call timed out after {self.tool.timeout:g} s{effect}."
            self.results.put(replace(self.interrupted(), content=late))

    async def _run(self) -> None:
        if is_async(self.tool.function):
            pending = self._begin()
        else:
            pending = await run_blocking(self._begin, on_thread=self.tool.timeout is not None)
        if pending is None:
            return
        try:
            value = await pending
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            value = self._failure(error)  # it awaited something that was cancelled, and the call was not
        except Exception as error:
            value = self._failure(error)
        self._record(value)

    def _begin(self) -> Awaitable[Any] | None:
        """Enters the function. A plain one's result is recorded on its thread, where nothing can lose it."""
        function = self.tool.function
        if isinstance(function, Resumable):
            return function.resume(self)
        with _beginning:
            if self._over:
                return None
            self._note_start()
        try:
            self.scope.working.add(self.call.id)
            value = self.function()
        except (Exception, asyncio.CancelledError) as error:
            value = self._failure(error)
        finally:
            self.scope.working.discard(self.call.id)
        if inspect.isawaitable(value):
            return value
        self._record(value)
        return None

    def _note_start(self) -> None:
        if self._runs_once():
            try:
                self.results.put(self.interrupted())
                if loop := self._announced_on:
                    loop.call_soon_threadsafe(self.make_way)
            except KeyboardInterrupt:
                self.results.reopen(self.call)
                raise

    def _failure(self, error: BaseException) -> ToolOutput:
        if isinstance(error, ToolError):
            return ToolOutput(str(error), is_error=True)
        if isinstance(error, NotStarted):
            if not self._over:  # otherwise it is a late thread, whose call has been answered
                self.results.reopen(self.call)
            if isinstance(error.__context__, asyncio.CancelledError):
                raise error.__context__
            raise ToolFailed(f"The tool {self.call.name} did not start: {error}", call=self.call) from error
        self.scope.check()  # a call inside the tool may have met this call's deadline
        if isinstance(error, ModelhookError if isinstance(self.tool.function, Resumable) else BudgetError):
            raise error
        raise failed(self.call, error) from error

    def _record(self, value: Any) -> None:
        output = value if isinstance(value, ToolOutput) else ToolOutput(value)
        try:
            media = list(output.media)
            content = _without_media(output.content, media)
            result = self.call.result(content, *media, is_error=output.is_error)
        except Exception as error:
            self._record(_UNSENT)
            raise ToolFailed(f"The tool ran. {error}", call=self.call) from error
        if self.approved is not None:
            result = replace(result, approved=self.approved, arguments=self.arguments)
        if not self._over:
            self.results.put(result)
            self.results.citations += output.citations


def _without_media(value: Any, media: list[Media], depth: int = 3) -> Any:
    """Moves the attachments in what a tool returned to `media`."""
    if isinstance(value, Media):
        media.append(value)
        return f"[attachment {len(media)}: {value.name or value.mime_type}]"
    if depth and isinstance(value, list | tuple):
        return [_without_media(each, media, depth - 1) for each in value]
    if depth and isinstance(value, dict):
        return {key: _without_media(each, media, depth - 1) for key, each in value.items()}
    return value
