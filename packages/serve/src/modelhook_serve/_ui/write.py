"""Chunks as the parts of a UI message."""

from typing import Any

import modelhook
from modelhook import (
    Chunk,
    Citation,
    Media,
    ServerToolCall,
    ServerToolResult,
    Thinking,
    ToolCall,
    ToolResult,
)

from .._call.exchange import Exchange
from .._call.steps import open_calls
from .._call.store import new_token
from .._web.answer import Outlet
from .._web.errors import Refusal
from .._web.wire import DONE, as_json, data_url, frame
from .read import WAITING

_LINE_ENDS = {ord(each): as_json(each).strip('"') for each in "\x85\u2028\u2029"}


class UiWriter:
    def __init__(self, outlet: Outlet, exchange: Exchange, message_id: str, known: set[str]) -> None:
        self._outlet, self._exchange, self._message_id = outlet, exchange, message_id
        self._known = known
        """The ids of the calls that the client's message has."""
        self._inner: dict[str, ToolCall] = {}
        """The calls inside agents. Each is shown with its result or its question, so that none stays open."""
        self._agent: tuple[str, ToolCall, list[str]] | None = None
        self._turn: int | None = None
        self._block: str | None = None
        self._blocks = 0
        self._builtin_ids: dict[str, str] = {}
        self._sources: set[tuple[str | None, ...]] = set()
        outlet.on_error = self._fail

    def show(self, chunk: Chunk) -> None:
        part = chunk.part
        if chunk.text:
            self._delta("text", chunk.text, chunk.turn)
        elif chunk.agent:
            self._inside(chunk, "")
        elif isinstance(part, Thinking) and part.text:
            self._delta("reasoning", part.text, chunk.turn)
        elif isinstance(part, Citation):
            self._source(part)
        elif isinstance(part, ToolResult):
            self._result(part, part.id)
        elif isinstance(part, ServerToolResult):
            self._result(part, part.id or self._builtin_ids.get(part.name, ""))
        elif isinstance(part, ToolCall):
            self._enter(chunk.turn)
            self._call(part, part.id, {})
        elif isinstance(part, ServerToolCall):
            self._enter(chunk.turn)
            self._builtin_ids[part.name] = part.id or f"call_{new_token()}"
            self._call(part, self._builtin_ids[part.name], {"builtin": True})
        elif isinstance(part, Media):
            self._enter(chunk.turn)
            self._send("file", url=data_url(part), mediaType=part.mime_type)

    def finish(self, pause: str) -> None:
        exchange = self._exchange
        self._end_block()
        for citation in exchange.citations:
            self._source(citation)
        if exchange.waiting:
            self._ask(pause)
        if self._turn is not None:
            self._send("finish-step")
        usage, cost = exchange.usage, modelhook.cost_of(exchange.spent)
        about = {
            "model": exchange.offer.name,
            "usage": {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens},
            "cost": None if cost is None else str(cost),
            "adjustments": [each.message for each in exchange.adjustments],
        }
        self._send("finish", finishReason=exchange.finish.replace("_", "-"), messageMetadata=about)
        self._outlet.write(DONE)

    def _ask(self, pause: str) -> None:
        waiting = self._exchange.waiting
        for number, call in enumerate(waiting):
            self._call(call, call.id, {"agent": call.id.rpartition("/")[0]})  # only those are still unknown
            self._send("tool-approval-request", approvalId=f"{pause}.{number}", toolCallId=call.id)
        # The SDK sends the answers only once every other call of the step has an output.
        for call in open_calls(self._exchange.steps):
            if call not in waiting and call.name not in self._exchange.left_to_client:
                self._result(call.result(WAITING), call.id)

    def _fail(self, refusal: Refusal) -> None:
        self._end_block()
        self._send("error", errorText=refusal.message)
        self._outlet.write(DONE)

    def _send(self, kind: str, **fields: Any) -> None:
        if not self._outlet.started:
            self._outlet.write(frame({"type": "start", "messageId": self._message_id}))
        text = modelhook.dump_json({"type": kind, **fields})  # so that the numbers approved are those shown
        self._outlet.write(f"data: {text.translate(_LINE_ENDS)}\n\n")

    def _enter(self, turn: int) -> None:
        self._end_block()
        if turn != self._turn:
            if self._turn is not None:
                self._send("finish-step")
            self._send("start-step")
            self._turn = turn

    def _delta(self, kind: str, text: str, turn: int) -> None:
        if kind != self._block or turn != self._turn:
            self._enter(turn)
            self._block, self._blocks = kind, self._blocks + 1
            self._send(f"{kind}-start", id=str(self._blocks))
        self._outlet.write(
            f'data: {{"type":"{kind}-delta","id":"{self._blocks}","delta":{as_json(text)}}}\n\n'
        )

    def _end_block(self) -> None:
        if self._block:
            self._send(f"{self._block}-end", id=str(self._blocks))
        if self._agent:
            path, agent, texts = self._agent
            self._send("data-agent", data={"toolCallId": path, "name": agent.name, "text": "".join(texts)})
        self._block = self._agent = None

    def _call(self, call: ToolCall | ServerToolCall, call_id: str, origin: dict[str, Any]) -> None:
        if call_id not in self._known:
            self._known.add(call_id)
            self._send(
                "tool-input-available",
                toolCallId=call_id,
                toolName=call.name,
                input=call.arguments,
                providerExecuted=bool(origin) or call.name not in self._exchange.left_to_client,
                **({"providerMetadata": {"modelhook": origin}} if origin else {}),
            )

    def _result(self, result: ToolResult | ServerToolResult, call_id: str) -> None:
        self._end_block()
        if call_id not in self._known:
            return
        if isinstance(result, ToolResult) and result.approved is False:
            self._send("tool-output-denied", toolCallId=call_id)
        elif result.is_error:
            text = result.content if isinstance(result.content, str) else modelhook.dump_json(result.content)
            self._send("tool-output-error", toolCallId=call_id, errorText=text)
        else:
            self._send("tool-output-available", toolCallId=call_id, output=result.content)

    def _inside(self, chunk: Chunk, path: str) -> None:
        agent, inner = chunk.agent, chunk.inner
        assert agent is not None
        assert inner is not None
        path += agent.id
        if inner.agent:
            self._inside(inner, f"{path}/")
        elif inner.text:
            if self._agent is None or self._agent[0] != path:
                self._end_block()
                self._agent = path, agent, []
            self._agent[2].append(inner.text)
        elif isinstance(part := inner.part, ToolCall):
            self._inner[f"{path}/{part.id}"] = part
        elif isinstance(part, ToolResult):
            self._end_block()
            if call := self._inner.pop(f"{path}/{part.id}", None):
                self._call(call, f"{path}/{part.id}", {"agent": path})
            self._result(part, f"{path}/{part.id}")

    def _source(self, source: Citation) -> None:
        if (key := (source.url, source.id, source.title)) in self._sources:
            return
        self._sources.add(key)
        title = source.title or source.id or source.url or "Source"
        if source.url and source.url.lower().startswith(("https://", "http://")):  # pages make links of these
            self._send("source-url", sourceId=new_token(), url=source.url, title=title)
        else:
            self._send("source-document", sourceId=new_token(), mediaType="text/plain", title=title)
