"""One model turn on /api/chat."""

import re
from collections.abc import AsyncGenerator
from typing import Any

from modelhook import (
    ContextLengthError,
    Event,
    Finish,
    IncompleteReplyError,
    MalformedReplyError,
    Request,
    Thinking,
    ToolCall,
    UnsupportedError,
    Usage,
    parse_json,
)
from modelhook.adapters import ThinkingSplitter

from . import _server
from ._body import chat_body
from ._config import Config
from ._known import Known
from ._options import GenerationConfig
from ._thinking import Untagged, check_think
from ._window import CloudWindow, Window

_REPEATED = (
    " Ollama stops a model that keeps repeating one token. Try a higher temperature or repeat_penalty."
)
_COUNTS = ("prompt_eval_count", "eval_count", "prompt_eval_cached_count")


async def chat(
    config: Config, known: Known, request: Request[GenerationConfig]
) -> AsyncGenerator[Event, None]:
    """Sends the request again in a larger window for as long as it needs one and nothing was delivered."""
    if "completion" not in known.features:
        raise UnsupportedError(f"{request.model.id} is not a chat model.")
    body = chat_body(request, known)
    notes: list[Event] = [*check_think(body, known)]
    window = (CloudWindow if known.is_cloud else Window)(config, known, body)
    await window.recall()
    untagged = Untagged(config, known, body)
    if untagged.must_be_known:
        notes += await untagged.find_out()
    exact = "tools" in body  # only the numbers in a call need every digit
    while True:
        reader = _Reader(untagged.splitter())
        whole: list[Event] = []
        try:
            async with _server.request(config, "/api/chat", body) as response:
                window.remember()
                if not body["stream"]:  # Ollama sends one line, and a server that imitates it may send more
                    whole = [
                        event async for line in response.lines(exact=exact) for event in reader.read(line)
                    ]
                else:
                    async for line in response.lines(exact=exact):
                        if text := reader.plain_text(line):
                            yield text
                        else:
                            for event in reader.read(line):
                                yield event
        except ContextLengthError:
            if body["stream"] and reader.began:
                raise
            await window.grow("The prompt")
            continue
        usage, reason = reader.usage, reader.reason
        if usage is None:
            why = _REPEATED if reader.ends_in_a_loop() else ""
            raise IncompleteReplyError(f"The reply of {request.model.id} was cut off.{why}")
        yield usage
        if reason not in ("stop", "length"):
            raise IncompleteReplyError(f"{request.model.id} ended with {reason!r}.", reason=reason)
        untagged.check(reader.content, reader.splitter.unopened)
        undecided = reason == "length" and reader.splitter.holding
        if undecided:
            notes += await untagged.find_out()
        whole += reader.splitter.flush(reasoning=undecided and untagged.expected)
        if request.tools and not request.options.get("stop_sequences") and reader.lost_a_call():
            raise MalformedReplyError(
                f"Ollama dropped a tool call of {request.model.id} that it could not read.",
                reason="malformed_tool_call",
            )
        stopped_early = reason == "length" and usage.output_tokens != body["options"].get("num_predict")
        if stopped_early and await window.is_full(usage.total_tokens):
            try:
                await window.grow("The reply")
            except ContextLengthError:
                for event in whole:  # for the error to carry
                    yield event
                raise
            if not (body["stream"] and reader.began):
                continue
            window.remember()
            raise ContextLengthError(
                f"The reply of {request.model.id} filled its context window. Send the request again: "
                f"it will have {window.size} tokens."
            )
        finish = Finish("length" if reason == "length" else "stop", reason, response_model=reader.model)
        for event in (*notes, *window.notes(), *whole, finish):
            yield event
        return


def _arguments(function: dict[str, Any]) -> dict[str, Any]:
    given = function.get("arguments") or {}
    try:
        return {**(parse_json(given) if isinstance(given, str) else given)}
    except (TypeError, ValueError):
        raise MalformedReplyError(
            f"The arguments of a call to {function['name']} are no JSON object: {given!r:.500}",
            reason="malformed_tool_call",
        ) from None


class _Reader:
    """Turns the lines of a reply into events. It does no I/O."""

    def __init__(self, splitter: ThinkingSplitter) -> None:
        self.began = False
        self.usage: Usage | None = None
        self.reason = "stop"
        self.model: str | None = None
        self._said: list[str] = []
        self._called = self._thought = False
        self.splitter = splitter

    @property
    def content(self) -> str:
        """All that the model wrote, unless the server told its reasoning from its answer."""
        return "" if self._thought else "".join(self._said)

    def plain_text(self, line: dict[str, Any]) -> str | None:
        """The text of a line that holds nothing else, as nearly all do."""
        message = line.get("message") or {}
        if self.splitter.answering and len(message) == 2 and "role" in message and not line.get("done"):
            text: str | None = message.get("content")
            if text:
                self._said.append(text)
            return text
        return None

    def ends_in_a_loop(self) -> bool:
        return bool(re.search(r"(.{1,20})\1{20}\Z", "".join(self._said)[-420:], re.DOTALL))

    def lost_a_call(self) -> bool:
        """Whether the text breaks off where a call would start, with more tokens spent than it can hold."""
        if self._called or self.usage is None or self.reason != "stop":
            return False
        said = "".join(self._said)
        announces = re.search(r"(:|```\w+)\s*\Z", said[-40:])
        if not (announces or said.endswith("\n")):
            return False
        size = len(said.encode())
        words = len(re.sub(r"\W?\d|[^ -~]", "", said))  # each other byte may take a token of its own
        return self.usage.output_tokens > words / (4 if announces else 2) + size - words + 5

    def read(self, line: dict[str, Any]) -> list[Event]:
        if line.get("error"):
            raise _server.reported(line)
        splitter, message = self.splitter, line.get("message") or {}
        events: list[Event] = []
        if thought := message.get("thinking"):
            splitter.unopened = False
            self._thought = True
            self._said.append(thought)
            events.append(Thinking(thought))
        if text := message.get("content"):
            self._said.append(text)
            events += [text] if splitter.answering else splitter.feed(text)
        if message.get("tool_calls"):
            events += splitter.flush()
        for call in message.get("tool_calls") or ():
            self._called = True
            function = call["function"]
            events.append(ToolCall(function["name"], _arguments(function), call.get("id") or ""))
        if line.get("done"):
            read, written, cached = (int(line.get(name) or 0) for name in _COUNTS)
            self.usage = Usage(read, written, cached_tokens=min(cached, read))
            self.model = line.get("remote_model") or line.get("model")
            self.reason = line.get("done_reason") or "stop"
        self.began = self.began or bool(events)
        return events
