"""The loop behind every call: model turns and tool runs, until there is an answer."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .._base.arguments import check_count, refuse_arguments
from .._base.errors import InputError, MalformedReplyError, ModelhookError, OutputError, TurnLimitError
from .._content import history
from .._content.events import Event
from .._content.messages import Message, Prompt
from .._content.parts import Citation, Part, Text, ToolCall
from .._models.config import GenerationConfig
from .._models.model import Model, Registry, Request, config_for
from .._models.registry import as_model
from .._models.turn import Served, Turn
from . import repeats
from .approval import Approver
from .budget import Budget
from .chain import Chain
from .conversation import Conversation, OnChange
from .dispatch import Dispatcher
from .output import Output, PartialJson
from .reply import Chunk, Reader, Reply
from .scope import Scope, Usable
from .steps import Attempt, Call, Rejection
from .toolbox import Toolbox, ToolLike, read_tools

_LAST_SAVE_SECONDS = 5


def check_turns(model_id: str, turns: int, most: int) -> None:
    if turns >= most:
        raise TurnLimitError(f"{model_id} was still calling tools after {turns} turns. Raise max_turns.")


class Run:
    """One call."""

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
        approve: Approver | None = None,
        context: Any = None,
        on_change: OnChange | None = None,
        timeout: float | None = None,
        budget: Budget | Sequence[Budget] | None = None,
        middleware: Iterable[Usable] | None = None,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        registry: Registry | None = None,
        **unknown: Any,
    ) -> None:
        check_count("max_turns", max_turns, 1)
        check_count("output_retries", output_retries, 0)
        self._model = model = as_model(model, registry)
        if unknown:
            refuse_arguments(unknown, inspect.signature(Run).parameters, model.config_type.model_fields)
        self._config = config_for(model, config)
        self._output = None if output is None else Output(output)
        self._tools = read_tools(tools)
        self._tool_choice = tool_choice
        self._run_tools = run_tools
        self._max_turns = max_turns
        self._output_retries = output_retries
        self.call = call = Call(
            kind="generate",
            model=model,
            registry=registry or model.registry,
            name=name,
            metadata=metadata or {},
        )
        self._scope = Scope(call, timeout=timeout, middleware=middleware, budget=budget)
        self.deadline = self._scope.deadline
        self._chain = Chain(self._scope)
        self._toolbox = Toolbox()
        self._dispatcher = Dispatcher(self._toolbox, self._scope, approve, context)
        self._system, self._prompt, self._on_change = system, prompt, on_change
        self.follow(messages)
        self._reader: Reader | None = None
        self._parts: list[Part] = []
        self._arrived: list[Event] = []  # of a turn that is not in the conversation

    def follow(self, messages: Iterable[Message] | None) -> None:
        """Sets the conversation before the prompt. It can be set again until the call starts."""
        call = self.call
        call.messages = history.conversation(self._system, messages, self._prompt, call.adjustments)
        history.check_answerable(call.messages)
        self.conversation = Conversation(list(call.messages), call.spent, self._on_change)

    async def finish(self, reader: Reader | None = None, *, stream: bool = False) -> Reply[Any]:
        """Makes the call. A `reader` gets its chunks: with `stream` as they come, and else turn by turn."""
        self._reader = self._dispatcher.reader = reader
        subject = f"The call to {self._model.id}"
        async with self._scope.observe(self.call) as call:
            try:
                call.reply = await self.deadline.enforce(self._loop(stream), subject)
            except BaseException as cause:
                await self._stop()
                if isinstance(cause, ModelhookError):
                    raise self.described(cause)  # noqa: B904
                if isinstance(cause, Exception):  # from the program's own middleware, validator or callback
                    stopped = ModelhookError(f"{subject} was stopped by {type(cause).__name__}: {cause}")
                    raise self.described(stopped) from cause
                raise
            call.messages = call.reply.messages
            return call.reply

    async def check_answers(self) -> None:
        """Raises what resuming would raise for a mistake in `approve=`, and runs nothing."""
        messages, results = self.call.messages, self.conversation.open_results()
        await self._toolbox.add(self._tools, self._model, self.call.registry)
        await self._dispatcher.check_answers(history.open_calls(messages), messages, results)

    async def _stop(self) -> None:
        """Saves the conversation as it stands, which takes back the notice of a tool that never began."""
        self.conversation.close_results()
        self.call.messages = self.conversation.messages()
        with suppress(Exception):  # the error that stopped the call is the one to report
            async with asyncio.timeout(_LAST_SAVE_SECONDS):
                await self.conversation.save()

    def described(self, error: ModelhookError) -> ModelhookError:
        self._scope.describe(error)
        arrived = Turn(self._arrived).message
        error.partial = arrived if arrived.parts else None
        return error

    async def _loop(self, stream: bool) -> Reply[Any]:
        toolbox, conversation = self._toolbox, self.conversation
        if self._tools:
            await toolbox.add(self._tools, self._model, self.call.registry)
            self._dispatcher.check_context()
        toolbox.check_choice(self._tool_choice)
        request = Request(
            self._model,
            tuple(self.call.messages),
            self._config,
            self.call.registry,
            tuple(toolbox.by_name.values()),
            tuple(toolbox.server_tools),
            self._tool_choice,
            self._output.schema if self._output else None,
            stream,
            self.deadline.at,
        )
        if calls := history.open_calls(request.messages):
            self._check_resumable(calls)
            await self._answer(calls, resumed=True)
        if calls or (self._tool_choice != "auto" and self._was_forced(request.messages)):
            request = self._after_tools(request)

        tool_turns = rejections = 0
        restart = False
        while True:
            if self._output and (last := request.messages[-1]).automatic and last == history.ASK_FOR_JSON:
                request = request.replace(tools=(), server_tools=(), tool_choice="auto")
            turn = await self._ask(request, restart)
            message, ending = turn.message, turn.finish
            restart = False
            value = None
            if calls := message.tool_calls:
                message = await self._keep(turn)
                tool_turns += 1
                ours = [call for call in calls if toolbox.runs_here(call, self._run_tools)]
                if len(ours) == len(calls):
                    check_turns(self._model.id, tool_turns, self._max_turns)
                    await self._answer(ours)
                    request = self._after_tools(request)
                    continue
                await self._answer(ours)
            elif self._output is None:
                message = await self._keep(turn)
            elif ending.reason == "length":
                raise OutputError(
                    f"{self._model.id} reached the length limit before the output was complete. "
                    "Raise max_output_tokens.",
                    reason="length",
                )
            elif isinstance(ending, Served) and ending.unformatted:
                await self._keep(turn, ask_for_json=True)
                request = request.replace(messages=tuple(conversation.messages()))
                continue
            else:
                try:
                    value = self._output.parse(message.text)
                except ValueError as problem:
                    await self._scope.tell(Rejection(message=message, problem=str(problem)))
                    rejections += 1
                    if rejections > self._output_retries:
                        raise OutputError(
                            f"{self._model.id} gave no valid output (attempts: {rejections}): {problem}"
                        ) from None
                    request = request.replace(messages=self._asking_again(turn, problem))
                    restart = True
                    continue
                message = await self._keep(turn)
            return self._reply(turn, message, value)

    def _check_resumable(self, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            if not self._tools or not self._toolbox.runs_here(call, self._run_tools):
                raise InputError(
                    f"The call to {call.name} has no result. Answer it with Message.tool(call.result(...)), "
                    "or pass its function in tools= to have it run."
                )

    def _was_forced(self, messages: Sequence[Message]) -> bool:
        """Whether this resumes a call that has had its forced turn. Another would repeat the effect."""
        calls = [call for message in history.since_prompt(messages) for call in message.tool_calls]
        toolbox = self._toolbox
        return any(self._tool_choice in ("required", call.name) for call in calls) and all(
            toolbox.tool_for(call) and toolbox.runs_here(call, self._run_tools) for call in calls
        )

    def _after_tools(self, request: Request) -> Request:
        """A forced choice binds the first turn only. A model that will not let go of a call must answer."""
        if stuck := self._dispatcher.repeats.wasted_turns > 1:
            self.call.adjustments.append(repeats.MUST_ANSWER)
        choice = "none" if stuck or self._tool_choice == "none" else "auto"
        return request.replace(messages=tuple(self.conversation.messages()), tool_choice=choice)

    def _asking_again(self, rejected: Turn, problem: ValueError) -> tuple[Message, ...]:
        complaint = f"That reply was not valid: {problem}. Answer again with only the corrected JSON."
        *earlier, last = self.conversation.messages()
        ending = rejected.finish
        if isinstance(ending, Served) and ending.capabilities and not ending.capabilities.multiturn:
            note = f"\n\nYou replied: {rejected.message.text}\n{complaint}"
            return (*earlier, Message.user(last.parts, note) if last.role == "user" else last)
        return (*earlier, last, rejected.message, Message("user", (Text(complaint),), automatic=True))

    async def _ask(self, request: Request, restart: bool) -> Turn:
        """One model turn."""
        self._scope.check()
        request = await self._toolbox.narrow(request, self.call.adjustments)
        number = self._scope.turn = self._scope.turn + 1
        arrived = self._arrived = []
        reader = self._reader
        partial = PartialJson() if reader and self._output else None
        try:
            if reader and restart:
                reader.put(Chunk(turn=number, restart=True))
            async for event in self._chain.open(request):
                if type(event) is ToolCall:
                    event = self.conversation.with_own_id(event, self._toolbox.may_need_approval(event))
                arrived.append(event)
                if reader and (chunk := self._chunk(event, number, partial)) and reader.put(chunk):
                    await reader.drained()
        finally:
            await self._chain.close()
            turn = Turn(arrived)
            for usage in turn.spent:
                if usage.model is None:  # from middleware that answered by itself
                    self._scope.charge(usage, Attempt(model=self._model, registry=self.call.registry))
        if not turn.message.parts:
            raise MalformedReplyError("Middleware gave an empty reply. Yield the events of call_next.")
        if reader and partial and partial.catch_up() and partial.value is not None:
            reader.put(Chunk(turn=number, partial=partial.value))
        self.call.adjustments += turn.adjustments
        return turn

    def _chunk(self, event: Event, turn: int, partial: PartialJson | None) -> Chunk | None:
        if isinstance(text := event.text if type(event) is Text else event, str):
            return Chunk(text, turn, None, partial.add(text) if partial else None) if text else None
        if isinstance(event, Part | Citation):
            shown = event if isinstance(event, Citation) else self._toolbox.shown(event)
            return Chunk("", turn, shown, partial.value if partial else None)
        return None

    async def _keep(self, turn: Turn, *, ask_for_json: bool = False) -> Message:
        served_by = turn.finish.model if isinstance(turn.finish, Served) else None
        message = self.conversation.add_turn(turn.message, (served_by or self._model).id)
        if ask_for_json:
            self.conversation.ask_for_json()
        self._parts += map(self._toolbox.shown, message.parts)
        self._arrived = []
        await self.conversation.save()
        return message

    async def _answer(self, calls: Sequence[ToolCall], resumed: bool = False) -> None:
        reader, toolbox = self._reader, self._toolbox
        if reader:
            await reader.drained()  # a reader who leaves on seeing a call does not have it run
        messages = tuple(self.conversation.messages())
        results = self.conversation.open_results()
        try:
            await self._dispatcher.answer(calls, messages, results, resumed)
        finally:
            self.conversation.close_results()
            done = [(call, each) for call in calls if (each := results.get(call)) and each.progress is None]
            self._parts += (shown := [toolbox.shown(result) for _, result in done])
            if reader:
                for part in [*shown, *results.citations]:
                    reader.put(Chunk(turn=max(self._scope.turn, 1), part=part))
        self._dispatcher.repeats.note(done, toolbox.may_repeat)
        await self.conversation.save()
        if reader:
            await reader.drained()

    def _reply(self, turn: Turn, message: Message, output: Any) -> Reply[Any]:
        messages = self.conversation.messages()
        calls = history.open_calls(messages)
        return Reply(
            text=message.text,
            output=output,
            finish_reason="tool_calls" if calls else turn.finish.reason,
            usage=self._scope.counted(self.call.usage),
            model=message.model_id or self._model.id,
            tool_calls=calls,
            citations=history.citations(messages, message),
            adjustments=list(dict.fromkeys(self.call.adjustments)),
            media=message.media,
            raw_finish_reason=turn.finish.raw,
            parts=self._parts,
            messages=messages,
            spent=list(self.call.spent),
        )
