"""The results of one turn's tool calls, while they come in."""

import asyncio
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
        self._slots: dict[str, ToolResult | None] = dict.fromkeys(call.id for call in calls)
        self._slots.update((result.id, result) for result in self.earlier.tool_results)

    def get(self, call: ToolCall) -> ToolResult | None:
        return self._slots[call.id]

    def put(self, result: ToolResult) -> None:
        self._slots[result.id] = self.new[result.id] = result

    def reopen(self, call: ToolCall) -> None:
        self._slots[call.id] = None
        self.new.pop(call.id, None)
        if self.about_to_start and self.about_to_start.id == call.id:
            self.about_to_start = None

    def parts(self, *, for_saving: bool = False) -> tuple[ToolResult, ...]:
        slots, starting = self._slots, self.about_to_start
        if for_saving and starting is not None and slots[starting.id] is None:
            slots = slots | {starting.id: starting}
        return tuple(filter(None, slots.values()))
