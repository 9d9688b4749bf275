"""Middleware that keeps a long conversation inside a limit."""

import hashlib
import sys
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from .._base.arguments import check_count
from .._base.errors import (
    ConfigError,
    ContextLengthError,
    InputError,
    ModelhookError,
    ProviderError,
    ReplyError,
    UnsupportedError,
)
from .._content.events import Adjustment, Event, Usage
from .._content.messages import Message
from .._content.parts import Media, Opaque, ProviderData, Text, Thinking, ToolCall, ToolResult
from .._content.tokens import estimate_tokens, shortened, text_tokens
from .._models.model import Handler, Model, Request
from .._models.turn import Turn
from .attempt import request_tokens
from .compaction import Plan
from .middleware import Fallback, for_model
from .scope import current_scope

_ISSUER = "modelhook/compact"
_LEAST_ROOM = 40
_MOST_REMEMBERED = 256
_MOST_RESULT_TOKENS = 200
_ASK = (
    "<text>\n{text}\n</text>\n\nWhich lasting facts does the text state? Give the names, numbers, places, "
    "preferences, decisions and results, one short line for each, in at most {words} words. "
    "Leave out small talk."
)


@dataclass
class _Writer:
    """Asks for summaries through the middleware inside `Compact`, such as a cache and a retry."""

    request: Request
    model: str | Model | None
    call_next: Handler
    told: list[Event] = field(default_factory=list)
    """The usage and adjustments that the middleware outside has yet to hear of."""

    async def summary(self, text: str, plan: Plan) -> str:
        """A small model may ramble without a limit, but one that thinks first may need more than that."""
        prompt = Message.user(_ASK.format(text=text, words=min(plan.notes_room // 4, 500)))
        try:
            turn = await self._ask(prompt, min(plan.room // 3, 8192))
            if not _ran_out_thinking(turn):
                return turn.message.text.strip()
        except (ReplyError, UnsupportedError) as error:
            if isinstance(error, ReplyError) and error.reason != "length":
                raise
        return (await self._ask(prompt, None)).message.text.strip()

    async def _ask(self, prompt: Message, limit: int | None) -> Turn:
        asking = self.request if self.model is None else for_model(self.request, self.model, {})
        config = asking.config.model_copy(update={"max_output_tokens": limit, "stop_sequences": None})
        asked = Request(asking.model, (prompt,), config, asking.registry, deadline=asking.deadline)
        arrived: list[Event] = []
        async with aclosing(self.call_next(asked)) as events:
            async for event in events:
                arrived.append(event)
                if isinstance(event, Adjustment | Usage):
                    self.told.append(event)
        return Turn(arrived)


def _falling_back(handler: Handler) -> Handler:
    """The call's fallbacks replace its own model from outside, but cannot replace the summaries' model."""
    scope = current_scope()
    for layer in reversed([*scope.shared, *scope.middleware] if scope else []):
        if isinstance(layer, Fallback):
            handler = partial(layer, call_next=handler)
    return handler


def _ran_out_thinking(turn: Turn) -> bool:
    thought = any(each.thinking_tokens for each in turn.spent) or Thinking in map(type, turn.message.parts)
    return thought and turn.finish.reason == "length"


class Compact:
    """Keeps each request within `max_tokens`, or within the model's context window.

    It first clears old tool results, and then has earlier turns summarised: by `model` if one is given, or
    else by the call's own. The conversation itself stays whole, and `reply.adjustments` says what was done.
    A summary is made once. It is remembered here, and saved in the conversation with the next model turn.
    Wherever it is listed, it runs inside your other middleware, so it summarises what a redactor has left.
    """

    def __init__(self, max_tokens: int | None = None, *, model: str | Model | None = None) -> None:
        if max_tokens is not None:
            check_count("max_tokens", max_tokens, 1)
        self._max_tokens = max_tokens
        self._model = model
        self._remembered: dict[str, str] = {}

    async def __call__(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        system = [each for each in request.messages if each.role == "system"]
        messages, saved = _without_notes([each for each in request.messages if each.role != "system"])
        limit = self._max_tokens or await _window_for(request)
        free = limit - request_tokens(request.replace(messages=system))
        room = _rounded_down(free)
        refusal: ModelhookError = ContextLengthError(
            f"The newest message does not fit in {limit} tokens beside the system message and the tools. "
            "Shorten it, or raise the limit of Compact."
        )
        writer = _Writer(request, self._model, call_next if self._model is None else _falling_back(call_next))
        while room >= _LEAST_ROOM:
            plan = Plan(messages, room)
            delivering = False
            try:
                key, notes = await self._notes(plan, saved, writer)
                while writer.told:
                    yield writer.told.pop(0)
                kept = plan.apply(notes)
                if estimate_tokens(kept) > free:
                    break
                if kept != messages:
                    yield _adjustment(plan)
                sent = [*system, *kept] if kept != messages or saved else request.messages
                async for event in call_next(request.replace(messages=tuple(sent))):
                    delivering = delivering or not isinstance(event, Adjustment | Usage)
                    yield event
            except ModelhookError as error:
                # The model counts more tokens than we guessed, or the fallback behind it has less room.
                if delivering or not any(
                    isinstance(each, ContextLengthError) for each in (error, error.__context__)
                ):
                    raise
                refusal, size = error, min(room, estimate_tokens(plan.apply("")))
                while room >= max(size, 1):  # by fixed steps, so that the next turn finds the same plan
                    free = room = room * 3 // 4
            else:
                if notes and key not in saved:
                    yield Opaque(provider_data=ProviderData(_ISSUER, {key: notes}))
                return
        raise refusal

    async def _notes(self, plan: Plan, saved: dict[str, str], writer: _Writer) -> tuple[str, str]:
        """The notes for the plan's last cut, and the key under which they are kept."""
        digest, key, notes = hashlib.sha256(), "", ""
        missing: list[tuple[str, list[str]]] = []
        for start, end in pairwise([0, *plan.cuts]):
            lines = list(_transcript(plan.messages[start:end]))
            digest.update(repr((plan.room, lines)).encode())
            missing.append((key := digest.hexdigest()[:32], lines))
            if known := saved.get(key) or self._remembered.get(key):
                notes, missing = known, []
        for each, lines in missing:
            for text in _in_pieces("\n".join(lines), plan.room * 2 // 3):
                notes = f"{notes}\n{await writer.summary(text, plan)}".strip()
                # Each rewriting loses facts, so the oldest half stays.
                if text_tokens(notes) > plan.notes_room:
                    oldest = shortened(notes, plan.notes_room // 2).rpartition("\n")[0]
                    newer = await writer.summary(notes[len(oldest) :], plan)
                    notes = shortened(f"{oldest}\n{newer}".strip(), plan.notes_room)
            self._remembered = dict(list(self._remembered.items())[1 - _MOST_REMEMBERED :]) | {each: notes}
        return key, notes


def _rounded_down(tokens: int) -> int:
    """To three binary digits, so that the plan and its summaries outlast small changes in the tools."""
    step = 1 << max(tokens.bit_length() - 3, 0)
    return tokens - tokens % step


async def _window_for(request: Request) -> int:
    """The model's window, less room for its reply."""
    try:
        window = (await request.model.resolve_capabilities(request.registry)).context_window
    except ProviderError:  # its server is down, which the request will find too
        return sys.maxsize
    if window is None:
        if (scope := current_scope()) and scope.call.model is not request.model:
            return sys.maxsize  # a fallback must not fail for this, and it will say if a request is too long
        raise ConfigError(f"The context window of {request.model.id} is not known. Give Compact max_tokens=.")
    return window - min(request.config.max_output_tokens or 16_384, window // 4)


def _without_notes(messages: list[Message]) -> tuple[list[Message], dict[str, str]]:
    """Takes the saved summaries out of a conversation."""
    saved: dict[str, str] = {}
    for index, message in enumerate(messages):
        if found := [part for part in message.parts if part.data_for(_ISSUER)]:
            saved |= found[-1].data_for(_ISSUER) or {}
            messages[index] = replace(
                message, parts=tuple(part for part in message.parts if part not in found)
            )
    return messages, saved


def _transcript(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        for part in message.parts:
            match part:
                case Text(text=text) if text:
                    yield f"{'User' if message.role == 'user' else 'Assistant'}: {text}"
                case Media():
                    yield f"Attachment: {part.name or part.mime_type}"
                    if part.is_text:
                        with suppress(InputError):
                            yield part.read_text()
                case ToolCall():
                    yield f"Assistant called {part.name} with {part.arguments}"
                case ToolResult():
                    yield f"Result of {part.name}: {shortened(part.text, _MOST_RESULT_TOKENS)}"


def _in_pieces(text: str, tokens: int) -> list[str]:
    """Cuts between lines or words where it can, since no model or redactor knows half of a number."""
    size = len(text) // (text_tokens(text) // tokens + 1) + 1
    cuts = [
        text.rfind("\n", end - size // 8, end) + 1 or text.rfind(" ", end - size // 8, end) + 1 or end
        for end in range(size, len(text), size)
    ]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)]) if text]


def _adjustment(plan: Plan) -> Adjustment:
    done = (
        f"Summarised the first {plan.cuts[-1]} messages" if plan.cuts else "Cleared or shortened tool results"
    )
    return Adjustment("compacted", f"{done}, so that the request would fit.")
