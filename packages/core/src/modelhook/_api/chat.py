"""A conversation that keeps its history."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any, Generic, TypeVar, Unpack, overload

from typing_extensions import TypeForm

from .._base.arguments import as_list, check_count, reusable
from .._base.errors import ConfigError, InputError
from .._base.sync import run_sync
from .._content import history
from .._content.events import Usage
from .._content.messages import Message, Prompt
from .._engine.chain import stacked
from .._engine.conversation import OnChange
from .._engine.cost import Spending
from .._engine.reply import Reader, Reply, T
from .._engine.run import Run
from .._engine.scope import budgets_in
from .._models.model import Model, config_for
from .._models.registry import as_model
from .generate import Options, Schema
from .stream import AsyncStream, Stream

U = TypeVar("U")

_STEPS_TO_CLOSE = 10


class SendOptions(Options, total=False):
    model: str | Model
    """Another model, for this call only."""


class Chat(Spending, Generic[T]):
    """Keeps `messages` from one call to the next, and totals `usage` and `cost`. It takes one call at a time.

    The options given here hold for every call. A call's `config` and `metadata` are merged into the chat's,
    its `middleware`, `budget` and `on_change` are added, and any other option takes the place of the chat's.
    A call that fails keeps its finished turns and tool results, and `send()` with no prompt resumes it.
    With `keep`, only the system message and that many earlier exchanges are kept.
    """

    @overload
    def __init__(
        self: Chat[Any],
        model: str | Model,
        *,
        output: Schema | None = None,
        keep: int | None = None,
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self, model: str | Model, *, output: TypeForm[T], keep: int | None = None, **options: Unpack[Options]
    ) -> None: ...
    def __init__(
        self, model: str | Model, *, output: Any = None, keep: int | None = None, **options: Any
    ) -> None:
        if keep is not None:
            check_count("keep", keep, 0)
        self.model = model
        self._messages = history.checked(history.listed(options.pop("messages", None)))
        self.spent: list[Usage] = [usage for message in self._messages for usage in message.spent]
        self._options = reusable({**options, "output": output})
        self._keep = keep
        self._turns = 0
        self._running: dict[None, Run] = {}  # `setdefault` claims it in one step, from any thread
        self._streaming: asyncio.Task[Any] | None = None

    @property
    def messages(self) -> list[Message]:
        """The conversation, with the turns and tool results that a call under way has finished."""
        run = self._running.get(None)
        return run.conversation.messages() if run and run.conversation.progressed else self._messages

    @messages.setter
    def messages(self, messages: list[Message]) -> None:
        self._messages = messages

    @overload
    def send(self, prompt: Prompt | None = None, **options: Unpack[SendOptions]) -> Reply[T]: ...
    @overload
    def send(
        self, prompt: Prompt | None = None, *, output: Schema | None, **options: Unpack[SendOptions]
    ) -> Reply[Any]: ...
    @overload
    def send(
        self, prompt: Prompt | None = None, *, output: TypeForm[U], **options: Unpack[SendOptions]
    ) -> Reply[U]: ...
    def send(self, prompt: Prompt | None = None, **options: Any) -> Reply[Any]:
        """Sends a prompt after the conversation so far, and returns the reply.

        It takes the options of `generate`, except `messages`, and `model` for another model. With no prompt,
        it resumes a call that failed or that waits for `approve`.
        """
        _, finish = self._prepare(prompt, options)
        return run_sync(finish())

    @overload
    async def asend(self, prompt: Prompt | None = None, **options: Unpack[SendOptions]) -> Reply[T]: ...
    @overload
    async def asend(
        self, prompt: Prompt | None = None, *, output: Schema | None, **options: Unpack[SendOptions]
    ) -> Reply[Any]: ...
    @overload
    async def asend(
        self, prompt: Prompt | None = None, *, output: TypeForm[U], **options: Unpack[SendOptions]
    ) -> Reply[U]: ...
    async def asend(self, prompt: Prompt | None = None, **options: Any) -> Reply[Any]:
        """`send` for async code."""
        _, finish = self._prepare(prompt, options)
        return await finish()

    @overload
    def stream(self, prompt: Prompt | None = None, **options: Unpack[SendOptions]) -> Stream[T]: ...
    @overload
    def stream(
        self, prompt: Prompt | None = None, *, output: Schema | None, **options: Unpack[SendOptions]
    ) -> Stream[Any]: ...
    @overload
    def stream(
        self, prompt: Prompt | None = None, *, output: TypeForm[U], **options: Unpack[SendOptions]
    ) -> Stream[U]: ...
    def stream(self, prompt: Prompt | None = None, **options: Any) -> Stream[Any]:
        """Like `send`, but gives the reply in chunks. Read them inside a `with` block."""
        return Stream(*self._prepare(prompt, options))

    @overload
    def astream(self, prompt: Prompt | None = None, **options: Unpack[SendOptions]) -> AsyncStream[T]: ...
    @overload
    def astream(
        self, prompt: Prompt | None = None, *, output: Schema | None, **options: Unpack[SendOptions]
    ) -> AsyncStream[Any]: ...
    @overload
    def astream(
        self, prompt: Prompt | None = None, *, output: TypeForm[U], **options: Unpack[SendOptions]
    ) -> AsyncStream[U]: ...
    def astream(self, prompt: Prompt | None = None, **options: Any) -> AsyncStream[Any]:
        """Like `asend`, but gives the reply in chunks. Read them inside an `async with` block."""
        return AsyncStream(*self._prepare(prompt, options))

    def _prepare(
        self, prompt: Prompt | None, options: dict[str, Any]
    ) -> tuple[Run, Callable[..., Coroutine[Any, Any, Reply[Any]]]]:
        """The next call, and the function that makes it."""
        if "messages" in options:
            raise ConfigError(
                "A Chat keeps its own history. Change chat.messages instead of passing messages=."
            )
        model = options.pop("model", None) or self.model
        before = self.messages
        run = Run(model, prompt, messages=self._kept(prompt), **merged_options(model, self._options, options))
        return run, partial(self._finish, run, prompt, before)

    def _kept(self, prompt: Prompt | None) -> list[Message]:
        messages = history.checked(history.listed(self.messages))
        self._turns = max(self._turns, history.turns_in(messages))
        if prompt is not None:
            history.drop_open_calls(messages)
            if self._keep is not None:
                messages = history.last_exchanges(messages, self._keep)
        return messages

    async def _finish(
        self,
        run: Run,
        prompt: Prompt | None,
        before: list[Message],
        reader: Reader | None = None,
        stream: bool = False,
    ) -> Reply[Any]:
        try:
            if (self._streaming and not await _was_left(self._streaming)) or (
                self._running.setdefault(None, run) is not run
            ):
                raise InputError(
                    "Another call is using this Chat. Make one call at a time, and read a stream inside a "
                    "`with` block."
                )
            self._streaming = asyncio.current_task() if stream else None
            if self._messages is not before:
                before = self._messages
                run.follow(self._kept(prompt))
            run.conversation.turns = self._turns
            return await run.finish(reader, stream=stream)
        finally:
            if self._running.get(None) is run:
                try:
                    self._take(run, before)
                finally:
                    self._streaming = None
                    del self._running[None]

    def _take(self, run: Run, before: list[Message]) -> None:
        self.spent += run.call.spent
        self._turns = max(self._turns, run.conversation.turns)
        if not run.conversation.progressed:
            return
        if self._messages is not before:
            error = InputError("The Chat changed during this call. Make one call at a time on a Chat.")
            error.messages = run.conversation.messages()
            raise error
        self._messages = run.conversation.messages()


async def _was_left(stream: asyncio.Task[Any]) -> bool:
    """Waits for a stream that is being closed. After a `break`, asyncio does that a few loop steps later."""
    if stream.get_loop() is not asyncio.get_running_loop():
        return False
    for _ in range(_STEPS_TO_CLOSE):
        await asyncio.sleep(0)
        if stream.cancelling():
            await asyncio.wait([stream])
            return True
    return False


def merged_options(model: str | Model, chat: Mapping[str, Any], call: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**chat, **call}
    for name in (
        chat.keys() & call.keys() & {"output", "config", "metadata", "middleware", "budget", "on_change"}
    ):
        first, second = chat[name], call[name]
        if first is None or second is None:
            merged[name] = first if second is None else second
        elif name == "config":
            found = as_model(model, merged.get("registry"))
            given = [
                each if isinstance(each, Mapping) else config_for(found, each).model_dump(exclude_unset=True)
                for each in (first, second)
            ]
            merged[name] = {**given[0], **given[1]}
        elif name == "metadata":
            merged[name] = {**first, **second}
        elif name == "middleware":
            merged[name] = stacked(as_list(name, first), as_list(name, second))
        elif name == "budget":
            merged[name] = budgets_in(first) + budgets_in(second)
        elif name == "on_change":
            merged[name] = _both(first, second)
    return merged


def _both(*savers: OnChange) -> OnChange:
    async def save(messages: list[Message]) -> None:
        for each in savers:
            if inspect.isawaitable(pending := each(messages)):
                await pending

    return save
