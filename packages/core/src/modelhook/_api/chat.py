"""A conversation that keeps its history."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Unpack

from .._base.arguments import check_count, reusable
from .._base.errors import ConfigError, InputError
from .._base.sync import run_sync
from .._content import history as _history
from .._content.messages import Message, Prompt
from .._engine.reply import Reply, T
from .._engine.run import Run
from .._models.model import Model
from .._tools.callables import is_async
from .generate import Options, Schema
from .stream import AsyncStream, Stream


class Chat:
    """Keeps `messages` from one call to the next. Options given here hold unless a call overrides them.

    A call that fails keeps its finished turns and tool results, and `send()` with no prompt resumes it.
    With `keep`, only the system message and that many earlier exchanges are kept. `on_change` gets a
    conversation that can be resumed after each model turn and tool result, to save it against a crash.
    """

    def __init__(
        self,
        model: str | Model,
        *,
        output: Any = None,
        keep: int | None = None,
        on_change: Callable[[list[Message]], None] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if keep is not None:
            check_count("keep", keep, 0)
        if on_change is not None and (not callable(on_change) or is_async(on_change)):
            raise ConfigError("on_change= takes a plain function, which gets the messages.")
        self.model = model
        self.messages = _history.checked(_history.listed(options.pop("messages", None)))
        self._output = output
        self._keep = keep
        self._on_change = on_change
        self._options: Any = reusable(options)

    def send(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[T] | Schema | None = None,
        **options: Unpack[Options],
    ) -> Reply[T]:
        """`generate`, as the next turn."""
        return run_sync(self.asend(prompt, output=output, **options))

    async def asend(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[T] | Schema | None = None,
        **options: Unpack[Options],
    ) -> Reply[T]:
        """`agenerate`, as the next turn."""
        before, run = self.messages, self._start(prompt, output, options)
        try:
            return await run.finish()
        finally:
            self._end(before, run)

    def stream(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[T] | Schema | None = None,
        **options: Unpack[Options],
    ) -> Stream[T]:
        """`stream`, as the next turn."""
        before, run = self.messages, self._start(prompt, output, options)
        return Stream(run, lambda: self._end(before, run))

    def astream(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[T] | Schema | None = None,
        **options: Unpack[Options],
    ) -> AsyncStream[T]:
        """`astream`, as the next turn."""
        before, run = self.messages, self._start(prompt, output, options)
        return AsyncStream(run, lambda: self._end(before, run))

    def _start(self, prompt: Prompt | None, output: Any, options: Options) -> Run:
        if "messages" in options:
            raise ConfigError(
                "A Chat keeps its own history. Change chat.messages instead of passing messages=."
            )
        messages = _history.checked(_history.listed(self.messages))
        if prompt is not None:
            if calls := _history.open_calls(messages):
                dropped = "The user moved on before this call finished."
                messages.append(Message.tool(*(call.result(dropped, is_error=True) for call in calls)))
            if self._keep is not None:
                messages = _history.last_exchanges(messages, self._keep)
        merged: Options = {**self._options, **options, "messages": messages}
        run = Run(self.model, prompt, self._output if output is None else output, **merged)
        run.on_change = self._on_change
        return run

    def _end(self, before: list[Message], run: Run) -> None:
        if not run.progressed:
            return
        if self.messages is not before:
            error = InputError("The Chat changed during this call. Make one call at a time on a Chat.")
            error.messages = run.messages
            raise error
        self.messages = run.messages
