"""A `Chat` whose messages are in the database."""

from __future__ import annotations

import asyncio
import inspect
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from modelhook import ApprovalRequired, Chat, InputError, Message, Model, Prompt, ToolCall, lookup_model

from . import _store
from ._errors import ConversationConflict, HistoryError
from ._place import Place, in_thread

T = TypeVar("T")

_STEPS_TO_CLOSE = 3  # after a `break`, asyncio starts to close the iterator within this many loop steps


class StoredChat(Chat[T]):
    """A `Chat` that is saved at each step. `History.chat` opens one.

    Each call locks the conversation and first reads what other processes have added. While another call
    has the lock, it raises `ConversationConflict`. `messages=` seeds a conversation that is new.
    """

    def __init__(self, place: Place, id: str, model: str | Model, **options: Any) -> None:
        super().__init__(model, **options)
        self.id = id
        self._place = place
        self._given = options
        self._ending: asyncio.Event | None = None  # of a stream that its reader has left
        self._copy, shown = _store.conversations.load(place.database, id)
        if shown:
            self._adopt(shown)
        self._unchanged = list(self.messages)

    def _adopt(self, messages: list[Message]) -> None:
        self.messages = list(messages)
        self.spent = [usage for message in messages for usage in message.spent]

    if not TYPE_CHECKING:  # so that editors show the signatures of Chat, which these keep

        def send(self, prompt: Prompt | None = None, **options: Any) -> Any:
            """`generate`, as the next turn. With no prompt, it resumes a call that has not finished."""
            with _Turn(self, prompt, options).held() as given:
                return super().send(prompt, **given)

        async def asend(self, prompt: Prompt | None = None, **options: Any) -> Any:
            """`send` for async code."""
            async with _Turn(self, prompt, options).aheld() as given:
                return await super().asend(prompt, **given)

        def stream(self, prompt: Prompt | None = None, **options: Any) -> Any:
            """`stream`, as the next turn. The conversation is locked while the stream is open."""
            return _Stream(_Turn(self, prompt, options), partial(super().stream, prompt))

        def astream(self, prompt: Prompt | None = None, **options: Any) -> Any:
            """`stream` for async code."""
            return _AsyncStream(_Turn(self, prompt, options), partial(super().astream, prompt))


