"""Tool calls that happen: forced by a schema, recovered from text, or asked for again."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from functools import partial

from .._base.errors import MalformedReplyError, ReplyError
from .._content.events import Adjustment, Event, Finish, Usage
from .._content.messages import Message
from .._content.parts import Media, Text, Thinking, ToolCall
from .._models.model import Generate, Handler, Request, events_of
from .._tools.kinds import Tool
from ._prompted import noted
from ._tool_prompt import call_schema, with_calls_retold, with_tools_described, without_nulls
from ._watch import Verdict, Watch
from ._written import read_calls

_Events = AsyncGenerator[Event, None]
_Force = Callable[[Handler, Request], _Events]

_DESCRIBED = Adjustment(
    "tools_in_prompt", "Gave the tools, their calls and their results to the model as text."
)
_FORCED = Adjustment("tool_choice", "Forced the tool call with an output schema.")
_TOLD = Adjustment("tool_choice", "Asked for the tool call in words, since the server cannot force one.")
_RECOVERED = Adjustment("tool_call_recovered", "Took a tool call that the model had written as text.")
_ASKED = Adjustment("tool_call_retry", "Asked again after a reply that may have been meant as a tool call.")
_REFILLED = Adjustment("tool_call_retry", "Asked again, under its schema, for a call that lacked values.")
_WITHOUT = Adjustment("tools_left_out", "Asked for an answer without tools, as the model made no valid call.")

_AGAIN = (
    "That was not a valid function call. If a function does exactly what I asked, call it. "
    "Otherwise answer in words."
)
_CONFIRM = "If you meant to make that call, reply with the call alone. If you only showed it, say no."
_IN_WORDS = "Answer in words, without calling a function."
_NOT_OBJECTS = ("string", "integer", "number", "boolean", "array")


def with_tool_calling(generate: Generate, *, native: bool = False, constrained: bool = True) -> Handler:
    """Gives `tools` and `tool_choice` to a model that has `output_schema`, `system_role` and `multiturn`.

    With `native`, the model is still given its tools as tools, and gains `tool_choice` and the recovery of
    calls. It may report a call that its server could not parse as a `MalformedReplyError` whose reason is
    "malformed_tool_call".

    Pass `constrained=False` if the server does not enforce an output schema. A forced call is then asked for
    in words, and a reply without one is a `MalformedReplyError`.
    """
    return partial(_tool_calling, generate, native, _forced_by_schema if constrained else _forced_in_words)


def _tool_calling(generate: Generate, native: bool, force: _Force, request: Request) -> _Events:
    send = partial(events_of, generate) if native else partial(_as_text, generate)
    if not request.tools:
        return send(request)
    if request.tool_choice in ("auto", "none"):
        return _free(send, native, force, request)
    return force(send, request)


def _as_text(generate: Generate, request: Request) -> _Events:
    if not request.tools and all(message.role != "tool" for message in request.messages):
        return events_of(generate, request)
    messages = with_tools_described(request.messages, request.tools)
    return noted(_DESCRIBED, generate, request.replace(messages=messages, tools=()))


async def _forced_by_schema(send: Handler, request: Request) -> _Events:
    allowed = _allowed(request)
    yield _FORCED
    asking = request.replace(output_schema=call_schema(list(allowed.values())))
    async with aclosing(_calls_only(send, asking, allowed)) as events:
        async for event in events:  # the core refuses a turn that has no call
            if isinstance(event, ToolCall) and event.name in allowed:
                event = without_nulls(event, allowed[event.name])
            yield event


async def _forced_in_words(send: Handler, request: Request) -> _Events:
    allowed = _allowed(request)
    yield _TOLD
    order = Message.user(f"Call {' or '.join(allowed)} now. Reply with the call alone.")
    asking = _followed_by(request, order).replace(tools=tuple(allowed.values()), output_schema=None)
    settled = False
    async with aclosing(_calls_only(send, asking, allowed)) as events:
        async for event in events:
            settled |= isinstance(event, ToolCall) or (isinstance(event, Finish) and event.reason == "length")
            yield event
    if not settled:
        raise MalformedReplyError(
            f"{request.model.id} did not follow tool_choice={request.tool_choice!r}, "
            "which its server cannot enforce."
        )


def _allowed(request: Request) -> dict[str, Tool]:
    return {tool.name: tool for tool in request.tools if request.tool_choice in ("required", tool.name)}


async def _calls_only(send: Handler, request: Request, allowed: dict[str, Tool]) -> _Events:
    """The reply, with the calls that its text spells out in place of that text."""
    texts, calls = [], []
    async with aclosing(send(request.replace(tool_choice="auto", stream=False))) as events:
        async for event in events:
            if isinstance(event, str | Text):
                texts.append(event if isinstance(event, str) else event.text)
            elif isinstance(event, ToolCall):  # the server's own parser may know this form
                calls.append(event)
            else:
                yield event
    for call in calls or read_calls("".join(texts), allowed).calls:
        yield call


async def _free(send: Handler, native: bool, force: _Force, request: Request) -> _Events:
    """Lets the model choose. Only a reply that went wrong costs a second request."""
    shown = ""  # the preamble of a call that was lost, which cannot be taken back
    for note, asking in _attempts(request):
        if note:
            yield note
        reply = _Reply(request, quiet=bool(shown))
        async with aclosing(reply.read(send, asking)) as events:
            async for event in events:
                yield event
        if reply.verdict == "doubtful" and asking.tools:
            yield _ASKED
            check = _Reply(request)
            confirming = _followed_by(request, Message.model(reply.watch.whole), Message.user(_CONFIRM))
            async with aclosing(check.read(send, confirming)) as events:
                async for event in events:
                    if isinstance(event, Usage | ToolCall):
                        yield event
            reply = check if check.verdict == "calls" else reply
        if reply.verdict == "broken" or (reply.verdict == "calls" and not asking.tools):
            shown = shown or reply.watch.passed.lstrip()
            continue
        rest = _after(shown, reply.watch.whole.lstrip()) if shown else reply.watch.held
        if rest and reply.verdict != "calls":
            yield rest
        yield reply.finish
        for call in reply.pending:
            if _needs_refill(call, request):
                # A small model would fill the gap with words from the error, so it is not shown that.
                messages = request.messages[:-2] if _failed_alike(call, request) else request.messages
                named = request.replace(messages=messages, tool_choice=call.name)
                async with aclosing(force(send, named)) as events:
                    async for event in events:
                        yield _REFILLED if event is _FORCED or event is _TOLD else event
            else:
                if native:
                    yield _RECOVERED
                yield call
        return
    raise MalformedReplyError(
        f"{request.model.id} gave neither a valid tool call nor an answer, even when asked again. "
        f"Try tool_choice='required', or a higher max_output_tokens. Its last reply: {reply.quoted}",
        reason=reply.finish.raw,
        retryable=False,
    )


def _after(shown: str, text: str) -> str:
    """What a second reply adds to the words that the first one showed."""
    rest = text.removeprefix(shown.rstrip())
    if shown[-1].isspace():
        return rest.lstrip()
    return f" {text}" if rest == text else rest


def _attempts(request: Request) -> Iterator[tuple[Adjustment | None, Request]]:
    """The second request leaves the choice open: a small model, once forced, calls whatever is there."""
    if request.tool_choice == "auto":
        yield None, request
        yield _ASKED, _followed_by(request, Message.user(_AGAIN))
    bare = request.replace(tools=(), tool_choice="auto")
    if request.tool_choice == "none":
        yield None, bare
    yield _WITHOUT, bare.replace(messages=(*with_calls_retold(bare.messages), Message.user(_IN_WORDS)))


def _followed_by(request: Request, *messages: Message) -> Request:
    return request.replace(messages=(*request.messages, *messages))


class _Reply:
    """The reply to one request, and once it is read, what it came to. A `quiet` one yields no text."""

    def __init__(self, request: Request, quiet: bool = False) -> None:
        self._quiet = quiet
        self.watch = Watch(request)
        self.finish = Finish()
        self.verdict: Verdict = "broken"
        self.pending: list[ToolCall] = []
        """The calls that were not yielded."""
        self.quoted = ""

    async def read(self, send: Handler, request: Request) -> _Events:
        """Yields all but the finish and the text that is held back."""
        feed = self.watch.feed
        others: list[Event] = []
        try:
            async with aclosing(send(request)) as events:
                async for event in events:
                    if isinstance(event, str | Text):
                        if (
                            text := feed(event if isinstance(event, str) else event.text)
                        ) and not self._quiet:
                            yield text
                    elif isinstance(event, Finish):
                        self.finish = event
                    elif isinstance(event, ToolCall) and _needs_refill(event, request):
                        self.pending.append(event)
                    else:
                        others.append(event)
                        yield event
        except ReplyError as error:
            # Calls that are already out would be doubled by those of a second request.
            if error.reason != "malformed_tool_call" or ToolCall in map(type, others):
                raise
            self.quoted = str(error)
        else:
            self._judge(others)

    def _judge(self, others: list[Event]) -> None:
        verdict, written = self.watch.end()
        kinds = set(map(type, others))
        made = [(each.name, each.arguments) for each in others if isinstance(each, ToolCall)]
        self.pending += [call for call in written if (call.name, call.arguments) not in made]
        self.quoted = repr(self.watch.held[:500])
        if (made or self.pending) and (verdict != "answer" or self._quiet or not self.watch.whole.strip()):
            verdict = "calls"
        elif not self.watch.whole.strip():
            only_thought = Thinking in kinds and self.finish.reason == "length"  # the core says what to do
            verdict = "answer" if only_thought or Media in kinds else "broken"
        self.verdict = verdict


def _needs_refill(call: ToolCall, request: Request) -> bool:
    return _copies_schema(call, request) or (_lacks_argument(call, request) and _failed_alike(call, request))


def _lacks_argument(call: ToolCall, request: Request) -> bool:
    return isinstance(call.arguments, dict) and any(
        name not in call.arguments
        for tool in request.tools
        if tool.name == call.name
        for name in tool.parameters.get("required", ())
    )


def _failed_alike(call: ToolCall, request: Request) -> bool:
    """Whether the last turn only called the same tool, without a required argument, and failed."""
    results = request.messages[-1].tool_results
    if len(request.messages) < 3 or [each.is_error for each in results] != [True]:
        return False
    calls = request.messages[-2].tool_calls
    return any(each.name == call.name and _lacks_argument(each, request) for each in calls)


def _copies_schema(call: ToolCall, request: Request) -> bool:
    """Whether an argument is a schema and no value, as in {"city": {"type": "string"}} from a small model."""
    for name, value in call.arguments.items() if isinstance(call.arguments, dict) else ():
        if isinstance(value, dict) and value.get("type") in _NOT_OBJECTS:
            for tool in request.tools:
                if tool.name == call.name and not tool.parameters.get("additionalProperties"):
                    wanted = tool.parameters.get("properties", {name: True}).get(name, value)
                    return isinstance(wanted, dict) and wanted.get("type") in _NOT_OBJECTS
    return False
