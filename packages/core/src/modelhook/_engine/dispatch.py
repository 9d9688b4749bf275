"""Answers a turn's tool calls: each is validated, approved if need be, and then run."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from .._base.errors import InputError, ModelhookError, ToolError
from .._base.exact_json import dump_json, parse_json
from .._base.pipe import exit_of
from .._base.sync import is_driven
from .._content.messages import Message
from .._content.parts import ToolCall, ToolResult
from .._tools.binding import bind
from .._tools.callables import is_async
from .._tools.context import check_context
from .._tools.errors import ApprovalRequired
from .._tools.kinds import Tool, ToolContext
from . import repeats
from .approval import Approve, Approver, Decline, ask, check_approver, needs_approval
from .execution import Execution, Resumable, failed
from .reply import Reader
from .scope import Scope
from .steps import ToolRun
from .toolbox import Toolbox
from .turn_results import TurnResults


class Dispatcher:
    def __init__(self, toolbox: Toolbox, scope: Scope, approve: Approver | None, context: Any) -> None:
        check_approver(approve)
        self.repeats = repeats.Repeats()
        self.reader: Reader | None = None
        self._toolbox = toolbox
        self._scope = scope
        self._approve = approve
        self._context = context

    def check_context(self) -> None:
        for tool in self._toolbox.by_name.values():
            check_context(tool, self._context)

    async def answer(
        self,
        calls: Sequence[ToolCall],
        messages: Sequence[Message],
        results: TurnResults,
        resumed: bool = False,
    ) -> None:
        """Runs async tools concurrently and the others in order. Tools that have started get to finish.

        Answers given by id count only for `resumed` calls, since nobody can have seen any other.
        """
        approve = None if isinstance(self._approve, Mapping) and not resumed else self._approve
        contexts = [ToolContext(self._context, call, messages, results.new) for call in calls]
        if resumed:
            await self.check_answers(calls, messages, results)
        stalls = len(calls) > 1 and self._stalls(calls)
        tasks: list[asyncio.Task[SystemExit | None]] = []
        waiting: list[ToolCall] = []
        held_up = False  # a sequential tool awaits approval, so those after it wait too
        try:
            for context in contexts:
                tool = self._toolbox.tool_for(context.call)
                sequential = tool is not None and tool.sequential
                if sequential and held_up:
                    continue
                try:
                    if execution := await self._cleared(tool, context, results, approve, resumed):
                        alone = len(calls) == 1 or sequential or (stalls and execution.tool.timeout)
                        await self._start(execution, None if alone else tasks)
                except ApprovalRequired as pause:
                    waiting += pause.calls
                    held_up |= sequential
            for outcome in await asyncio.gather(*tasks, return_exceptions=True) if tasks else ():
                if isinstance(outcome, ApprovalRequired):
                    waiting += outcome.calls
                elif outcome is not None:
                    raise outcome
        except Exception:
            await asyncio.gather(*tasks, return_exceptions=True)
            raise
        finally:
            if running := [task for task in tasks if task.cancel()]:
                await asyncio.gather(*running, return_exceptions=True)
        if waiting:
            raise _pause(waiting)

    async def check_answers(
        self, calls: Sequence[ToolCall], messages: Sequence[Message], results: TurnResults
    ) -> None:
        """Refuses a mistake before any tool runs, so that the same messages can be resumed again."""
        for call in calls:
            context = ToolContext(self._context, call, messages, results.new)
            tool, begun = self._toolbox.tool_for(call), results.get(call)
            answer = self._approve.get(call.id) if isinstance(self._approve, Mapping) else None
            if tool is None and (begun or answer is True or isinstance(answer, Approve)):
                raise InputError(f"The call to {call.name} still waits, since that tool is not in tools=.")
            if tool and isinstance(answer, Approve) and answer.arguments is not None:
                _edited(tool, context, answer.arguments)
            if tool and isinstance(tool.function, Resumable) and begun and begun.progress:
                await tool.function.check_answers(context, begun.progress, self._approve, self._scope)

    def _stalls(self, calls: Sequence[ToolCall]) -> bool:
        """In a sync call, async tools stand still while a plain function runs, but their timeouts do not."""
        functions = [self._approve, *(tool.function for tool in map(self._toolbox.tool_for, calls) if tool)]
        plain = any(callable(each) and not is_async(each) for each in functions)
        return plain and is_driven(asyncio.get_running_loop())

    async def _start(
        self, execution: Execution, beside: list[asyncio.Task[SystemExit | None]] | None
    ) -> None:
        self._scope.check()
        try:
            await execution.announce()
            if beside is None or not is_async(execution.tool.function):
                return await execution.run()
            beside.append(asyncio.create_task(exit_of(execution.run)))
            if execution.results.save is not None:
                await asyncio.sleep(0)  # it begins before the next is announced
        finally:
            execution.make_way()

    async def _cleared(
        self,
        tool: Tool | None,
        context: ToolContext,
        results: TurnResults,
        approve: Approver | None,
        resumed: bool,
    ) -> Execution | None:
        """The call, ready to run, or None if it has been answered without that."""
        call = context.call
        if again := self.repeats.answer_for(call):
            self._scope.call.adjustments.append(repeats.NOT_RUN)
            await self._refuse(call, results, "repeated", again)
            return None
        try:
            if tool is None:
                known = ", ".join(self._toolbox.offered())
                raise ToolError(f"There is no tool {call.name!r}. The tools are: {known}.")
            function = _bound(tool, context)
        except ToolError as error:
            await self._refuse(call, results, "invalid", call.result(str(error), is_error=True))
            return None
        execution = Execution(tool, context, function, results, self._scope, approve, self.reader)
        if begun := results.get(call):  # an agent, which goes on under the approval that it began with
            return replace(execution, approved=begun.approved, arguments=begun.arguments)

        if isinstance(approve, Mapping) and call.id in approve:
            answer = approve[call.id]
        elif resumed and callable(approve) and tool.confirm:
            answer = await ask(approve, call)  # it may have paused, whatever `confirm` would say by now
        elif not await needs_approval(tool, context):
            return execution
        elif callable(approve):
            answer = await ask(approve, call)
        else:
            pause = _pause([call])
            await self._scope.tell(ToolRun(call=call, error=pause))
            raise pause

        if answer is False or isinstance(answer, Decline):
            reason = f" Reason: {answer.reason}" if isinstance(answer, Decline) and answer.reason else ""
            told = call.result(f"The user declined this call.{reason}", is_error=True)
            await self._refuse(call, results, "declined", replace(told, approved=False))
            return None
        if isinstance(answer, Approve) and answer.arguments is not None:
            context, function = _edited(tool, context, answer.arguments)
            execution = replace(
                execution, context=context, function=function, arguments=context.call.arguments
            )
        return replace(execution, approved=True)

    async def _refuse(
        self,
        call: ToolCall,
        results: TurnResults,
        why: Literal["invalid", "declined", "repeated"],
        result: ToolResult,
    ) -> None:
        results.put(result)
        await self._scope.tell(ToolRun(call=call, refused=why, result=result))


def _bound(tool: Tool, context: ToolContext) -> Callable[[], Any]:
    try:
        return bind(tool, context)
    except ModelhookError:
        raise
    except Exception as error:  # from a validator of the program's own
        raise failed(context.call, error) from error


def _edited(
    tool: Tool, context: ToolContext, given: Mapping[str, Any]
) -> tuple[ToolContext, Callable[[], Any]]:
    try:
        arguments = parse_json(dump_json(dict(given)))  # as JSON data, like the model's own
        context = replace(context, call=replace(context.call, arguments=arguments))
        return context, _bound(tool, context)
    except (ToolError, TypeError, ValueError) as error:
        raise InputError(f"Approve(arguments=...) was refused, and the call still waits. {error}") from None


def _pause(calls: list[ToolCall]) -> ApprovalRequired:
    return ApprovalRequired(
        f"The call to {', '.join(call.name for call in calls)} needs approval. Resume from this error's "
        "messages with approve={call.id: True}, or pass a function as approve=.",
        calls=calls,
    )
