"""The replies of one model turn, whole or streamed, as events. No I/O."""

from collections.abc import Iterator, Mapping, Sequence

from modelhook import (
    BlockedError,
    Event,
    Finish,
    IncompleteReplyError,
    MalformedReplyError,
    Message,
    Opaque,
    ProviderData,
    ReplyError,
    Text,
    Thinking,
    ToolCall,
    parse_json,
)

from ._citations import Citations
from ._config import Json
from ._messages import renamed
from ._server import Server, error_in_reply
from ._steps import Steps

_STOPS = {"end_turn", "tool_use", "stop_sequence", "pause_turn", "compaction"}
_LENGTHS = {"max_tokens", "model_context_window_exceeded"}
_PROSE = ("text", "thinking")


class Decoder:
    """A paused turn takes several replies. Call `begin` before each."""

    def __init__(self, server: Server, history: Sequence[Message]) -> None:
        self.blocks: list[Json] = []
        """The finished blocks of the whole turn."""
        self.container: str | None = None
        self._host, self._issuer = server.host, server.issuer
        self._steps = Steps(self._issuer)
        self._citations = Citations(history, self._steps.pages)
        self._unsigned = ProviderData(self._issuer, {})
        self._after_tools = history[-1].role == "tool"
        self._written = 0
        self._text_is_open = False  # the last part is text that the core would join the next to
        self.begin({})

    def begin(self, parameter_names: Mapping[str, Mapping[str, str]]) -> None:
        self.message: Json = {}
        """The reply's fields, except for its content and usage."""
        self.counts: Json = {}
        self._parameter_names = parameter_names
        self._open: dict[int, tuple[Json, list[str]]] = {}
        self._calls: list[Json] = []  # held until it is clear that the length limit did not cut them
        self._broken: Json | None = None
        self._ended = False

    def feed(self, event: Json) -> Iterator[Event]:
        """Takes a streamed event or a whole message."""
        kind = event.get("type")
        if self._ended:
            return
        if kind == "content_block_delta":
            if piece := self._delta(event["index"], event["delta"]):
                yield piece
        elif kind == "content_block_start":
            yield from self._start(event["index"], event["content_block"])
        elif kind == "content_block_stop":
            yield from self._stop(event["index"])
        elif kind == "message_delta":
            self._update(event["delta"], event.get("usage"))
        elif kind == "message_stop":
            self._ended = True
        elif event.get("error"):
            raise error_in_reply(event, self._host)
        elif kind == "message_start":
            yield from self._message(event["message"])
        elif kind == "message" or "content" in event:
            yield from self._message(event)

    def _message(self, message: Json) -> Iterator[Event]:
        if self.message:  # a gateway that repeats the start does no harm, but one that starts over does
            if message.get("id") != self.message.get("id"):
                raise IncompleteReplyError(f"{self._host} began a second reply in the middle of the first.")
            return
        self._update(message, message.get("usage"))
        for block in message.get("content") or ():
            yield from self._start(-1, block)
            yield from self._stop(-1)

    def _update(self, fields: Json, counts: Json | None) -> None:
        self.message |= {key: value for key, value in fields.items() if value is not None}
        self.counts |= {key: value for key, value in (counts or {}).items() if value is not None}
        self.container = self.message.get("container", {}).get("id", self.container)

    def _start(self, index: int, block: Json) -> Iterator[Event]:
        kind = block["type"]
        for earlier in [at for at, (each, _) in self._open.items() if at == index or each["type"] in _PROSE]:
            yield from self._stop(earlier)  # llama.cpp closes its blocks only at the end
        if kind == "fallback":  # the model that made these calls then declined
            self._calls.clear()
        elif kind != "tool_use":
            yield from self._held_calls()
        if kind == "text" and self._text_is_open:
            yield Text("", provider_data=self._data(type="text"))
        self._text_is_open = False
        self._open[index] = dict(block), []
        if kind in _PROSE and (piece := self._delta(index, {"type": f"{kind}_delta", kind: block[kind]})):
            yield piece

    def _delta(self, index: int, delta: Json) -> str | Thinking | None:
        kind = delta["type"]
        if index not in self._open and kind == "signature_delta" and not delta["signature"]:
            return None
        block, pieces = self._open[index]
        if kind == "text_delta":
            pieces.append(text := delta["text"])
            return text  # type: ignore[no-any-return]
        if kind == "thinking_delta":
            pieces.append(text := delta["thinking"])
            return Thinking(text, provider_data=self._unsigned) if text else None
        if kind == "input_json_delta":
            pieces.append(delta["partial_json"])
        elif kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif kind in ("signature_delta", "compaction_delta"):
            block.update({key: value for key, value in delta.items() if key != "type"})
        return None

    def _stop(self, index: int) -> Iterator[Event]:
        if index not in self._open:
            return
        block, pieces = self._open.pop(index)
        kind, joined = block["type"], "".join(pieces)
        if kind in _PROSE:
            block[kind] = joined
        elif joined.strip():
            try:
                block["input"] = parse_json(joined)
            except ValueError:
                self._broken = block
                return
        if kind != "text" or joined:
            self.blocks.append(block)
        if kind == "text":
            yield from self._close_text(block)
        elif kind == "thinking":
            yield Thinking("", provider_data=self._data(signature=block.get("signature") or ""))
        elif kind == "redacted_thinking":
            yield Thinking("", provider_data=self._data(block=block))
        elif kind == "tool_use":
            self._calls.append(block)
        elif kind.endswith("_tool_use"):
            yield self._steps.call(block)
        elif kind.endswith("_tool_result"):
            yield self._steps.result(block)
        else:
            yield Opaque(provider_data=self._data(block=block))

    def _close_text(self, block: Json) -> Iterator[Event]:
        start, self._written = self._written, self._written + len(block["text"])
        if not (cited := block.pop("citations", None)):
            if block["text"].isspace():
                yield Text("", provider_data=self._data(type="text"))
            self._text_is_open = bool(block["text"].strip())
            return
        # A reply's citations have a file_id, which a request's may not.
        block["citations"] = [{key: each[key] for key in each if key != "file_id"} for each in cited]
        yield Text("", provider_data=self._data(citations=block["citations"]))
        for each in cited:
            yield self._citations.of(each, start, self._written)

    def _held_calls(self) -> Iterator[ToolCall]:
        calls, self._calls = self._calls, []
        for block in calls:
            name, arguments = block["name"], block.get("input") or {}
            rest = {key: block[key] for key in ("caller", "toolset_name") if block.get(key)}
            if rest.get("caller") == {"type": "direct"}:  # the default
                del rest["caller"]
            yield ToolCall(
                name,
                renamed(arguments, self._parameter_names.get(name)),
                block.get("id") or "",
                provider_data=self._data(**rest) if rest else None,
            )

    def end(self) -> Iterator[Event]:
        """The last events of one reply. Raises if it is not usable."""
        reason, host = self.message.get("stop_reason"), self._host
        if reason == "refusal":
            details = self.message.get("stop_details") or {}
            category = f" ({details['category']})" if details.get("category") else ""
            why = details.get("explanation") or "It gave no reason."
            raise BlockedError(f"{host} refused{category}: {why}", reason=reason)
        if reason == "schema_enforcement_failed":
            raise MalformedReplyError(f"{host} could not keep the reply to its schema.", reason=reason)
        if reason not in _STOPS and reason not in _LENGTHS:
            raise IncompleteReplyError(
                f"The reply from {host} ended early ({reason or 'no stop reason'}).", reason=reason
            )
        for index in list(self._open):
            yield from self._stop(index)
        if reason in _LENGTHS and (cut := self._broken or next(reversed(self._calls), None)):
            raise ReplyError(
                f"The call to {cut.get('name')} was cut off by the length limit. Raise max_output_tokens.",
                reason="length",
            )
        if self._broken:
            raise MalformedReplyError(f"The arguments of {self._broken.get('name')} are not valid JSON.")
        yield from self._held_calls()

    def finish(self) -> Iterator[Event]:
        """The last events of the turn."""
        yield from self._citations.rest()
        if self.container:
            expires_at = self.message.get("container", {}).get("expires_at")
            yield Opaque(provider_data=self._data(container=self.container, expires_at=expires_at))
        reason = self.message["stop_reason"]
        # Claude may have nothing to add once tools have done the job, and asking again changes nothing.
        worked = self._after_tools or any(each["type"] not in _PROSE for each in self.blocks)
        yield Finish(
            "length" if reason in _LENGTHS else "stop",
            reason,
            allow_empty=reason == "stop_sequence" or (worked and reason in ("end_turn", "compaction")),
            response_id=self.message.get("id"),
            response_model=self.message.get("model"),
        )

    def _data(self, **data: object) -> ProviderData:
        return ProviderData(self._issuer, data)
