"""One attempt at one model turn: the request is admitted, the plugin is called, and its reply is checked."""

import inspect
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from .._base.errors import MalformedReplyError, ModelhookError, PluginError, ReplyError, UnsupportedError
from .._base.sync import iterate_in_thread
from .._content.events import Event, Finish, Usage
from .._content.history import call_ids, with_own_id
from .._content.parts import Media, Text, ToolCall, ToolResult
from .._models.admit import admit
from .._models.model import Generate, Request, intercepted
from .._models.turn import Served


def events_of(generate: Generate, request: Request[Any]) -> AsyncGenerator[Event, None]:
    """Calls a generation function of either kind. A plain generator runs on a thread."""
    events: Any = generate(request)
    if isinstance(events, AsyncGenerator):
        return events
    if isinstance(events, Iterator):
        return iterate_in_thread(events)
    if inspect.iscoroutine(events):
        events.close()
    raise PluginError(f"The generation function of {request.model.id} must yield its reply, not return it.")


async def call_model(request: Request) -> AsyncGenerator[Event, None]:
    model = request.model
    generate = intercepted(model).generate
    if generate is None:
        raise UnsupportedError(f"{model.id} does not generate replies.")
    answered = False
    calls: list[ToolCall] = []
    ids: set[str] = set()
    finish = Finish()
    thinking_tokens = 0
    try:
        can = await model.resolve_capabilities(request.registry)
        admitted, notes = admit(request, can)
        for note in notes:
            yield note
        events = events_of(generate, admitted)
        try:
            async for event in events:
                if isinstance(event, str):
                    answered = answered or bool(event.strip())
                elif isinstance(event, Finish):
                    finish = event
                    continue
                elif isinstance(event, Usage):
                    thinking_tokens += event.thinking_tokens
                elif isinstance(event, ToolCall):
                    ids = ids or call_ids(request.messages)
                    calls.append(event := _checked_call(event, ids, request))
                elif isinstance(event, Text):
                    answered = answered or bool(event.text.strip())
                elif isinstance(event, Media):
                    answered = True
                elif isinstance(event, ToolResult) or not isinstance(event, Event):
                    raise PluginError(
                        f"{model.id} yielded {type(event).__name__}. Yield a str, a part, Usage or Finish."
                    )
                yield event
        finally:
            await events.aclose()
    except ModelhookError:
        raise
    except Exception as error:
        raise PluginError(f"The plugin behind {model.id} raised {error!r}") from error
    _check_ending(request, finish, answered, calls, thinking_tokens)
    unformatted = request.output_schema is not None and admitted.output_schema is None
    yield Served(finish.reason, finish.raw, model, can, unformatted)


def _checked_call(call: ToolCall, ids: set[str], request: Request) -> ToolCall:
    if not isinstance(call.arguments, dict) or not isinstance(call.name, str):
        raise MalformedReplyError(f"{request.model.id} made a tool call whose arguments are not an object.")
    return with_own_id(call, ids)


def _check_ending(
    request: Request, finish: Finish, answered: bool, calls: list[ToolCall], thinking: int
) -> None:
    name, choice = request.model.id, request.tool_choice
    if finish.reason not in ("stop", "length"):
        raise PluginError(f'{name} finished with {finish.reason!r}. Yield "stop" or "length", or raise.')
    forced = choice not in ("auto", "none")
    if finish.reason == "length" and not calls and (forced or not answered):
        spent = f", after {thinking} tokens of thinking" if thinking else ""
        raise ReplyError(
            f"{name} reached the length limit before it answered{spent}. Raise max_output_tokens.",
            reason="length",
        )
    if not answered and not calls:
        raise MalformedReplyError(f"{name} returned an empty reply.", reason=finish.raw)
    if (
        (forced and not calls)
        or (choice == "none" and calls)
        or (forced and choice != "required" and any(call.name != choice for call in calls))
    ):
        raise MalformedReplyError(f"{name} did not follow tool_choice={choice!r}.", reason=finish.raw)
