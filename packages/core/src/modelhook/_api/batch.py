"""The two ways to make and read a batch."""

from __future__ import annotations

import asyncio
import queue
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
)
from concurrent.futures import Future
from functools import partial
from typing import Any, Self, Unpack

from typing_extensions import TypeForm

from .._base.background import BackgroundLoop
from .._base.errors import InputError
from .._base.pipe import exit_of
from .._content.messages import Prompt
from .._engine.middleware import RateLimit
from .._engine.reply import T
from .._models.model import Model
from .batching import Arguments, Batching, BatchResult, Item
from .generate import Options, Schema

_CLEAN_UP_SECONDS = 5


class AsyncBatch(Batching[T, Item]):
    """Results for `async for`. Leaving `async with` cancels the calls under way."""

    async def __aenter__(self) -> Self:
        self._enter()
        self._pipe.start(self._write)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        await self._pipe.close()

    async def __aiter__(self) -> AsyncIterator[BatchResult[T, Item]]:
        if not self._open:
            async with self:
                async for result in self:
                    yield result
        items = self._pipe.items
        while self._open and (items or await self._pipe.fill()):
            yield items.popleft()


class Batch(Batching[T, Item]):
    """Results for `for`. Leaving `with` cancels the calls under way.

    The calls run on a thread of their own, so that none stands still while a tool or the loop's body works.
    """

    def __enter__(self) -> Self:
        self._enter()
        self._results = deque[BatchResult[T, Item]]()
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._loop = BackgroundLoop("modelhook-batch")
        self._outcome = self._loop.submit(exit_of(self._serve))
        self._outcome.add_done_callback(lambda _: self._jobs.put(None))
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self._loop.close(_CLEAN_UP_SECONDS)

    def __iter__(self) -> Iterator[BatchResult[T, Item]]:
        if not self._open:
            with self:
                yield from self
        while self._open:
            if self._results:
                yield self._results.popleft()
            elif job := self._jobs.get():
                _settle(*job)
            else:
                self._jobs.put(None)  # for whoever reads on
                if stop := self._outcome.result():
                    raise stop
                return

    async def _serve(self) -> None:
        self._pipe.start(self._write)
        items = self._pipe.items
        try:
            while await self._pipe.fill():
                self._results.extend(items)
                items.clear()
                await self._call(lambda: None)  # the reader comes to this once it has taken them
        finally:
            await self._pipe.close()

    async def _call(self, function: Callable[[], Any]) -> Any:
        """On the reader's thread, since it may use a database cursor or the keyboard."""
        self._jobs.put((function, future := Future[Any]()))
        return await asyncio.wrap_future(future)

    def _each(self) -> AsyncGenerator[tuple[Item, Arguments], None]:
        plain = self._prompt is None and self._options is None and type(self._inputs) in (list, tuple)
        return super()._each() if plain else self._each_from_reader()

    async def _each_from_reader(self) -> AsyncGenerator[tuple[Item, Arguments], None]:
        def read(inputs: Any) -> Iterator[tuple[Item, Arguments]]:
            for item in inputs:  # with `map`, a StopIteration from `prompt` would pass for the end
                yield self._with_arguments(item)

        pairs = read(self._inputs)
        while pair := await self._call(partial(next, pairs, None)):
            yield pair


def _settle(job: Callable[[], Any], future: Future[Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)


def batch(
    model: str | Model,
    inputs: Iterable[Item],
    *,
    prompt: Callable[[Item], Prompt | None] | None = None,
    options: Callable[[Item], Options] | None = None,
    output: TypeForm[T] | Schema | None = None,
    concurrency: int = 8,
    rate_limit: RateLimit | None = None,
    ordered: bool = True,
    **shared: Unpack[Options],
) -> Batch[T, Item]:
    """`generate` for each input, at most `concurrency` at a time. Inputs are read as they are needed.

    An input is a prompt, or whatever `prompt` makes one from. Each gives a `BatchResult`, in the order of
    the inputs or, with `ordered=False`, as they finish. A call's error never ends the batch.
    If a tool raises `SystemExit`, no more inputs are read, and it is raised after the last result.

    `timeout`, `tools` and the other options of `generate` apply to each call. `options` gives one input its
    own, such as `context`, `on_change`, or the `messages` to resume from, for which `prompt` returns None.
    They are merged with the shared ones as in a `Chat`. Plain `def` tools run on worker threads.
    If a call fails because the server asks for a wait, no new one starts until that has passed.
    """
    if not isinstance(inputs, Iterable) and isinstance(inputs, AsyncIterable):
        raise InputError("For an async iterable, use abatch.")
    return Batch(model, inputs, prompt, options, output, concurrency, rate_limit, ordered, dict(shared))


def abatch(
    model: str | Model,
    inputs: Iterable[Item] | AsyncIterable[Item],
    *,
    prompt: Callable[[Item], Prompt | None] | None = None,
    options: Callable[[Item], Options] | None = None,
    output: TypeForm[T] | Schema | None = None,
    concurrency: int = 8,
    rate_limit: RateLimit | None = None,
    ordered: bool = True,
    **shared: Unpack[Options],
) -> AsyncBatch[T, Item]:
    """`batch` for async code. The inputs may be an async iterable."""
    return AsyncBatch(model, inputs, prompt, options, output, concurrency, rate_limit, ordered, dict(shared))
