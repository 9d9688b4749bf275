"""A chat completion, whole or in chunks, as events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import modelhook
from modelhook import Citation, Event, Finish, Opaque, ProviderData, Request, Thinking, ToolCall, Usage
from modelhook.adapters import ThinkingSplitter

from .. import _errors
from .._config import Json
from .._content import image_at, read_arguments, read_citation, speech_in, step_arguments
from .._server import Server
from .._usage import is_free, read_usage
from . import untagged
from .extras import READ, THINKING, keep

_STOPS = {"stop", "tool_calls", "tool_call", "tool_use", "function_call", "stop_sequence"}
_STOPS |= {"eos", "eos_token", "end", "end_turn", "complete", "completed"}
_LENGTHS = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_BLOCKS = {"content_filter", "content_filtered", "sensitive", "safety", "refusal", "guardrail_intervened"}
_PLAIN = {"role", "content"}
_STEP_NAMES = {"search": "web_search", "browser_search": "web_search", "python": "code_execution"}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)


class ChatDecoder:
    def __init__(self, server: Server, request: Request[Any]) -> None:
        self.started = False
        self._server, self._request = server, request
        self._limit = request.config.max_output_tokens
        self._stamp = ProviderData(server.issuer, {})
        self._splitter = ThinkingSplitter(untagged.is_expected(server, request))
        self._said: list[str] = []  # the content, which annotations index
        self._tagged = False
        self._calls: list[_Call] = []
        self._open_calls: dict[int | None, _Call] = {}
        self._extras: Json = {}
        self._annotations: list[Json] = []
        self._sources: list[Citation] = []
        self._thinking_field: str | None = None
        self._refusal = ""
        self._reason: str | None = None
        self._ended = False  # for a server that gives no reason
        self._about: Json = {}
        self._usage: Json | None = None

    def feed(self, chunk: Json) -> Iterator[Event]:
        if not self._about.get("id"):  # Azure's first chunk has none
            self._about = chunk
        choices = chunk.get("choices")
        if usage := chunk.get("usage") or ("x_groq" in chunk and (chunk["x_groq"] or {}).get("usage")):
            self._usage = usage  # some servers send a running total
        self._ended = bool(usage) and not choices and self.started
        if error := chunk.get("error") or (choices and choices[0].get("error")):
            yield from self._spent({})
            raise _errors.in_reply(error, self._server.address.host)
        for choice in choices or ():
            if choice.get("index"):
                raise modelhook.UnsupportedError("A call has one reply. Take n out of extra_body.")
            self._reason = choice.get("finish_reason") or self._reason
            delta, whole = choice.get("delta"), False
            # Perplexity sends both: the text so far beside a delta, and an empty delta beside a whole reply.
            if not self.started and "message" in choice and not (delta and delta.get("content")):
                delta, whole = choice["message"], True
                plain = delta and not any(map(delta.get, THINKING)) and delta.get("content")
                self._splitter.unopened = untagged.is_found(plain, self._server, self._request)
                self._ended = bool(usage) or choice.get("finish_reason") == ""
            self.started = True
            if not delta:
                continue
            if not delta.keys() <= _PLAIN:
                yield from self._mixed(delta, whole)
            elif type(text := delta.get("content")) is str and text and self._splitter.answering:
                self._said.append(text)
                yield text
            else:
                yield from self._content(text or [])
        if "citations" in chunk or "search_results" in chunk:
            self._sources = _sources(chunk) or self._sources

    def _content(self, content: str | list[Json]) -> Iterator[Event]:
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] in ("text", "output_text"):
                self._said.append(text := block["text"] or "")
                for piece in [text] if self._splitter.answering else self._splitter.feed(text):
                    self._tagged = self._tagged or isinstance(piece, Thinking)
                    yield piece
            elif block["type"] in ("thinking", "reasoning"):
                if block["type"] == "thinking":
                    self._thinking_field = "content"
                yield Thinking(_words(block), provider_data=self._stamp)
            elif block["type"] == "image_url":
                yield image_at(url if isinstance(url := block["image_url"], str) else url["url"])
            elif block["type"] == "refusal":
                self._refusal += block["refusal"]

    def _mixed(self, delta: Json, whole: bool) -> Iterator[Event]:
        if name := next((each for each in THINKING if delta.get(each)), None):
            self._thinking_field = name
            yield Thinking(_words(delta[name]), provider_data=self._stamp)
        elif self._thinking_field in (None, "reasoning_details"):
            for block in delta.get("reasoning_details") or ():
                if text := block.get("text") or block.get("summary"):
                    self._thinking_field = "reasoning_details"
                    yield Thinking(text, provider_data=self._stamp)
        self._refusal += delta.get("refusal") or ""
        for fragment in delta.get("tool_calls") or ():
            self._add_fragment(fragment, whole)
        if (older := delta.get("function_call")) and any(older.values()) and not delta.get("tool_calls"):
            self._add_fragment({"function": older}, whole)
        for step in delta.get("executed_tools") or ():
            if step.get("output") is not None or step.get("search_results"):  # a stream shows it twice
                yield from self._step(step)
        self._annotations += delta.get("annotations") or ()
        keep(self._extras, delta, READ)
        yield from self._content(delta.get("content") or [])
        for image in delta.get("images") or ():
            yield image_at(image["image_url"]["url"])
        if audio := delta.get("audio"):
            yield from self._content(audio.get("transcript") or "")
            if audio.get("data"):
                yield speech_in(audio["data"], whole)

    def _step(self, step: Json) -> Iterator[Event]:
        """A built-in tool that Groq ran."""
        kind: str = step["type"]
        name, id = _STEP_NAMES.get(kind, kind), f"server_{step.get('index', 0) + 1}"
        arguments = step_arguments(step.get("arguments"))
        if name == "web_search" and "query" in arguments:
            arguments = {"queries": [arguments["query"]]}
        yield modelhook.ServerToolCall(name, arguments, id, provider_data=self._stamp)
        yield modelhook.ServerToolResult(name, {"output": step.get("output")}, id, provider_data=self._stamp)
        self._sources += _sources({"search_results": (step.get("search_results") or {}).get("results")})

    def _add_fragment(self, fragment: Json, whole: bool) -> None:
        function = fragment.get("function") or {}
        index, id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else modelhook.dump_json(arguments)
        call = self._open_calls.get(index)
        # Some servers leave the index out, or give every call the same one.
        is_new = whole or (
            call and name and (name != (call.name or name) or (id != call.id if id else index is None))
        )
        if call and not is_new and arguments.startswith("{") and (earlier := _if_complete(call.arguments)):
            if earlier in ("{}", arguments.strip()):  # a placeholder, or the same call said again
                call.arguments.clear()
            else:
                is_new = name
        if call is None or is_new:
            call = self._open_calls[index] = _Call()
            self._calls.append(call)
        call.id, call.name = call.id or id or "", call.name or name or ""
        call.arguments.append(arguments)
        keep(call.extras, fragment, {"index", "id", "type", "function"})
        keep(call.extras, {"function": keep({}, function, {"name", "arguments"})})

    def _spent(self, headers: Mapping[str, str]) -> list[Usage]:
        if not self._usage:
            return []
        free = is_free(self._server, headers, self._about)
        return [read_usage(self._server, self._usage, self._about.get("service_tier"), {}, free)]

    def finish(self, headers: Mapping[str, str]) -> Iterator[Event]:
        host, reason = self._server.address.host, (self._reason or "").lower()
        splitter, said = self._splitter, "".join(self._said)
        yield from splitter.flush(reasoning=splitter.holding and reason in _LENGTHS)
        yield from (spent := self._spent(headers))
        if not (splitter.unopened or self._thinking_field) and untagged.is_found(
            said, self._server, self._request
        ):
            raise modelhook.MalformedReplyError(
                f"{self._request.model.id} reasoned in its answer, and that text was passed on. "
                "Send the request again: its reasoning is now kept apart."
            )
        if not reason and self._ended:
            reason = "length" if self._limit and spent and spent[0].output_tokens >= self._limit else "stop"
        if self._refusal or reason in _BLOCKS:
            raise _errors.refused(host, self._refusal, reason)
        if self._about and not self.started and "choices" not in self._about:
            raise modelhook.MalformedReplyError(
                f"The reply from {host} is no chat completion. Check the URL."
            )
        if reason not in _STOPS and reason not in _LENGTHS:
            raise modelhook.IncompleteReplyError(
                f"The reply from {host} ended early ({reason or 'no finish reason'}).", reason=self._reason
            )
        cited = [read_citation(each, 0, 0 if self._tagged else len(said)) for each in self._annotations]
        yield from [each for each in cited if each] or self._sources
        yield from [self._finished(call, cut=reason in _LENGTHS) for call in self._calls]
        if self._extras or self._thinking_field:
            data = {"fields": self._extras, "thinking_field": self._thinking_field}
            yield Opaque(provider_data=ProviderData(self._server.issuer, data))
        yield Finish(
            "length" if reason in _LENGTHS else "stop",
            self._reason,
            response_id=self._about.get("id") or None,
            response_model=self._about.get("model") or None,
        )

    def _finished(self, call: _Call, cut: bool) -> ToolCall:
        arguments = read_arguments(call.name, "".join(call.arguments), cut=cut)
        data = ProviderData(self._server.issuer, call.extras) if call.extras else None
        return ToolCall(call.name, arguments, call.id, provider_data=data)


def _if_complete(pieces: list[str]) -> str | None:
    """The arguments so far, if they are a whole object."""
    if not pieces or not pieces[-1].rstrip().endswith("}"):
        return None
    try:
        modelhook.parse_json(text := "".join(pieces).strip())
    except ValueError:
        return None
    return text


def _words(value: Any) -> str:
    """The text in a string, a block or a list of blocks."""
    if isinstance(value, dict):
        value = next(filter(None, map(value.get, ("text", "thinking", "summary", "content"))), "")
    if isinstance(value, list | dict):
        return "".join(map(_words, value if isinstance(value, list) else [value]))
    return value or ""


def _sources(chunk: Json) -> list[Citation]:
    """The sources beside a reply, in the order in which its text numbers them."""
    found = {each.get("url"): each for each in chunk.get("search_results") or ()}
    urls = [each if isinstance(each, str) else each.get("url") for each in chunk.get("citations") or found]
    pages = [(url, found.get(url, {})) for url in urls if url]
    return [
        Citation("web", page.get("title"), url, excerpt=page.get("snippet") or page.get("content") or None)
        for url, page in pages
    ]
