"""The tools of one call: found by name, validated, approved and run."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from . import _tracing
from ._errors import ApprovalRequired, ConfigError, InputError, ToolError, ToolFailed, UnsupportedError
from ._messages import Message
from ._model import Model
from ._names import did_you_mean
from ._parts import Citation, Media, Part, ServerToolCall, ServerToolResult, ToolCall, ToolResult
from ._registry import Registry
from ._signature import as_tool, bind
from ._sync import run_blocking
from ._tools import ServerTool, Tool, ToolContext, ToolOutput, Toolset, is_async

ToolLike = Callable[..., Any] | Tool | ServerTool | Toolset | str
Approve = Callable[[ToolCall], bool | Awaitable[bool]]


@dataclass
class Outcomes:
    """Results by call id, filled in as tools finish so that an error or a cancellation loses none."""

    results: dict[str, ToolResult] = field(default_factory=dict)
    citations: list[Citation] = field(default_factory=list)
    on_result: Callable[[Outcomes], None] | None = None

    def message(self) -> Message:
        return Message("tool", tuple(self.results.values()), tuple(self.citations))


class Toolbox:
    def __init__(self, approve: Approve | None = None, context: Any = None) -> None:
        if approve is not None and not callable(approve):
            raise ConfigError("approve= takes a function that gets a ToolCall and returns True or False.")
        self.declared: list[Tool] = []
        self.server_tools: list[ServerTool] = []
        self.by_name: dict[str, Tool] = {}
        self._client_tool: Tool | None = None
        self._approve = approve
        self._context = context

    async def add(self, items: Iterable[ToolLike], model: Model, registry: Registry) -> None:
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise ConfigError("tools= takes a list.")
        for item in items:
            found = registry.lookup_tool(item, model) if isinstance(item, str) else as_tool(item)
            if isinstance(found, ServerTool):
                self._add_server_tool(found)
                continue
            for tool in [found] if isinstance(found, Tool) else await found.list_tools():
                if tool.name not in self.by_name:
                    self.by_name[tool.name] = tool
                    self.declared.append(tool)
                elif self.by_name[tool.name] != tool:
                    raise ConfigError(f"Two tools are named {tool.name!r}. Rename one of them.")

    def _add_server_tool(self, tool: ServerTool) -> None:
        if tool in self.server_tools:
            return
        self.server_tools.append(tool)
        if client_tool := tool.client_tool():
            if self._client_tool is not None:
                raise ConfigError(f"Pass only one {type(tool).__name__} in tools=.")
            self._client_tool = client_tool

    def check_choice(self, choice: str) -> None:
        names = [tool.name for tool in self.declared]
        if choice in ("auto", "none") or choice in names or (choice == "required" and names):
            return
        if any(choice in ("required", tool.name) for tool in self.server_tools):
            raise UnsupportedError("tool_choice can force a function, but not a built-in tool.")
        if choice == "required":
            raise ConfigError('tool_choice="required" needs at least one tool.')
        known = ["auto", "required", "none", *names]
        raise ConfigError(f"Unknown tool_choice {choice!r}.{did_you_mean(str(choice), known)}")

    def runs_here(self, call: ToolCall, run_tools: bool) -> bool:
        """False for a call that is left to the caller."""
        tool = self.by_name.get(call.name, self._client_tool)
        if tool is None:
            return run_tools
        return tool.function is not None and (run_tools or tool.builtin)

    def shown(self, part: Part) -> Part:
        """The part as the caller sees it: a portable built-in looks like the server's own."""
        if isinstance(part, ToolCall | ToolResult) and (tool := self.by_name.get(part.name)) and tool.builtin:
            if isinstance(part, ToolCall):
                return ServerToolCall(part.name, part.arguments, part.id)
            return ServerToolResult(part.name, part.content, part.id, part.is_error)
        return part

    async def run(self, calls: Sequence[ToolCall], messages: Sequence[Message], outcomes: Outcomes) -> None:
        """Runs async tools concurrently and the others in order. Tools that have started get to finish."""
        tasks: list[asyncio.Task[None]] = []
        waiting: list[ToolCall] = []
        held_up = False  # a sequential tool awaits approval, so those after it wait too
        try:
            try:
                for call in calls:
                    tool = self.by_name.get(call.name, self._client_tool)
                    if tool is not None and tool.sequential and held_up:
                        continue
                    try:
                        job = self._prepare(tool, call, messages, outcomes)
                    except ToolError as error:
                        outcomes.results[call.id] = call.result(str(error), is_error=True)
                        continue
                    if job.tool.confirm(call) if callable(job.tool.confirm) else job.tool.confirm:
                        if self._approve is None:
                            waiting.append(call)
                            held_up = held_up or job.tool.sequential
                            continue
                        job.approved = await ask_approval(self._approve, call)
                    if job.approved is False:
                        job.finish(ToolOutput("The user declined this call.", is_error=True))
                    elif len(calls) > 1 and not job.tool.sequential and is_async(job.tool.function):
                        tasks.append(asyncio.create_task(job.run()))
                    else:
                        await job.run()
            except Exception:
                await asyncio.gather(*tasks, return_exceptions=True)
                raise
            if tasks:
                for failure in await asyncio.gather(*tasks, return_exceptions=True):
                    if failure is not None:
                        raise failure
        finally:
            if running := [task for task in tasks if task.cancel()]:
                await asyncio.gather(*running, return_exceptions=True)
        if waiting:
            names = ", ".join(call.name for call in waiting)
            raise ApprovalRequired(
                f"The call to {names} needs approval. Pass approve=, now or when resuming from this error's "
                "messages.",
                calls=waiting,
            )

    def _prepare(self, tool: Tool | None, call: ToolCall, messages: Sequence[Message], out: Outcomes) -> _Job:
        if tool is None:
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.by_name)}.")
        function = bind(tool, ToolContext(self._context, call, messages, out.results))
        return _Job(tool, call, function, out, once=tool is self._client_tool)


