"""A response, whole or as a stream, as events."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import modelhook
from modelhook import Event, Finish, Opaque, ProviderData, Request, Text, Thinking, ToolCall

from .. import _errors
from .._config import Json
from .._content import read_arguments, read_citation
from .._engines import refuse_builtins
from .._server import Server
from .._usage import is_free, read_usage
from .steps import awaits_client, billed_as, parts_of

_ENDINGS = {"response.completed", "response.incomplete", "response.failed", "response.done"}
_THOUGHTS = {f"response.{each}.delta" for each in ("reasoning_summary_text", "reasoning_text", "reasoning")}


class ResponsesDecoder:
    """Text and thinking pass as they come. All else is read from an item once it is done."""

    def __init__(self, server: Server, request: Request[Any], stored: bool) -> None:
        self.started = False
        self._server, self._request, self._stored = server, request, stored
        self._issuer = server.issuer
        self._stamp = ProviderData(self._issuer, {})
        self._said: list[str] = []  # the deltas of the open message
        self._aside = False  # that message is no part of the answer
        self._offset = 0  # where it starts in the reply's text
        self._thought: tuple[Any, Any] | None = None  # the piece of open reasoning that came last
        self._done: Counter[str] = Counter()
        self._last_index = -1
        self._billed: set[tuple[str, str]] = set()
        self._refusal = ""
        self._waiting: str | None = None
        self._calls = 0
        self._bad_call: Json | None = None
        self._error: Any = None
        self._response: Json | None = None

    def feed(self, event: Json) -> Iterator[Event]:
        self.started = True
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self._said.append(text := event["delta"])
            yield Thinking(text, provider_data=self._stamp) if self._aside else text
        elif kind in _THOUGHTS:
            piece = kind, event.get("summary_index", event.get("content_index"))
            gap = "" if self._thought in (None, piece) else "\n\n"
            self._thought = piece
            yield Thinking(gap + event["delta"], provider_data=self._stamp)
        elif kind == "response.output_item.added":
            self._aside = self._is_aside(event["item"])
        elif kind == "response.output_item.done":
            yield from self._item(event["item"], event.get("output_index"))
        elif kind == "response.created":
            self._check_tools(event.get("response") or {})
        elif kind == "error":
            self._error = event.get("error") or event
        elif kind in _ENDINGS or kind is None:
            self._response = response = event.get("response", event)
            self._error = response.get("error") or self._error
            self._check_tools(response)
            seen = self._done.copy()  # by kind and not by id, since some proxies change the ids
            for item in response.get("output") or ():
                seen[item["type"]] -= 1
                if seen[item["type"]] < 0:
                    yield from self._item(item, None)

    def _check_tools(self, response: Json) -> None:
        """Ollama takes a built-in tool for a function without a name, and shows it so."""
        if self._request.server_tools:
            refuse_builtins(each for each in response.get("tools") or () if each.get("name") == "")

    def _is_aside(self, item: Json) -> bool:
        """Commentary on the way to an answer would spoil that answer's JSON."""
        return item.get("phase") == "commentary" and self._request.output_schema is not None

    def _item(self, item: Json, index: int | None) -> Iterator[Event]:
        self._done[kind := item["type"]] += 1
        late = index is not None and index < self._last_index
        self._last_index = max(self._last_index, index or 0)
        if kind == "message":
            yield from self._message(item)
        elif kind == "reasoning":
            yield from self._reasoning(item, {"at": index} if late else {})
        elif kind in ("function_call", "custom_tool_call"):
            yield from self._call(item)
        else:
            if billed := billed_as(item):
                self._billed.add(billed)
            self._waiting = kind if awaits_client(item) else self._waiting
            yield from parts_of(item, self._issuer, self._stored)

    def _message(self, item: Json) -> Iterator[Event]:
        said, self._said = "".join(self._said), []
        blocks = item.get("content") or ()
        self._refusal += "".join(each.get("refusal") or "" for each in blocks)
        text = "".join(each.get("text") or "" for each in blocks)
        rest = text[len(said) :] if text.startswith(said) else ""
        back = {key: item[key] for key in ("id", "phase") if item.get(key)}
        if self._is_aside(item):
            whole = {**item, "status": "completed"}
            yield Thinking(rest, provider_data=self._stamp)
            yield Thinking("", provider_data=ProviderData(self._issuer, {"item": whole}))
            return
        if rest:
            yield rest
        if back and (said or rest):
            yield Text("", provider_data=ProviderData(self._issuer, {"item": back}))
        start = self._offset
        for block in blocks:
            length = len(block.get("text") or "")
            for note in block.get("annotations") or ():
                if citation := read_citation(note, start, length if said + rest == text else 0):
                    yield citation
            start += length
        self._offset += len(said) + len(rest)

    def _reasoning(self, item: Json, place: Json) -> Iterator[Event]:
        streamed, self._thought = self._thought is not None, None
        pieces = [each.get("text") for key in ("summary", "content") for each in item.get(key) or ()]
        if not streamed and (text := "\n\n".join(filter(None, pieces))):
            yield Thinking(text, provider_data=self._stamp)
        back = {key: item[key] for key in ("type", "id", "content", "encrypted_content") if item.get(key)}
        back["summary"] = item.get("summary") or []
        stands_alone = self._stored or "encrypted_content" in back or "content" in back
        data = ProviderData(self._issuer, {"item": back, **place} if stands_alone else {"lost": True})
        closes = (streamed or any(pieces)) and not place and not self._said
        yield Thinking("", provider_data=data) if closes else Opaque(provider_data=data)

    def _call(self, item: Json) -> Iterator[Event]:
        try:
            arguments = self._arguments(item, cut=item.get("status") == "incomplete")
        except modelhook.ReplyError:  # raised at the end, after the usage
            self._bad_call = item
            return
        back = {key: item[key] for key in ("type", "id", "namespace", "caller") if item.get(key)}
        data = ProviderData(self._issuer, {"item": back})
        self._calls += 1
        yield ToolCall(item["name"], arguments, item.get("call_id") or "", provider_data=data)

    def _arguments(self, call: Json, cut: bool) -> Json:
        if call["type"] == "custom_tool_call":
            return {"input": call.get("input", "")}
        return read_arguments(call["name"], call.get("arguments"), cut=cut)

    def finish(self, headers: Mapping[str, str]) -> Iterator[Event]:
        host, response = self._server.address.host, self._response or {}
        status = response.get("status") or ("completed" if "output" in response else None)
        reason = (response.get("incomplete_details") or {}).get("reason") or status
        cut = reason in ("max_output_tokens", "max_tokens", "length", "incomplete")
        if usage := response.get("usage"):
            steps = dict(Counter(name for name, _ in self._billed))
            if searches := ((response.get("tool_usage") or {}).get("web_search") or {}).get("num_requests"):
                steps["web_searches"] = searches
            free = is_free(self._server, headers, response)
            yield (spent := read_usage(self._server, usage, response.get("service_tier"), steps, free))
            limit = self._request.config.max_output_tokens
            if limit and spent.output_tokens == limit and not self._server.is_hosted:
                cut = True  # llama.cpp and Ollama call that completed
        if self._error:
            raise _errors.in_reply(self._error, host)
        if self._refusal or reason == "content_filter":
            raise _errors.refused(host, self._refusal, reason)
        if status in ("queued", "in_progress") and not self._request.stream:
            raise modelhook.UnsupportedError("A call waits for its reply. Take background out of extra_body.")
        if not cut and reason not in ("completed", "complete"):
            message = f"The reply from {host} ended early ({reason or 'no final event'})."
            raise modelhook.IncompleteReplyError(message, reason=reason)
        if self._bad_call:
            self._arguments(self._bad_call, cut=cut or self._bad_call.get("status") == "incomplete")
        if self._waiting and not self._offset and not self._calls:
            raise modelhook.UnsupportedError(
                f"{host} answered only with {self._waiting}, which modelhook cannot run. Use a function tool."
            )
        id, model = response.get("id"), response.get("model")
        yield Finish("length" if cut else "stop", reason, response_id=id, response_model=model)
