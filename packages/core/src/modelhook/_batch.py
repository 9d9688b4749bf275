"""Many prompts, a few at a time."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, Unpack

from typing_extensions import TypeForm, TypeVar

from ._config import as_config, check_count
from ._errors import ConfigError, InputError, ModelhookError
from ._generate import Options, Schema
from ._messages import Prompt
from ._middleware import RateLimit
from ._model import Model
from ._pipe import Pipe
from ._registry import as_model
from ._reply import Reply, T
from ._run import Run
from ._sync import Driver, is_driven, run_blocking

__all__ = ["AsyncBatch", "Batch", "BatchResult", "abatch", "batch"]

Item = TypeVar("Item", default=Any)

_ROUNDS_AHEAD = 16  # in order, a slow call holds back this many times `concurrency` results at most


@dataclass(frozen=True, slots=True)
class BatchResult(Generic[T, Item]):
    """What became of one input: a `reply`, or else an `error`."""

    index: int
    """The input's position, from 0."""
    input: Item
    reply: Reply[T] | None
    error: ModelhookError | None

    def unwrap(self) -> Reply[T]:
        """Returns the reply, or raises the error."""
        if self.error is not None:
            raise self.error
        assert self.reply is not None
        return self.reply


class _Batch(Generic[T, Item]):
    def __init__(
        self,
        model: str | Model,
        inputs: Iterable[Item] | AsyncIterable[Item],
        prompt: Callable[[Item], Prompt] | None,
        output: Any,
        concurrency: int,
        rate_limit: RateLimit | None,
        ordered: bool,
        options: dict[str, Any],
    ) -> None:
        check_count("concurrency", concurrency, 1)
        if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable | AsyncIterable):
            raise InputError("A batch takes an iterable of prompts. For one prompt, use generate.")
        if prompt is not None and not callable(prompt):
            raise ConfigError("prompt= takes a function from an input to its prompt.")
        # An iterator would serve the first call only.
        options = {name: list(v) if isinstance(v, Iterator) else v for name, v in options.items()}
        if rate_limit is not None:
            if not isinstance(rate_limit, RateLimit):
                raise ConfigError("rate_limit= takes a modelhook.RateLimit(requests, seconds).")
            options["middleware"] = [*options.get("middleware", ()), rate_limit]
        found = as_model(model, options.get("registry"))
        options["config"] = as_config(found.config_type, options.get("config"), found.id)
        self._run: Callable[[Prompt], Run] = lambda prompt: Run(found, prompt, output, **options)
        self._run("?")  # a wrong argument is raised here, and not once for each input
        self._inputs = inputs
        self._prompt = prompt
        self._concurrency = concurrency
        self._ordered = ordered
        self._pipe = Pipe[BatchResult[T, Item]]()
        self._room = asyncio.Event()
        self._early: dict[int, BatchResult[T, Item]] = {}
        self._delivered = 0
        self._started = False
        self._open = False

    async def _start(self) -> None:
        if self._started:
            raise InputError("A batch can be read once.")
        self._started = self._open = True
        self._pipe.start(self._write())

    async def _write(self) -> None:
        failure: Exception | None = None
        try:
            async with asyncio.TaskGroup() as calls:
                try:
                    await self._feed(calls)
                except Exception as error:  # the caller's iterable or function: calls under way still count
                    failure = error
        except ExceptionGroup as group:
            failure = group.exceptions[0]
        if failure is not None:
            raise failure

    async def _feed(self, calls: asyncio.TaskGroup) -> None:
        most_ahead = self._concurrency * _ROUNDS_AHEAD
        index = 0
        async with aclosing(_each(self._inputs)) as inputs:
            async for item in inputs:
                prompt: Any = item if self._prompt is None else self._prompt(item)
                calls.create_task(self._answer(index, item, prompt))
                index += 1
                while (
                    index - self._delivered - len(self._early) >= self._concurrency
                    or len(self._early) >= most_ahead
                ):
                    self._room.clear()
                    await self._room.wait()
                if len(self._pipe.items) >= self._concurrency:
                    await self._pipe.drained()

    async def _answer(self, index: int, item: Item, prompt: Prompt) -> None:
        try:
            result: BatchResult[T, Item] = BatchResult(index, item, await self._run(prompt).finish(), None)
        except ModelhookError as error:
            result = BatchResult(index, item, None, error)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            lost = ModelhookError("The call was cancelled from within, by a tool or by the model's plugin.")
            result = BatchResult(index, item, None, lost)
        self._early[index if self._ordered else self._delivered] = result
        while self._delivered in self._early:
            self._pipe.put(self._early.pop(self._delivered))
            self._delivered += 1
        self._room.set()


async def _each(inputs: Iterable[Item] | AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
    if isinstance(inputs, AsyncIterable):
        async for item in inputs:
            yield item
    elif isinstance(inputs, list | tuple | range) or not is_driven(asyncio.get_running_loop()):
        for item in inputs:
            yield item
    else:  # a sync caller's iterable stays on that caller's thread, since it may be a database cursor
        end: Any = object()
        take = partial(next, await run_blocking(lambda: iter(inputs)), end)
        while (item := await run_blocking(take)) is not end:
            yield item


class AsyncBatch(_Batch[T, Item]):
    """Results for `async for`. Leaving `async with` cancels the calls under way."""

    async def __aenter__(self) -> Self:
        await self._start()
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


class Batch(_Batch[T, Item]):
    """Results for `for`. Leaving `with` cancels the calls under way."""

    def __enter__(self) -> Self:
        self._driver = Driver.borrow()
        self._driver.run(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        try:
            self._driver.run(self._pipe.close())
        finally:
            self._driver.give_back()

    def __iter__(self) -> Iterator[BatchResult[T, Item]]:
        if not self._open:
            with self:
                yield from self
        items = self._pipe.items
        while self._open and (bool(items) or self._driver.run(self._pipe.fill())):
            yield items.popleft()


def batch(
    model: str | Model,
    inputs: Iterable[Item],
    *,
    prompt: Callable[[Item], Prompt] | None = None,
    output: TypeForm[T] | Schema | None = None,
    concurrency: int = 8,
    rate_limit: RateLimit | None = None,
    ordered: bool = True,
    **options: Unpack[Options],
) -> Batch[T, Item]:
    """`generate` for each input, at most `concurrency` at a time. Inputs are read as they are needed.

    An input is a prompt, or whatever `prompt` makes one from. Results come in the order of the inputs or,
    with `ordered=False`, as they finish. `timeout` and the other options apply to each call.
    """
    return Batch(model, inputs, prompt, output, concurrency, rate_limit, ordered, dict(options))


def abatch(
    model: str | Model,
    inputs: Iterable[Item] | AsyncIterable[Item],
    *,
    prompt: Callable[[Item], Prompt] | None = None,
    output: TypeForm[T] | Schema | None = None,
    concurrency: int = 8,
    rate_limit: RateLimit | None = None,
    ordered: bool = True,
    **options: Unpack[Options],
) -> AsyncBatch[T, Item]:
    """`batch` for async code. The inputs may be an async iterable."""
    return AsyncBatch(model, inputs, prompt, output, concurrency, rate_limit, ordered, dict(options))
