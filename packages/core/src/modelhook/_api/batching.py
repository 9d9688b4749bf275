"""Makes a batch's calls a few at a time, and hands over their results."""

from __future__ import annotations

import asyncio
import inspect
import logging
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Iterable,
    Mapping,
)
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from typing_extensions import TypeVar

from .._base.arguments import as_list, check_count, reusable
from .._base.deadline import Deadline
from .._base.errors import ConfigError, InputError, ModelhookError
from .._base.pipe import Pipe
from .._base.sync import run_blocking
from .._content.events import Event
from .._content.messages import Prompt
from .._content.parts import ToolCall
from .._engine.middleware import RateLimit
from .._engine.reply import Reply, T
from .._engine.run import Run
from .._models.model import Handler, Model, Request, config_for
from .._models.registry import as_model
from .._tools.callables import is_async
from .chat import merged_options
from .generate import Options

Item = TypeVar("Item", default=Any)
Arguments = dict[str, Any] | ModelhookError  # one input's own, or why it has none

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


class _OffTheClock(RateLimit):
    """One call's use of a rate limit. It waits behind other inputs, which is no part of its `timeout`."""

    deadline: Deadline

    def __init__(self, shared: RateLimit) -> None:
        self._shared = shared

    def __call__(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        return self._shared._paced(request, call_next, self.deadline.extend)

    def outermost(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        return call_next(request.replace(deadline=None))  # it moves, so a retry cannot plan by it


class Batching(Generic[T, Item]):
    def __init__(
        self,
        model: str | Model,
        inputs: Iterable[Item] | AsyncIterable[Item],
        prompt: Callable[[Item], Prompt | None] | None,
        options: Callable[[Item], Options] | None,
        output: Any,
        concurrency: int,
        rate_limit: RateLimit | None,
        ordered: bool,
        shared: dict[str, Any],
    ) -> None:
        check_count("concurrency", concurrency, 1)
        if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable | AsyncIterable):
            raise InputError("A batch takes an iterable of prompts. For one prompt, use generate.")
        if prompt is not None and not callable(prompt):
            raise ConfigError("prompt= takes a function from an input to its prompt.")
        if options is not None and not callable(options):
            raise ConfigError("options= takes a function from an input to its options. See also config=.")
        if rate_limit is not None and not isinstance(rate_limit, RateLimit):
            raise ConfigError("rate_limit= takes a modelhook.RateLimit(requests, seconds).")
        self._model = as_model(model, shared.get("registry"))
        config = config_for(self._model, shared.get("config"))
        self._shared = reusable(shared) | {"output": output, "config": config}
        self._rate_limit = rate_limit
        self._approving = asyncio.Lock()
        self._run({"prompt": "?"})  # a wrong argument is raised here, and not once for each input
        self._inputs = inputs
        self._prompt = prompt
        self._options = options
        self._concurrency = concurrency
        self._ordered = ordered
        self._pipe = Pipe[BatchResult[T, Item]]()
        self._room = asyncio.Event()
        self._early: dict[int, BatchResult[T, Item]] = {}
        self._delivered = 0
        self._not_before = 0.0
        self._exit: SystemExit | None = None
        self._started = False
        self._open = False

    def _run(self, own: dict[str, Any]) -> Run:
        arguments: dict[str, Any] = merged_options(self._model, self._shared, own)
        if callable(approve := arguments.get("approve")) and not is_async(approve):
            arguments["approve"] = partial(self._approve_in_turn, approve)
        if self._rate_limit is None:
            return Run(self._model, **arguments)
        limit = _OffTheClock(self._rate_limit)
        middleware: list[Any] = [
            limit.outermost,
            *as_list("middleware", arguments.pop("middleware", None)),
            limit,
        ]
        run = Run(self._model, **arguments, middleware=middleware)
        limit.deadline = run.deadline
        return run

    def _enter(self) -> None:
        if self._started:
            raise InputError("A batch can be read once.")
        self._started = self._open = True

    async def _call(self, function: Callable[[], Any]) -> Any:
        """Runs code of the caller's that may block."""
        return await run_blocking(function)

    async def _approve_in_turn(self, approve: Callable[..., Any], call: ToolCall) -> Any:
        """It may ask a person, whose answer must not go to another question."""
        async with self._approving:
            answer = await self._call(partial(approve, call))
        return await answer if inspect.isawaitable(answer) else answer

    def _with_arguments(self, item: Item) -> tuple[Item, Arguments]:
        try:
            own = {} if self._options is None else self._options(item)
            prompt = item if self._prompt is None else self._prompt(item)
        except ModelhookError as error:  # such as a missing attachment
            return item, error
        if not isinstance(own, Mapping):
            raise ConfigError(f"The function in options= must return a dict, not {type(own).__name__}.")
        return item, {**own, "prompt": prompt}

    async def _each(self) -> AsyncGenerator[tuple[Item, Arguments], None]:
        if isinstance(self._inputs, AsyncIterable):
            async for item in self._inputs:
                yield self._with_arguments(item)
        else:
            for item in self._inputs:
                yield self._with_arguments(item)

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
        if stop := self._exit or failure:
            raise stop

    async def _feed(self, calls: asyncio.TaskGroup) -> None:
        most_ahead = self._concurrency * _ROUNDS_AHEAD
        index = 0
        async with aclosing(self._each()) as inputs:
            async for item, own in inputs:
                while self._not_before and (wait := self._not_before - time.monotonic()) > 0:
                    logging.getLogger("modelhook").warning("A batch waits %.0f s, as the server asks.", wait)
                    await asyncio.sleep(wait)
                calls.create_task(self._answer(index, item, own))
                index += 1
                while (
                    index - self._delivered - len(self._early) >= self._concurrency
                    or len(self._early) >= most_ahead
                ):
                    self._room.clear()
                    await self._room.wait()
                # Before a wait, the reader gets to see its cause, and may stop.
                if len(self._pipe.items) >= self._concurrency or self._not_before > time.monotonic():
                    await self._pipe.drained()
                if self._exit:
                    return

    async def _answer(self, index: int, item: Item, own: Arguments) -> None:
        try:
            if isinstance(own, ModelhookError):
                raise own
            run = self._run(own)
            try:
                result: BatchResult[T, Item] = BatchResult(index, item, await run.finish(), None)
            except SystemExit as stop:  # raised in a task, it would end the loop and every call on it
                self._exit = self._exit or stop
                raise run.described(ModelhookError(f"The call was stopped by {stop!r}.")) from stop
        except ModelhookError as error:
            result = BatchResult(index, item, None, error)
            if error.retry_after:
                self._not_before = max(self._not_before, time.monotonic() + error.retry_after)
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
