"""Carries items from a task to one reader."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_MOST_AHEAD = 256
_HAND_OVER_SECONDS = 0.002


async def exit_of(work: Callable[[], Awaitable[object]]) -> SystemExit | None:
    """Returns a `SystemExit` for whoever awaits the task to raise. Raised in a task, it ends the loop."""
    try:
        await work()
    except SystemExit as stop:
        return stop
    return None


class Pipe(Generic[T]):
    """The writer has a task of its own, so its deadline and clean-up never depend on who reads.

    Items that arrive together are handed over together, which spares a loop step for each.
    """

    def __init__(self) -> None:
        self.items: deque[T] = deque()
        self._task: asyncio.Task[Any] | None = None
        self._wanted = asyncio.Event()
        self._ready = asyncio.Event()
        self._due = 0.0
        self._closed = False

    def start(self, writer: Callable[[], Awaitable[object]]) -> None:
        self._task = asyncio.create_task(exit_of(writer))
        self._task.add_done_callback(lambda _: self._ready.set())

    def put(self, item: T) -> bool:
        """Adds an item. If this returns True, the writer awaits `drained` before it goes on."""
        if not self.items:
            self._wanted.clear()
            self._ready.set()
        self.items.append(item)
        return len(self.items) >= _MOST_AHEAD or time.monotonic() > self._due

    async def drained(self) -> None:
        """Waits until the reader has taken every item and asks for more."""
        if self._closed:  # the writer's cancellation was swallowed on its way
            raise asyncio.CancelledError
        handing_over = bool(self.items)
        await self._wanted.wait()
        self._due = time.monotonic() + _HAND_OVER_SECONDS if handing_over else 0

    async def fill(self) -> bool:
        """Waits for items. At the end it returns False, or raises what the writer raised."""
        assert self._task is not None
        while not self.items and not self._task.done():
            self._ready.clear()
            self._wanted.set()
            await self._ready.wait()
        if not self.items and (stop := self._task.result()):
            raise stop
        return bool(self.items)

    async def close(self) -> None:
        """Stops the writer, and waits until it has cleaned up."""
        self._closed = True
        self.items.clear()
        if self._task is not None:
            if self._task.cancel():
                await asyncio.wait([self._task])
            if not self._task.cancelled():
                self._task.exception()  # an error that the reader left before reaching
