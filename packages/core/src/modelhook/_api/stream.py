"""A call, read as it comes."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Generic, Self

from .._base.errors import InputError
from .._base.pipe import Pipe
from .._base.sync import Driver
from .._content.messages import Message
from .._engine.cost import Spending
from .._engine.reply import Chunk, Reply, T
from .._engine.run import Run


class _Stream(Spending, Generic[T]):
    def __init__(self, run: Run, finish: Callable[..., Awaitable[Reply[T]]] | None = None) -> None:
        self.spent = run.call.spent
        self._run = run
        self._finish = finish or run.finish
        self._pipe = Pipe[Chunk]()
        self._reply: Reply[T] | None = None
        self._started = False
        self._open = False

    @property
    def response(self) -> Reply[T]:
        """The whole reply, once the stream has been read to its end."""
        if self._reply is None:
            raise InputError("The stream has no response, since it was not read to its end.")
        return self._reply

    @property
    def messages(self) -> list[Message]:
        """The finished turns so far. After an early exit or Ctrl-C, the call can be resumed from them."""
        return self._run.conversation.messages()

    def _enter(self) -> None:
        if self._started:
            raise InputError("A stream can be opened once.")
        self._started = self._open = True

    def _check_unclosed(self) -> None:
        if self._started and not self._open and self._reply is None:
            raise InputError("The stream was closed before its end. Read it inside one `with` block.")

    async def _start(self) -> None:
        async def write() -> None:
            await self._pipe.drained()
            self._reply = await self._finish(self._pipe, stream=True)

        self._pipe.start(write)


class AsyncStream(_Stream[T]):
    """What `astream` returns. Use `async for` on it inside an `async with` block to get each `Chunk`.

    Leaving the block stops the call and releases its connection.
    """

    async def __aenter__(self) -> Self:
        self._enter()
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        await self._pipe.close()

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        self._check_unclosed()
        if not self._started:
            async with self:
                async for chunk in self:
                    yield chunk
        items = self._pipe.items
        while self._open and (items or await self._pipe.fill()):
            yield items.popleft()


class Stream(_Stream[T]):
    """What `stream` returns. Loop over it inside a `with` block to get each `Chunk`.

    Leaving the block stops the call and releases its connection.
    """

    def __enter__(self) -> Self:
        self._enter()
        self._driver = Driver.borrow()
        try:
            self._driver.run(self._start())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self._driver.give_back(self._pipe.close())

    def __iter__(self) -> Iterator[Chunk]:
        self._check_unclosed()
        if not self._started:
            with self:
                yield from self
        items = self._pipe.items
        while self._open and (items or self._driver.run(self._pipe.fill())):
            yield items.popleft()
