"""The results of one turn's tool calls, while they come in."""

import asyncio
import threading
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence

from .._content.messages import Message
from .._content.parts import Citation, ToolCall, ToolResult


class TurnResults:
    """In call order at every moment, so that the conversation can be saved or resumed at any point."""

    def __init__(
        self,
        calls: Sequence[ToolCall],
        earlier: Message | None = None,
        save: Callable[[], Awaitable[None]] | None = None,
        starting: asyncio.Lock | None = None,
    ) -> None:
        self.save = save
        self.starting = starting or asyncio.Lock()
        """Held from a tool's notice until it begins, so that a saved conversation has one such notice."""
        self.new: dict[str, ToolResult] = {}
        """By call id, those that came since this call began."""
        self.citations: list[Citation] = []
        self.about_to_start: ToolResult | None = None
        """What a saved conversation says of the tool that starts next, in case the process dies."""
        self.earlier = earlier or Message("tool", ())
        self._places = {call.id: place for place, call in enumerate(calls)}
        self._by_id = {result.id: result for result in self.earlier.tool_results}
        self._in_order = self.earlier.tool_results
        self._changing = threading.Lock()  # a plain tool's result comes from its own thread

    def get(self, call: ToolCall) -> ToolResult | None:
        return self._by_id.get(call.id)

    def put(self, result: ToolResult) -> None:
        with self._changing:
            self._in_order[self._span_of(result.id)] = [result]
            self._by_id[result.id] = self.new[result.id] = result

    def reopen(self, call: ToolCall) -> None:
        with self._changing:
            del self._in_order[self._span_of(call.id)]
            self._by_id.pop(call.id, None)
            self.new.pop(call.id, None)
        if self.about_to_start and self.about_to_start.id == call.id:
            self.about_to_start = None

    def parts(self, *, for_saving: bool = False) -> tuple[ToolResult, ...]:
        with self._changing:
            parts, starting = self._in_order, self.about_to_start
            if for_saving and starting is not None and starting.id not in self._by_id:
                parts = parts.copy()
                parts[self._span_of(starting.id)] = [starting]
            return tuple(parts)

    def _span_of(self, call_id: str) -> slice:
        """Where a call's result stands, or else the gap where it belongs."""
        places, results = self._places, self._in_order
        start = bisect_left(results, places[call_id], key=lambda result: places[result.id])
        return slice(start, start + (start < len(results) and results[start].id == call_id))