async def ask_approval(approve: Approve, call: ToolCall) -> bool:
    answer = approve(call) if is_async(approve) else await run_blocking(lambda: approve(call))
    answer = await answer if inspect.isawaitable(answer) else answer
    if answer is not None and not isinstance(answer, bool):  # "no" is truthy
        raise ConfigError(f"approve= must return True or False, not {type(answer).__name__}.")
    return bool(answer)


@dataclass
class _Job:
    """One call whose arguments are valid."""

    tool: Tool
    call: ToolCall
    function: Callable[[], Any]
    outcomes: Outcomes
    once: bool
    """It acts on the world step by step, so once begun it is never run again."""
    approved: bool | None = None

    async def run(self) -> None:
        with _tracing.tool_span(self.call, self.outcomes.results):
            pending = self._start() if is_async(self.tool.function) else await run_blocking(self._start)
            if pending is not None:
                if not (self.once or self.approved):  # a cancelled tool has stopped, so it may run again
                    self.outcomes.results.pop(self.call.id)
                try:
                    value = await pending
                except Exception as error:
                    value = self._failure(error)
                self.finish(value)

    def _start(self) -> Awaitable[Any] | None:
        # A thread cannot be stopped. If the run ends first, this result keeps the tool from running again.
        self.finish(ToolOutput("The call was interrupted, and may have taken effect.", is_error=True))
        try:
            value = self.function()
        except Exception as error:
            value = self._failure(error)
        if inspect.isawaitable(value):
            return value
        self.finish(value)
        return None

    def _failure(self, error: Exception) -> ToolOutput:
        if isinstance(error, ToolError):
            return ToolOutput(str(error), is_error=True)
        if not self.once:
            self.outcomes.results.pop(self.call.id, None)
        raise ToolFailed(f"The tool {self.call.name} raised {error!r}", call=self.call) from error

    def finish(self, value: Any) -> None:
        output = _as_output(value)
        try:
            result = self.call.result(output.content, *output.media, is_error=output.is_error)
        except InputError as error:
            self.finish(ToolOutput("The tool ran, but its result could not be sent.", is_error=True))
            raise ToolFailed(str(error), call=self.call) from error
        if self.approved is not None:
            result = replace(result, approved=self.approved)
        self.outcomes.results[self.call.id] = result
        self.outcomes.citations += output.citations
        if self.outcomes.on_result is not None:
            self.outcomes.on_result(self.outcomes)


def _as_output(value: Any) -> ToolOutput:
    """Separates media from the rest of what a tool returned."""
    if isinstance(value, ToolOutput):
        return value
    media: list[Media] = []

    def without_media(item: Any, depth: int) -> Any:
        if isinstance(item, Media):
            media.append(item)
            return f"[attachment {len(media)}: {item.name or item.mime_type}]"
        if depth and isinstance(item, list | tuple):
            return [without_media(each, depth - 1) for each in item]
        if depth and isinstance(item, dict):
            return {key: without_media(each, depth - 1) for key, each in item.items()}
        return item

    content = without_media(value, 3)
    return ToolOutput(content if media else value, media)
