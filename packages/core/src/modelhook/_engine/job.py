"""Runs one tool call, and records its result so that it never runs twice."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from .._base.errors import ToolError, ToolFailed
from .._base.sync import run_blocking
from .._content.messages import Message
from .._content.parts import Citation, Media, ToolCall, ToolResult
from .._tools.callables import is_async
from .._tools.kinds import Tool, ToolOutput
from . import tracing as _tracing

_INTERRUPTED = ToolOutput("The call was interrupted, and may have taken effect.", is_error=True)
_UNSENT = ToolOutput("The tool ran, but its result could not be sent.", is_error=True)


@dataclass
class Outcomes:
    """Results by call id, filled in as tools finish so that an error or a cancellation loses none."""

    results: dict[str, ToolResult] = field(default_factory=dict)
    citations: list[Citation] = field(default_factory=list)
    on_result: Callable[[Outcomes], None] = lambda _: None

    def message(self) -> Message:
        return Message("tool", tuple(self.results.values()), tuple(self.citations))


def failed(call: ToolCall, error: BaseException) -> ToolFailed:
    return ToolFailed(f"The tool {call.name} raised {error!r}", call=call)


@dataclass
class Job:
    """One call whose arguments are valid."""

    tool: Tool
    call: ToolCall
    function: Callable[[], Any]
    outcomes: Outcomes
    once: bool
    """It acts on the world step by step, so once begun it is never run again."""
    approved: bool | None = None

    async def run(self) -> None:
        if self.approved is False:
            self._record(ToolOutput("The user declined this call.", is_error=True))
        else:
            # A thread cannot be stopped. If the run ends first, this keeps the tool from running again.
            self._record(_INTERRUPTED)
            self.outcomes.on_result(self.outcomes)
            with _tracing.tool_span(self.call, self.outcomes.results):
                pending = self._start() if is_async(self.tool.function) else await run_blocking(self._start)
                if pending is not None:
                    await self._wait_for(pending)
        self.outcomes.on_result(self.outcomes)

    def _start(self) -> Awaitable[Any] | None:
        try:
            value = self.function()
        except (Exception, asyncio.CancelledError) as error:
            value = self._failure(error)
        if inspect.isawaitable(value):
            return value
        self._record(value)
        return None

    async def _wait_for(self, pending: Awaitable[Any]) -> None:
        if not (self.once or self.approved):  # a cancelled tool has stopped, so it may run again
            self.outcomes.results.pop(self.call.id)
        try:
            value = await pending
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            value = self._failure(error)  # it awaited something that was cancelled, and the call was not
        except Exception as error:
            value = self._failure(error)
        self._record(value)

    def _failure(self, error: BaseException) -> ToolOutput:
        if isinstance(error, ToolError):
            return ToolOutput(str(error), is_error=True)
        if not self.once:
            self.outcomes.results.pop(self.call.id, None)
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
            result = replace(result, approved=self.approved)
        self.outcomes.results[self.call.id] = result
        self.outcomes.citations += output.citations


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
