"""An event loop on a thread of its own."""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from .process import allow_for_gevent, keep_for_parent

T = TypeVar("T")

_CLOSE_SECONDS = 10


class BackgroundLoop:
    """An event loop on a thread of its own, for what must live on between calls, such as a session.

    The caller's loop may differ from call to call, and stands still between sync calls. This one starts with
    the first `submit`, and runs until `close` or until Python exits. A forked child starts its own.
    """

    def __init__(self, name: str = "modelhook-background") -> None:
        self._name = name

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Starts `work` there, from any thread, with the caller's context variables.

        Cancelling the future cancels the work.
        """
        with _lock:
            if self not in _running:
                _running[self] = _Running(self._name)
            return _running[self].submit(work)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` there, for a caller on any other loop."""
        return await asyncio.wrap_future(self.submit(work))

    def close(self, timeout: float = _CLOSE_SECONDS) -> None:
        """Cancels what was submitted, and waits while it cleans up. The next `submit` starts afresh."""
        with _lock:
            running = _running.pop(self, None)
        if running is not None:
            running.close(timeout)


class _Running:
    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._submitted: set[asyncio.Task[Any]] = set()
        self._closing = asyncio.Event()
        # A daemon, or Python would wait for it before the clean-up at exit.
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        future = Future[T]()

        def start() -> None:
            task = self.loop.create_task(work)
            self._submitted.add(task)
            task.add_done_callback(finish)
            future.add_done_callback(lambda _: task.done() or self.loop.call_soon_threadsafe(task.cancel))

        def finish(task: asyncio.Task[T]) -> None:
            self._submitted.discard(task)
            error = None if task.cancelled() else task.exception()
            if task.cancelled():
                future.cancel()
            if future.set_running_or_notify_cancel():
                future.set_exception(error) if error else future.set_result(task.result())

        self.loop.call_soon_threadsafe(start)
        return future

    def close(self, timeout: float) -> None:
        self.loop.call_soon_threadsafe(self._closing.set)
        if (
            not sys.is_finalizing() and threading.current_thread() is not self._thread
        ):  # as a collector may be
            self._thread.join(timeout)

    def _run(self) -> None:
        allow_for_gevent()
        # At exit, Python 3.12 refuses the thread with which a Runner tidies up.
        with suppress(RuntimeError), asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        await self._closing.wait()
        # These end first, since their clean-up may need the tasks that they started.
        if tasks := list(self._submitted):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


_running: dict[BackgroundLoop, _Running] = {}
_lock = threading.RLock()


@atexit.register
def _close_all() -> None:
    for each in list(_running):
        each.close()


def _after_fork() -> None:
    global _lock
    keep_for_parent(*_running.values())
    _running.clear()
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
