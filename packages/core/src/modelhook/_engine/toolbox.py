"""The tools of one call: found by name, validated, approved and run."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from .._base.arguments import as_list
from .._base.errors import ApprovalRequired, ConfigError, ModelhookError, ToolError, UnsupportedError
from .._base.names import did_you_mean
from .._base.sync import run_blocking
from .._content.messages import Message
from .._content.parts import Part, ServerToolCall, ServerToolResult, ToolCall, ToolResult
from .._models.model import Model
from .._models.registry import Registry
from .._tools.binding import as_tool, bind
from .._tools.callables import is_async
from .._tools.kinds import ServerTool, Tool, ToolContext, Toolset
from .job import Job, Outcomes, failed

ToolLike = Callable[..., Any] | Tool | ServerTool | Toolset | str
Approve = Callable[[ToolCall], bool | Awaitable[bool]]


def read_tools(items: Iterable[ToolLike] | None) -> list[ToolLike]:
    """`tools=` with each function read, while the types local to its caller can still be found."""
    return [item if isinstance(item, str) else as_tool(item) for item in as_list("tools", items)]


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
        for item in as_list("tools", items):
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
                    if await _needs_approval(job.tool, call):
                        if self._approve is None:
                            waiting.append(call)
                            held_up = held_up or job.tool.sequential
                            continue
                        job.approved = await ask_approval(self._approve, call)
                    if len(calls) > 1 and not job.tool.sequential and is_async(job.tool.function):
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

    def _prepare(self, tool: Tool | None, call: ToolCall, messages: Sequence[Message], out: Outcomes) -> Job:
        if tool is None:
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.by_name)}.")
        try:
            function = bind(tool, ToolContext(self._context, call, messages, out.results))
        except ModelhookError:
            raise
        except Exception as error:  # from a validator of the program's own
            raise failed(call, error) from error
        return Job(tool, call, function, out, once=tool is self._client_tool)


async def _needs_approval(tool: Tool, call: ToolCall) -> bool:
    answer = call.confirm or (tool.confirm(call) if callable(tool.confirm) else tool.confirm)
    return bool(await answer if inspect.isawaitable(answer) else answer)


async def ask_approval(approve: Approve, call: ToolCall) -> bool:
    answer = approve(call) if is_async(approve) else await run_blocking(lambda: approve(call))
    answer = await answer if inspect.isawaitable(answer) else answer
    if answer is not None and not isinstance(answer, bool):  # "no" is truthy
        raise ConfigError(f"approve= must return True or False, not {type(answer).__name__}.")
    return bool(answer)
