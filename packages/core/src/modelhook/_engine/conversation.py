"""A call's conversation, which can be saved and resumed at every moment."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace

from .._base.errors import ConfigError
from .._content import history
from .._content.events import Usage
from .._content.messages import Message
from .._content.parts import ToolCall
from .turn_results import TurnResults

OnChange = Callable[[list[Message]], Awaitable[object] | object]
"""What `on_change=` takes: a plain or async function that saves a conversation."""


class Conversation:
    def __init__(self, messages: list[Message], spent: list[Usage], on_change: OnChange | None) -> None:
        if on_change is not None and not callable(on_change):
            raise ConfigError("on_change= takes a function, which gets the messages.")
        self.turns = history.turns_in(messages)
        """How many model turns there have been, trimmed ones included."""
        self.starting = asyncio.Lock()
        self._progressed = False
        self._settled = messages
        self._results: TurnResults | None = None
        self._ids: set[str] | None = None
        self._spent = spent
        self._billed = 0  # how much of `spent` belongs to a settled message
        self._on_change = on_change
        self._saving = asyncio.Lock()
        self._saved: list[Message] | None = list(messages) if on_change else None

    @property
    def progressed(self) -> bool:
        """Whether a model turn or a tool result has been added."""
        return self._progressed or bool(self._results and self._results.new)

    def messages(self, *, for_saving: bool = False) -> list[Message]:
        results, settled = self._results, self._settled
        if results is None:
            return list(settled)
        earlier = results.earlier
        answer = Message(
            "tool",
            results.parts(for_saving=for_saving),
            (*earlier.citations, *results.citations),
            spent=(*earlier.spent, *self._spent[self._billed :]),
        )
        asked = settled[:-1] if settled[-1].role == "tool" else settled
        return [*asked, answer] if answer.parts else list(asked)

    def with_own_id(self, call: ToolCall, guarded: bool) -> ToolCall:
        if self._ids is None:
            self._ids = history.call_ids(self._settled)
        if guarded and self.turns > sum(message.role == "model" for message in self._settled):
            call = replace(call, id="")  # a trimmed turn may have had its id
        return history.with_own_id(call, self._ids, guarded)

    def add_turn(self, message: Message, model_id: str) -> Message:
        self.turns += 1
        spent, self._billed = tuple(self._spent[self._billed :]), len(self._spent)
        message = Message(
            "model", message.parts, message.citations, model_id=model_id, spent=spent, turn=self.turns
        )
        self._settled.append(message)
        self._progressed = True
        return message

    def ask_for_json(self) -> None:
        self._settled.append(history.ASK_FOR_JSON)

    def open_results(self) -> TurnResults:
        earlier = self._settled[-1] if self._settled[-1].role == "tool" else None
        calls = self._settled[-2 if earlier else -1].tool_calls
        self._results = TurnResults(calls, earlier, self.save if self._on_change else None, self.starting)
        return self._results

    def close_results(self) -> None:
        if self._results is not None:
            self._progressed = self.progressed
            self._settled, self._results = self.messages(), None
            if self._settled[-1].role == "tool":
                self._billed = len(self._spent)

    async def save(self) -> None:
        """Gives `on_change` the conversation, unless it has it already. Saves never overlap."""
        if self._on_change is None:
            return
        async with self._saving:
            if (messages := self.messages(for_saving=True)) != self._saved:
                self._saved = None  # a save that fails may have stored either
                if inspect.isawaitable(pending := self._on_change(list(messages))):
                    await pending
                self._saved = messages
