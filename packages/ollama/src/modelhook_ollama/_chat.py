"""One model turn on /api/chat."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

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
)
from modelhook.adapters import ThinkingSplitter

from . import _server
from ._body import chat_body
from ._config import Config
from ._server import Known
from ._window import Window

if TYPE_CHECKING:
    from ._options import GenerationConfig


async def chat(
    config: Config, known: Known, request: Request[GenerationConfig]
) -> AsyncGenerator[Event, None]:
    """Sends the request again in a larger window for as long as it needs one and nothing was delivered."""
    if "completion" not in known.features:
        raise UnsupportedError(f"{request.model.id} is not a chat model.")
    if request.options.get("think") and "thinking" not in known.features:
        raise UnsupportedError(f"{request.model.id} cannot think. Leave out the option think.")
    body = chat_body(request, known)
    window = Window(config, known, body)
    await window.recall()
    while True:
        reader = _Reader(_may_open_in_thought(request, known))
        whole: list[Event] = []
        try:
            async with _server.request(config, "/api/chat", body) as response:
                window.remember()
                if not body["stream"]:  # Ollama sends one line, and a server that imitates it may send more
                    whole = [event async for line in response.lines() for event in reader.read(line)]
                else:
                    async for line in response.lines():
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
            raise IncompleteReplyError(f"The reply of {request.model.id} was cut off.")
        yield usage
        if reason not in ("stop", "length"):
            raise IncompleteReplyError(f"{request.model.id} ended with {reason!r}.", reason=reason)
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
        for event in (*window.notes(), *whole, Finish("length" if reason == "length" else "stop", reason)):
            yield event
        return


def _may_open_in_thought(request: Request[GenerationConfig], known: Known) -> bool:
    """Whether reasoning may come as text with no opening tag, as from a model that cannot stop thinking."""
    if request.output_schema is not None:
        return False
    thinks, told_not_to = "thinking" in known.features, request.options.get("think") is False
    if not request.stream:  # nothing is delayed by looking
        return known.opens_thinking or thinks or told_not_to
    return not known.has_think_switch and (known.opens_thinking or (thinks and told_not_to))


def _arguments(function: dict[str, Any]) -> dict[str, Any]:
    given = function.get("arguments") or {}
    try:
        return {**(from_json(given) if isinstance(given, str) else given)}
    except (TypeError, ValueError):
        raise MalformedReplyError(
            f"The arguments of a call to {function['name']} are no JSON object: {given!r:.500}",
            reason="malformed_tool_call",
        ) from None


class _Reader:
    """Turns the lines of a reply into events. It does no I/O."""

    def __init__(self, may_open_in_thought: bool) -> None:
        self.began = False
        self.usage: Usage | None = None
        self.reason = "stop"
        self._said: list[str] = []
        self._called = False
        self._splitter = ThinkingSplitter(may_open_in_thought)

    def plain_text(self, line: dict[str, Any]) -> str | None:
        """The text of a line that holds nothing else, as nearly all do."""
        message = line.get("message") or {}
        if self._splitter.answering and len(message) == 2 and "role" in message and not line.get("done"):
            text: str | None = message.get("content")
            if text:
                self._said.append(text)
            return text
        return None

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
        splitter, message = self._splitter, line.get("message") or {}
        events: list[Event] = []
        if thought := message.get("thinking"):
            splitter.unopened = False
            self._said.append(thought)
            events.append(Thinking(thought))
        if text := message.get("content"):
            self._said.append(text)
            events += [text] if splitter.answering else splitter.feed(text)
        if line.get("done") or message.get("tool_calls"):
            events += splitter.flush()
        for call in message.get("tool_calls") or ():
            self._called = True
            function = call["function"]
            events.append(ToolCall(function["name"], _arguments(function), call.get("id") or ""))
        if line.get("done"):
            self.usage = Usage(int(line.get("prompt_eval_count") or 0), int(line.get("eval_count") or 0))
            self.reason = line.get("done_reason") or "stop"
        self.began = self.began or bool(events)
        return events