class _Turn:
    """One call. Its steps run on threads that no cancellation stops, so one that comes late does nothing."""

    def __init__(self, chat: StoredChat[Any], prompt: Prompt | None, options: dict[str, Any]) -> None:
        self._chat, self._resuming, self._options = chat, prompt is None, options
        registry = options.get("registry") or chat._given.get("registry")
        model = options.get("model") or chat.model
        model = model if isinstance(model, Model) else lookup_model(model, registry=registry)
        self._claim = _store.claim.Claim(chat._place.database, chat.id, model, registry or model.registry)
        self._one_at_a_time = threading.Lock()
        self._numbers = itertools.count(1)
        self._last: float = 0
        self._before: list[Message] | None = None
        self.error: BaseException | None = None

    @contextmanager
    def held(self) -> Iterator[dict[str, Any]]:
        try:
            yield self._begin()
        except BaseException as error:
            self.error = error
            raise
        finally:
            self._end()

    @asynccontextmanager
    async def aheld(self) -> AsyncIterator[dict[str, Any]]:
        for _ in range(_STEPS_TO_CLOSE):
            await asyncio.sleep(0)
        if ending := self._chat._ending:
            await ending.wait()
        try:
            yield await in_thread(self._begin)
        except BaseException as error:
            self.error = error
            raise
        finally:
            await in_thread(self._end)

    def _begin(self) -> dict[str, Any]:
        """Takes the conversation, and returns the call's options."""
        chat, claim, options = self._chat, self._claim, self._options
        with self._one_at_a_time:
            if self._last:
                return {}
            if (copy := claim.lock(chat._copy)) is not chat._copy:
                edited = chat.messages != chat._unchanged
                chat._copy, chat._unchanged = copy, list(copy.messages)
                chat._adopt(copy.messages)
                if edited:
                    raise ConversationConflict(
                        f"The conversation {chat.id!r} was changed both here and by another call. "
                        "This Chat now holds the stored messages."
                    )
            last = chat.messages[-1] if chat.messages else None
            if self._resuming and last and last.role == "model" and not last.tool_calls:
                raise ConversationConflict(
                    f"The conversation {chat.id!r} has nothing to resume: its last call has finished, "
                    "perhaps in another process. Give a prompt."
                )
            approve = claim.begin(options.get("approve", chat._given.get("approve")))
            self._before = chat.messages
        metadata = options.get("metadata") or {}
        if isinstance(metadata, Mapping):
            metadata = {**metadata, "conversation": chat.id}
        return {**options, "approve": approve, "metadata": metadata, "on_change": self._on_change}

    async def _on_change(self, messages: list[Message]) -> None:
        await in_thread(partial(self._save, next(self._numbers), list(messages)))
        if (own := self._options.get("on_change")) and inspect.isawaitable(pending := own(messages)):
            await pending

    def _save(self, number: int, messages: list[Message]) -> None:
        with self._one_at_a_time:
            if number < self._last:
                raise ConversationConflict(f"This call no longer holds the conversation {self._chat.id!r}.")
            self._last = number
            self._claim.save(messages)

    def _end(self) -> None:
        chat, claim, error = self._chat, self._claim, self.error
        with self._one_at_a_time:
            self._last = float("inf")
            try:
                if self._before is not None:
                    waiting: list[ToolCall] = error.calls if isinstance(error, ApprovalRequired) else []
                    moved_on = chat.messages is not self._before
                    claim.end(chat.messages if moved_on else None, waiting)
                    if moved_on:
                        chat._unchanged = list(chat.messages)
                    elif claim.saved:  # the database is ahead, so the next call reads it
                        chat._copy.revision, chat._unchanged = "", list(chat.messages)
            except (HistoryError, ConversationConflict) as failure:
                if isinstance(error, ApprovalRequired):  # nobody else would hear of the pause
                    failure.messages = error.messages
                    raise
            finally:
                claim.unlock()


class _Opened:
    """A stream that is made only once the conversation has been taken."""

    def __init__(self, turn: _Turn, make: Callable[..., Any]) -> None:
        self._turn, self._make = turn, make
        self._stream: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._stream is None:
            raise InputError(f"The stream has no {name}, since it has not been opened.")
        return getattr(self._stream, name)

    def _check_new(self) -> None:
        if self._stream is not None or self._turn._last:
            raise InputError("A stream can be opened once.")

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """A pause may be caught inside the `with` block."""
        try:
            yield
        except ApprovalRequired as pause:
            self._turn.error = pause
            raise


class _Stream(_Opened):
    def __enter__(self) -> Self:
        self._check_new()
        with ExitStack() as stack:
            self._stream = stack.enter_context(self._make(**stack.enter_context(self._turn.held())))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.__exit__(*details)

    def __iter__(self) -> Iterator[Any]:
        with self if self._stream is None else ExitStack(), self._noting_errors():
            yield from self._stream


class _AsyncStream(_Opened):
    async def __aenter__(self) -> Self:
        self._check_new()
        async with AsyncExitStack() as stack:
            options = await stack.enter_async_context(self._turn.aheld())
            self._stream = await stack.enter_async_context(self._make(**options))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *details: Any) -> None:
        await self._stack.__aexit__(*details)

    async def __aiter__(self) -> AsyncIterator[Any]:
        chat, ended = self._turn._chat, asyncio.Event()
        try:
            async with self if self._stream is None else AsyncExitStack():
                try:
                    with self._noting_errors():
                        async for chunk in self._stream:
                            yield chunk
                except GeneratorExit:
                    chat._ending = ended
                    raise
        finally:
            if chat._ending is ended:
                chat._ending = None
            ended.set()
