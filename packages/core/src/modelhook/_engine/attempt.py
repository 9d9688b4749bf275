"""One attempt at one model turn: the request is admitted, the plugin is called, and its reply is checked."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from .._base.errors import MalformedReplyError, ModelhookError, PluginError, ReplyError, UnsupportedError
from .._content.events import Event, Finish, Usage
from .._content.messages import Message
from .._content.parts import ServerToolResult, ToolCall, ToolResult
from .._content.tokens import estimate_tokens, text_tokens
from .._models.admit import admit
from .._models.model import Model, Request, events_of, intercepted
from .._models.turn import Served, Turn
from .scope import Scope
from .steps import Attempt


async def call_model(request: Request, scope: Scope) -> AsyncGenerator[Event, None]:
    model = request.model
    generate = intercepted(model).generate
    if generate is None:
        raise UnsupportedError(f"{model.id} does not generate replies.")
    blame = Blame(model)
    with blame:
        can = await model.resolve_capabilities(request.registry)
        admitted, notes = admit(request, can)
        attempt = scope.book(model, request.registry, can)
    attempt.request = admitted
    async with scope.observe(attempt):
        arrived: list[Event] = []  # the loop keeps its own, since middleware may change them
        so_far: Usage | None = None
        try:
            for note in notes:
                yield note
            with blame:
                async with aclosing(events_of(generate, admitted)) as events:
                    async for event in events:
                        if type(event) is Usage:
                            if so_far := event if event.so_far else None:
                                continue
                            event = scope.charge(event, attempt, can.free)
                        elif type(event) is not str:
                            if isinstance(event, Finish):
                                arrived.append(event)
                                continue
                            _check_event(event, model)
                        arrived.append(event)
                        yield event
        finally:
            turn = Turn(arrived)
            attempt.message = message = turn.message
            if estimate := so_far or (not turn.spent and message.parts):
                guess = scope.charge(_estimated(admitted, turn, so_far), attempt, can.free)
        if estimate:
            yield guess
        attempt.finish = finish = turn.finish
        _check_ending(request, finish, message, attempt)
    yield Served(
        finish.reason,
        finish.raw,
        model,
        can,
        request.output_schema is not None and admitted.output_schema is None,
        allow_empty=finish.allow_empty,
        response_id=finish.response_id,
        response_model=finish.response_model,
    )


class Blame:
    """Inside `with`, an exception that is not one of ours is the fault of the model's plugin."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, ModelhookError):
            raise PluginError(f"The plugin behind {self._model.id} raised {error!r}") from error


def check_call(call: ToolCall, model_id: str, retryable: bool = True) -> None:
    if not isinstance(call.arguments, dict) or not isinstance(call.name, str):
        raise MalformedReplyError(
            f"{model_id} made a tool call whose arguments are not an object.", retryable=retryable
        )


def _check_event(event: Event, model: Model) -> None:
    if isinstance(event, ToolResult) or not isinstance(event, Event):
        raise PluginError(f"{model.id} yielded {type(event).__name__}. Yield a str, a part, Usage or Finish.")
    if isinstance(event, ToolCall):
        check_call(event, model.id)


def _estimated(request: Request, turn: Turn, so_far: Usage | None) -> Usage:
    """For the last request of a turn, since earlier ones have been charged."""
    counted = so_far or Usage(request_tokens(request))
    own = tuple(part for part in turn.message.parts if not isinstance(part, ServerToolResult))
    written = estimate_tokens([Message("model", own)]) - sum(each.output_tokens for each in turn.spent)
    return replace(counted, output_tokens=max(counted.output_tokens, written), estimated=True, so_far=False)


def request_tokens(request: Request) -> int:
    """An estimate of all that the model has to read."""
    declared = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    return estimate_tokens(request.messages) + sum(map(text_tokens, [*declared, request.output_schema or ""]))


def _check_ending(request: Request, finish: Finish, reply: Message, attempt: Attempt) -> None:
    name, choice, calls = request.model.id, request.tool_choice, reply.tool_calls
    answered = bool(reply.text.strip() or reply.media)
    if finish.reason not in ("stop", "length"):
        raise PluginError(f'{name} finished with {finish.reason!r}. Yield "stop" or "length", or raise.')
    forced = choice not in ("auto", "none")
    if finish.reason == "length" and not calls and forced and answered:
        raise ReplyError(
            f"{name} did not follow tool_choice={choice!r}: it wrote text until it reached the length limit.",
            reason="length",
        )
    if finish.reason == "length" and not calls and not answered:
        thinking = attempt.usage.thinking_tokens
        spent = f", after {thinking} tokens of thinking" if thinking else ""
        raise ReplyError(
            f"{name} reached the length limit before it answered{spent}. Raise max_output_tokens.",
            reason="length",
        )
    if not (answered or calls or finish.allow_empty):
        raise MalformedReplyError(f"{name} returned an empty reply.", reason=finish.raw)
    if (
        (forced and not calls)
        or (choice == "none" and calls)
        or (forced and choice != "required" and any(call.name != choice for call in calls))
    ):
        raise MalformedReplyError(f"{name} did not follow tool_choice={choice!r}.", reason=finish.raw)
