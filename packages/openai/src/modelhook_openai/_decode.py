"""A chat completion, whole or in chunks, as events."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import modelhook
from modelhook import Citation, Event, Finish, Opaque, ProviderData, Thinking, ToolCall, Usage, http
from modelhook.adapters import ThinkingSplitter

from ._config import Server
from ._output import Unwrapper, needs_wrapping

Json = dict[str, Any]

_THINKING = ("reasoning_content", "reasoning")
_NOT_OPAQUE = {"role", "content", "refusal", "tool_calls", "annotations", "index", "channel", *_THINKING}
_STOPS = {"stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence"}
_LENGTHS = {"length", "max_tokens", "model_length"}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opaque: Json = field(default_factory=dict)


class Decoder:
    def __init__(self, server: Server, output_schema: Json | None) -> None:
        self._server = server
        self._unwrapper = Unwrapper() if needs_wrapping(output_schema) else None
        self._splitter = ThinkingSplitter()
        self._calls: list[_Call] = []
        self._open_calls: dict[int | None, _Call] = {}
        self._opaque: Json = {}
        self._thinking_field: str | None = None
        self._refusal = ""
        self._reason: str | None = None
        self._usage: Json | None = None

    def feed(self, chunk: Json) -> Iterator[Event]:
        if error := chunk.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            raise http.status_error(code if isinstance(code, int) else 500, chunk, self._server.host)
        self._usage = chunk.get("usage") or self._usage  # some servers send a running total
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                raise modelhook.UnsupportedError("A call has one reply. Take n out of extra_body.")
            self._reason = choice.get("finish_reason") or self._reason
            delta = choice.get("delta") or choice.get("message") or {}
            if len(delta) > 1 or "content" not in delta:
                yield from self._beside_text(delta, whole="delta" not in choice)
            if text := delta.get("content"):
                if not isinstance(text, str):
                    raise TypeError("content is not a string")
                yield from self._unwrapped([text] if self._splitter.answering else self._splitter.feed(text))

    def _unwrapped(self, pieces: Sequence[str | Thinking]) -> Sequence[str | Thinking]:
        if self._unwrapper is None:
            return pieces
        return [self._unwrapper.feed(each) if isinstance(each, str) else each for each in pieces]

    def finish(self) -> Iterator[Event]:
        host, reason = self._server.host, (self._reason or "").lower()
        yield from self._unwrapped(self._splitter.flush())
        if self._unwrapper:
            yield self._unwrapper.flush()
        if self._usage:
            yield _usage(self._usage)
        if self._refusal or reason == "content_filter":
            why = self._refusal or "its content filter stopped the reply."
            raise modelhook.BlockedError(
                f"{host} refused: {why}", reason="refusal" if self._refusal else reason
            )
        if reason not in _STOPS | _LENGTHS:
            raise modelhook.IncompleteReplyError(
                f"The reply from {host} ended early ({reason or 'no finish reason'}).", reason=self._reason
            )
        yield from [self._finished(call, cut=reason in _LENGTHS) for call in self._calls]
        if self._opaque or self._thinking_field:
            data = {"fields": self._opaque, "thinking_field": self._thinking_field}
            yield Opaque(provider_data=ProviderData(self._server.issuer, data))
        yield Finish("length" if reason in _LENGTHS else "stop", self._reason)

    def _beside_text(self, delta: Json, whole: bool) -> Iterator[Event]:
        if name := next((each for each in _THINKING if delta.get(each)), None):
            self._thinking_field = name
            yield Thinking(delta[name], provider_data=ProviderData(self._server.issuer, {}))
        self._refusal += delta.get("refusal") or ""
        for fragment in delta.get("tool_calls") or ():
            self._add_fragment(fragment, whole)
        for annotation in delta.get("annotations") or ():
            if source := annotation.get("url_citation"):
                yield Citation("web", source.get("title"), source.get("url"))
        _keep(self._opaque, delta, _NOT_OPAQUE)

    def _add_fragment(self, fragment: Json, whole: bool) -> None:
        function = fragment.get("function") or {}
        index, id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        call = self._open_calls.get(index)
        # Some servers leave the index out, or give every call the same one.
        if call is None or whole or (name and (id != call.id if id else index is None)):
            call = self._open_calls[index] = _Call()
            self._calls.append(call)
        call.id, call.name = call.id or id or "", call.name or name or ""
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        _keep(call.opaque, fragment, {"index", "id", "type", "function"})
        _keep(call.opaque, {"function": _keep({}, function, {"name", "arguments"})})

    def _finished(self, call: _Call, cut: bool) -> ToolCall:
        text = "".join(call.arguments).strip()
        try:
            arguments = json.loads(text if cut else text or "{}")
        except (ValueError, RecursionError):
            if cut:
                message = f"The call to {call.name} was cut off by the length limit. Raise max_output_tokens."
                raise modelhook.ReplyError(message, reason="length") from None
            raise modelhook.MalformedReplyError(f"The arguments of {call.name} are not valid JSON.") from None
        data = ProviderData(self._server.issuer, call.opaque) if call.opaque else None
        return ToolCall(call.name, arguments, call.id, provider_data=data)


def _keep(kept: Json, fields: Json, known: set[str] | tuple[()] = ()) -> Json:
    """Adds the fields that we do not know to those of earlier chunks, to send back as they came."""
    for key, value in fields.items():
        if key in known or value in (None, "", [], {}):
            continue
        if isinstance(value, list) and isinstance(kept.setdefault(key, []), list):
            for item in value:
                _add_item(kept[key], item)
        elif isinstance(value, dict) and isinstance(kept.get(key), dict):
            _keep(kept[key], value)
        else:
            kept[key] = value
    return kept


def _add_item(items: list[Any], item: Any) -> None:
    """OpenRouter streams one signed block of reasoning_details as many items."""
    last = items[-1] if items else None
    if isinstance(item, dict) and isinstance(last, dict) and not last.get("signature"):
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(item.get("type", ""))
        if key and all(item.get(each) == last.get(each) for each in ("type", "index")):
            _keep(last, {**item, key: (last.get(key) or "") + (item.get(key) or "")})
            return
    items.append(item)


def _usage(usage: Json) -> Usage:
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    return Usage(
        prompt,
        max(completion, (usage.get("total_tokens") or 0) - prompt),  # some count thinking in the total only
        (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
        (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
    )
