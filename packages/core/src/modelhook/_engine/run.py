"""The loop behind every call: model turns and tool runs, until there is an answer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._base.arguments import check_count, refuse_arguments
from .._base.deadline import Deadline
from .._base.errors import InputError, MalformedReplyError, ModelhookError, OutputError, TurnLimitError
from .._base.pipe import Pipe
from .._content import history as _history
from .._content.events import Adjustment, Event, Usage
from .._content.messages import Message, Prompt
from .._content.parts import Citation, Part, Text, ToolCall
from .._models.model import Middleware, Model, Request, config_for
from .._models.registry import Registry, as_model
from .._models.turn import Served, Turn
from . import tracing as _tracing
from .chain import Chain
from .job import Outcomes
from .output import Output, PartialJson
from .reply import Chunk, Reply
from .toolbox import Approve, Toolbox, ToolLike, read_tools

if TYPE_CHECKING:
    from .._models.config import GenerationConfig


class Run:
    """One call. `messages` is always a conversation that can be resumed."""

    def __init__(
        self,
        model: str | Model,
        prompt: Prompt | None = None,
        output: Any = None,
        *,
        system: str | None = None,
        messages: Iterable[Message] | None = None,
        config: GenerationConfig | Mapping[str, Any] | None = None,
        tools: Iterable[ToolLike] | None = None,
        tool_choice: str = "auto",
        run_tools: bool = True,
        max_turns: int = 20,
        output_retries: int = 2,
        approve: Approve | None = None,
        context: Any = None,
        timeout: float | None = None,
        middleware: Iterable[Middleware] = (),
        registry: Registry | None = None,
        **unknown: Any,
    ) -> None:
        check_count("max_turns", max_turns, 1)
        check_count("output_retries", output_retries, 0)
        self._model = as_model(model, registry)
        if unknown:
            refuse_arguments(unknown, inspect.signature(Run).parameters, self._model.config_type.model_fields)
        self._registry = registry or self._model.registry
        self._config = config_for(self._model, config)
        self._output = None if output is None else Output(output)
        self._tools = read_tools(tools)
        self._toolbox = Toolbox(approve, context)
        self._tool_choice = tool_choice
        self._run_tools = run_tools
        self._max_turns = max_turns
        self._output_retries = output_retries
        self.deadline = Deadline(timeout)
        self._subject = f"The call to {self._model.id}"
        self._chain = Chain(middleware)
        self._adjustments: list[Adjustment] = []
        self.messages = _history.conversation(system, messages, prompt, self._adjustments)
        _history.check_answerable(self.messages)
        self.pipe: Pipe[Chunk] | None = None
        self.on_change: Callable[[list[Message]], None] | None = None
        self.progressed = False
        """Whether a model turn or a tool result has been added to `messages`."""
        self._parts: list[Part] = []
        self._usage = Usage()
        self._turns = 0
        self._turn: Turn | None = None

    async def finish(self) -> Reply[Any]:
        try:
            with _tracing.run_span(self._model, bool(self._tools)):
                return await self.deadline.enforce(self._loop(), self._subject)
        except ModelhookError as error:
            self._describe(error)
            raise
        except Exception as cause:  # from the program's own middleware, validator or callback
            stopped = ModelhookError(f"{self._subject} was stopped by {type(cause).__name__}: {cause}")
            self._describe(stopped)
            raise stopped from cause

    def _describe(self, error: ModelhookError) -> None:
        error.messages = list(self.messages)
        error.usage = self._usage
        arrived = self._turn.message() if self._turn else None
        error.partial = arrived if arrived and arrived.parts else None

    async def _loop(self) -> Reply[Any]:
        toolbox = self._toolbox
        if self._tools:
            await toolbox.add(self._tools, self._model, self._registry)
        toolbox.check_choice(self._tool_choice)
        later_choice = "none" if self._tool_choice == "none" else "auto"
        request = Request(
            self._model,
            tuple(self.messages),
            self._config,
            self._registry,
            tuple(toolbox.declared),
            tuple(toolbox.server_tools),
            self._tool_choice,
            self._output.schema if self._output else None,
            self.pipe is not None,
            self.deadline.at,
        )
        if calls := _history.open_calls(self.messages):
            self._check_resumable(calls)
            await self._answer(calls)
            request = request.replace(messages=tuple(self.messages), tool_choice=later_choice)

        tool_turns = rejections = 0
        restart = False
        while True:
            turn = await self._ask(request, restart)
            message, ending = turn.message(), turn.finish
            if not message.parts:
                raise MalformedReplyError("Middleware gave an empty reply. Yield the events of call_next.")
            restart = False
            value = None
            if calls := message.tool_calls:
                self._keep(message)
                tool_turns += 1
                ours = [call for call in calls if toolbox.runs_here(call, self._run_tools)]
                if len(ours) == len(calls) and tool_turns >= self._max_turns:
                    raise TurnLimitError(
                        f"{self._model.id} was still calling tools after {tool_turns} turns. Raise max_turns."
                    )
                await self._answer(ours)
                if len(ours) == len(calls):
                    request = request.replace(messages=tuple(self.messages), tool_choice=later_choice)
                    continue
            elif self._output is None:
                self._keep(message)
            elif ending.reason == "length":
                raise OutputError(
                    f"{self._model.id} reached the length limit before the output was complete. "
                    "Raise max_output_tokens.",
                    reason="length",
                )
            elif isinstance(ending, Served) and ending.unformatted:
                self._keep(message)
                self.messages.append(_history.ASK_FOR_JSON)
                request = request.replace(
                    messages=tuple(self.messages), tools=(), server_tools=(), tool_choice="auto"
                )
                continue
            else:
                try:
                    value = self._output.parse(message.text)
                except ValueError as problem:
                    rejections += 1
                    if rejections > self._output_retries:
                        raise OutputError(
                            f"{self._model.id} gave no valid output (attempts: {rejections}): {problem}"
                        ) from None
                    request = request.replace(messages=self._asking_again(turn, problem))
                    restart = True
                    continue
                self._keep(message)
            return self._reply(turn, message, value)

    def _check_resumable(self, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            if not self._tools or not self._toolbox.runs_here(call, self._run_tools):
                raise InputError(
                    f"The call to {call.name} has no result. Answer it with Message.tool(call.result(...)), "
                    "or pass its function in tools= to have it run."
                )

    def _asking_again(self, rejected: Turn, problem: ValueError) -> tuple[Message, ...]:
        complaint = f"That reply was not valid: {problem}. Answer again with only the corrected JSON."
        ending = rejected.finish
        if isinstance(ending, Served) and ending.capabilities and not ending.capabilities.multiturn:
            *earlier, last = self.messages
            note = f"\n\nYou replied: {rejected.message().text}\n{complaint}"
            return (*earlier, Message.user(last.parts, note) if last.role == "user" else last)
        return (*self.messages, rejected.message(), Message.user(complaint))

    async def _ask(self, request: Request, restart: bool) -> Turn:
        """One model turn."""
        self.deadline.check(self._subject)
        self._turns += 1
        turn = self._turn = Turn()
        pipe = self.pipe
        partial = PartialJson() if pipe and self._output else None
        try:
            if pipe and restart:
                pipe.put(Chunk(turn=self._turns, restart=True))
            async for event in self._chain.open(request):
                turn.add(event)
                if pipe and (chunk := self._chunk(event, partial)) and pipe.put(chunk):
                    await pipe.drained()
        finally:
            self._usage += turn.usage
            await self._chain.close()
        if pipe and partial and partial.catch_up() and partial.value is not None:
            pipe.put(Chunk(turn=self._turns, partial=partial.value))
        self._adjustments += turn.adjustments
        return turn

    def _chunk(self, event: Event, partial: PartialJson | None) -> Chunk | None:
        if isinstance(event, str | Text):
            text = event if isinstance(event, str) else event.text
            return Chunk(text, self._turns, None, partial.add(text) if partial else None) if text else None
        if isinstance(event, Part | Citation):
            shown = event if isinstance(event, Citation) else self._toolbox.shown(event)
            return Chunk("", self._turns, shown, partial.value if partial else None)
        return None

    def _keep(self, message: Message) -> None:
        self.messages.append(message)
        self._parts += map(self._toolbox.shown, message.parts)
        self._turn = None
        self.progressed = True
        self._report()

    def _report(self, unfinished: Outcomes | None = None) -> None:
        if self.on_change is not None:
            so_far = list(self.messages)
            if unfinished is not None and unfinished.results:
                _history.add_results(so_far, unfinished.message())
            self.on_change(so_far)

    async def _answer(self, calls: Sequence[ToolCall]) -> None:
        if self.pipe:
            await self.pipe.drained()  # a reader who leaves on seeing a call does not have it run
        outcomes = Outcomes(on_result=self._report)
        try:
            await self._toolbox.run(calls, tuple(self.messages), outcomes)
        finally:
            answer = outcomes.message()  # read once, since a tool's thread may still be running
            if results := {result.id: result for result in answer.tool_results}:
                _history.add_results(self.messages, answer)
                self.progressed = True
                shown = [self._toolbox.shown(results[call.id]) for call in calls if call.id in results]
                self._parts += shown
                if self.pipe:
                    for part in [*shown, *answer.citations]:
                        self.pipe.put(Chunk(turn=max(self._turns, 1), part=part))
            self._report()
        if self.pipe:
            await self.pipe.drained()

    def _reply(self, turn: Turn, message: Message, output: Any) -> Reply[Any]:
        ending = turn.finish
        calls = _history.open_calls(self.messages)
        return Reply(
            text=message.text,
            output=output,
            finish_reason="tool_calls" if calls else ending.reason,
            usage=self._usage,
            model=(ending.model if isinstance(ending, Served) and ending.model else self._model).id,
            tool_calls=calls,
            citations=_history.citations(self.messages, message),
            adjustments=list(dict.fromkeys(self._adjustments)),
            media=message.media,
            raw_finish_reason=ending.raw,
            parts=self._parts,
            messages=list(self.messages),
        )
