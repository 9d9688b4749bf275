"""One turn of an llm model, as events."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

import llm
from llm.parts import StreamEvent, ToolCallPart

from modelhook import (
    Adjustment,
    BlockedError,
    Event,
    Finish,
    MalformedReplyError,
    ProviderData,
    Request,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    Usage,
    parse_json,
)
from modelhook.adapters import events_of

from ._config import GenerationConfig
from ._errors import typed_errors
from ._prompt import is_foreign, issuer_of, response_for

_FOREIGN = Adjustment("foreign_history", "Left out the thinking and built-in tool steps of another model.")
# llm has no common words for these, and passes on each service's own.
_REASONS = ("finish_reason", "finishReason", "stop_reason", "done_reason", "reason")
_AROUND_REASONS = ("choices", "candidates", "incomplete_details")
_LENGTH = ("length", "max_tokens", "max_output_tokens", "model_length")
_BLOCKED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content")


async def take_turn(model: Any, request: Request[GenerationConfig]) -> AsyncGenerator[Event, None]:
    if any(is_foreign(part, model) for message in request.messages for part in message.parts):
        yield _FOREIGN
    reader = _Reader(issuer_of(model))
    with typed_errors(model, request.model.id):
        response = response_for(model, request)
        is_async = isinstance(response, llm.AsyncResponse)
        pieces: Any = events_of(
            lambda _: response.astream_events() if is_async else response.stream_events(), request
        )
        async with aclosing(pieces):
            async for piece in pieces:
                for event in reader.read(piece):
                    yield event
        messages = await response.messages() if is_async else response.messages()
    for event in (*reader.close(), *_usage(response)):
        yield event
    finish = _finish(response, request)
    written = [part for each in messages for part in each.parts if isinstance(part, ToolCallPart)]
    for call in reader.tool_calls(response.tool_calls_or_raise(), written):
        yield call
    yield finish


class _Reader:
    """Passes text on at once, and ends each of llm's parts with the data that must go back with it."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer
        self._open: list[StreamEvent] = []

    def read(self, piece: StreamEvent) -> Iterator[Event]:
        if self._open and self._open[0].part_index != piece.part_index:
            yield from self.close()
        self._open.append(piece)
        if piece.chunk and piece.type == "text":
            yield piece.chunk
        elif piece.chunk and piece.type == "reasoning":
            yield Thinking(piece.chunk, provider_data=self._stamp())

    def close(self) -> Iterator[Event]:
        pieces, self._open = self._open, []
        if not pieces:
            return
        first = pieces[0]
        metadata = {key: value for each in pieces for key, value in (each.provider_metadata or {}).items()}
        stamp = self._stamp(metadata=metadata, redacted=any(each.redacted for each in pieces))
        body = "".join(each.chunk for each in pieces if each.type != "tool_call_name")
        if first.type in ("text", "reasoning"):
            if stamp.data:
                yield (Text if first.type == "text" else Thinking)("", provider_data=stamp)
        elif first.type == "tool_result":
            yield ServerToolResult(first.tool_name or "", body, first.tool_call_id or "", provider_data=stamp)
        elif first.server_executed:
            name = "".join(each.chunk for each in pieces if each.type == "tool_call_name")
            yield ServerToolCall(name, _parsed(name, body), first.tool_call_id or "", provider_data=stamp)

    def tool_calls(self, added: list[Any], written: list[ToolCallPart]) -> list[ToolCall]:
        """The calls that the plugin added to the response, which are those that llm itself would run."""
        written = [each for each in written if not each.server_executed]
        metadata = {each.tool_call_id: each.provider_metadata for each in written}
        calls = []
        for call in added or written:
            arguments = call.arguments or {}
            if isinstance(arguments, dict) and list(arguments) == ["_raw"]:  # llm's mark for broken JSON
                arguments = _parsed(call.name, arguments["_raw"])
            stamp = self._stamp(metadata=metadata.get(call.tool_call_id))
            calls.append(
                ToolCall(
                    call.name, arguments, call.tool_call_id or "", provider_data=stamp if stamp.data else None
                )
            )
        return calls

    def _stamp(self, **data: Any) -> ProviderData:
        return ProviderData(self._issuer, {name: value for name, value in data.items() if value})


def _parsed(name: str, arguments: str) -> Any:
    try:
        return parse_json(arguments or "{}")
    except ValueError:
        raise MalformedReplyError(
            f"The arguments of a call to {name} are no JSON: {arguments!r:.500}"
        ) from None


def _usage(response: Any) -> Iterator[Usage]:
    if response.input_tokens is None and response.output_tokens is None:
        return
    details = response.token_details or {}
    counts = {
        name: count
        for group in (details, *details.values())
        if isinstance(group, dict)
        for name, count in group.items()
        if isinstance(count, int)
    }
    # Anthropic counts its cache apart from the input, and the others as a share of it.
    read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
    output = response.output_tokens or 0
    yield Usage(
        (response.input_tokens or 0) + read + written,
        output,
        min(output, counts.get("reasoning_tokens") or counts.get("thoughtsTokenCount", 0)),
        read or counts.get("cached_tokens") or counts.get("cachedContentTokenCount", 0),
        written,
    )


def _finish(response: Any, request: Request[GenerationConfig]) -> Finish:
    raw = _reason(response.response_json)
    word = (raw or "").lower()
    if word in _BLOCKED:
        raise BlockedError(f"The reply of {request.model.id} was blocked ({raw}).", reason=raw)
    limit = request.config.max_output_tokens
    at_limit = raw is None and limit is not None and (response.output_tokens or 0) >= limit
    return Finish(
        "length" if word in _LENGTH or at_limit else "stop", raw, response_model=response.resolved_model
    )


def _reason(answer: Any) -> str | None:
    if isinstance(answer, list):
        return _reason(answer[0]) if answer else None
    if not isinstance(answer, dict):
        return None
    found = [*(answer.get(key) for key in _REASONS), *(_reason(answer.get(key)) for key in _AROUND_REASONS)]
    return next((each for each in found if isinstance(each, str)), None)
