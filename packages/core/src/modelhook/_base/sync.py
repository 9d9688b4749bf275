"""Drives the async code for sync callers, and runs blocking code for the async code."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import selectors
import sys
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from .ctrl_c import CtrlC, interruptibly
from .process import allow_for_gevent, keep_for_parent

T = TypeVar("T")

_CLEAN_UP_SECONDS = 5
_IDLE_SECONDS = 5
_MOST_IDLE_DRIVERS = 32
_CROWD = 8  # this many sync calls at once are a server or a pool, and no script
_MOST_BLOCKING_THREADS = 256


class Driver:
    """A lasting event loop, lent to one sync call at a time so that its connections outlive the call.

    A call is not tied to a thread: a stream may be read from several in turn, and a thread that ends
    leaves nothing to clean up.
    """

    def __init__(self) -> None:
        # Unlike epoll and kqueue, poll keeps no state in the kernel that a forked child could disturb.
        poll = getattr(selectors, "PollSelector", None)
        self.loop = asyncio.SelectorEventLoop(poll()) if poll else asyncio.new_event_loop()
        self.loop.set_task_factory(self._new_task)
        self.jobs: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self.idle_since = 0.0
        self._tasks: dict[asyncio.Task[Any], None] = {}  # the unfinished ones, oldest first
        self._helper = ThreadPoolExecutor(1, "modelhook-loop")
        self._interrupted = False
        self._ctrl_c = CtrlC(self.loop)
        _drivers[self.loop] = self

    @staticmethod
    def borrow() -> Driver:
        try:
            return _idle.pop()
        except IndexError:
            return Driver()

    def give_back(self, clean_up: Coroutine[Any, Any, None] | None = None) -> None:
        """Ends the call. As in `asyncio.run`, tasks that it left behind are cancelled."""
        if self.loop not in _drivers:  # borrowed before a fork, so the parent cleans up
            return clean_up.close() if clean_up else None
        try:
            if clean_up is not None:
                with suppress(TimeoutError):
                    self.run(asyncio.wait_for(clean_up, _CLEAN_UP_SECONDS if self._interrupted else None))
            if self._tasks:
                with self._ctrl_c:
                    self._cancel(*self._tasks)
        finally:
            # An exception from a signal can strike inside asyncio, and leave a task that never wakes.
            if self._interrupted or self._tasks or len(_idle) >= _MOST_IDLE_DRIVERS:
                self.close()
            else:
                self.idle_since = time.monotonic()
                _idle.append(self)
                _expire_later()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` to its end, and between loop steps the blocking jobs that it asks for."""
        with self._ctrl_c:
            before, self._interrupted = self._interrupted, True  # until the work has ended
            task = self.loop.create_task(work)
            task.add_done_callback(self._stop)
            try:
                while task in self._tasks:
                    self._step()
                    self._run_jobs()
                    self._ctrl_c.check()
            except BaseException:  # Ctrl-C: let the work release what it holds
                self._cancel(
                    task, next(iter(self._tasks), task)
                )  # a stream's task is older than its reader's
                if task.done() and not task.cancelled():
                    task.exception()
                raise
            self._interrupted = before
            return task.result()

    def close(self) -> None:
        try:
            self._cancel(*self._tasks, seconds=1)
            self.run(self.loop.shutdown_asyncgens())
        finally:
            del _drivers[self.loop]
            self.loop.close()
            self._helper.shutdown()

    def _new_task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def _cancel(self, *tasks: asyncio.Task[Any], seconds: float | None = None) -> None:
        """Drops the jobs that have not begun, and gives the tasks a few seconds to clean up."""
        if not tasks:
            return
        for task in set(tasks):
            task.cancel()
            task.add_done_callback(self._stop)
        while self.jobs:
            self.jobs.popleft()[1].cancel()
        limit = self.loop.call_later(min(seconds or _CLEAN_UP_SECONDS, _CLEAN_UP_SECONDS), self.loop.stop)
        try:
            while any(task in self._tasks for task in tasks) and self.loop.time() < limit.when():
                self._step()
                self._run_jobs()
        finally:
            limit.cancel()

    def _stop(self, _: object) -> None:
        self.loop.stop()

    def _step(self) -> None:
        allow_for_gevent()
        sniffio = sys.modules.get("sniffio")  # trio claims its thread there, and httpcore believes it
        if asyncio._get_running_loop() is None and not (sniffio and sniffio.thread_local.name):
            return self.loop.run_forever()
        stepping = self._helper.submit(self.loop.run_forever)  # this thread's own loop is running
        try:
            stepping.result()
        except BaseException:
            self.loop.call_soon_threadsafe(self.loop.stop)
            wait([stepping])
            raise

    def _run_jobs(self) -> None:
        while self.jobs:
            self._ctrl_c.check()
            job, future = self.jobs[0]  # it stays here while it runs, so that Ctrl-C cancels it
            if not future.done():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            self.jobs.popleft()


_drivers: dict[asyncio.AbstractEventLoop, Driver] = {}
_idle = deque[Driver]()
_expiring = threading.Lock()
_timer: threading.Timer | None = None


@cache
def _workers() -> ThreadPoolExecutor:
    """Made on first use, which is after gevent has patched the queue that it waits on."""
    return ThreadPoolExecutor(_MOST_BLOCKING_THREADS, "modelhook-tool")


def _expire_later() -> None:
    """An idle loop stands still, so a thread closes the spare ones. A script has none, and gets no thread."""
    global _timer
    if len(_idle) > 1 and _expiring.acquire(blocking=False):
        timer = threading.Timer(_IDLE_SECONDS, _expire)
        timer.daemon = True
        with suppress(RuntimeError):  # Python is exiting
            timer.start()
            _timer = timer


def _expire() -> None:
    try:
        for driver in list(_idle)[:-1]:
            if time.monotonic() - driver.idle_since >= _IDLE_SECONDS:
                with suppress(ValueError):  # it was borrowed meanwhile
                    _idle.remove(driver)
                    driver.close()
    finally:
        _expiring.release()
    _expire_later()


def _after_fork() -> None:
    """The parent's loops hold its connections, so the child must neither run nor close them."""
    global _expiring, _timer
    keep_for_parent(*_drivers.values())
    _drivers.clear()
    _idle.clear()
    _expiring, _timer = threading.Lock(), None
    _workers.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@atexit.register
def close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()
    if _timer is not None:  # it may be closing one
        _timer.cancel()
        _timer.join(1)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine from sync code: in any thread, inside a running loop, or after a fork."""
    driver = Driver.borrow()
    try:
        return driver.run(work)
    finally:
        driver.give_back()


def is_driven(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether this loop serves sync calls, and so stands still between them."""
    return loop in _drivers


def is_crowded() -> bool:
    """Whether many sync calls are under way at once, or lately were."""
    return len(_drivers) >= _CROWD


async def run_blocking(function: Callable[[], T], *, on_thread: bool = False) -> T:
    """Runs blocking code on the sync caller's thread or, for an async caller, on a worker thread.

    `on_thread` always takes a worker, so that the wait can be given up while the code still runs.
    """
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()

    def job() -> T:
        try:
            return context.run(interruptibly, function)
        except StopIteration as error:  # a future cannot hold it, and would never finish
            raise RuntimeError("StopIteration was raised") from error

    driver = _drivers.get(loop)
    if on_thread or driver is None:
        return await loop.run_in_executor(_workers(), job)
    future: asyncio.Future[T] = loop.create_future()
    driver.jobs.append((job, future))
    loop.stop()
    result = await future
    await asyncio.sleep(0)  # a deadline that passed meanwhile takes effect here
    return result


async def iterate_in_thread(items: Iterator[T]) -> AsyncGenerator[T, None]:
    """Reads a blocking iterator on one thread of its own, and closes it there."""
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()
    end: Any = object()
    thread = ThreadPoolExecutor(1, "modelhook-iterator")
    blocked = False
    try:
        while True:
            blocked = True
            item = await loop.run_in_executor(thread, context.run, lambda: next(items, end))
            blocked = False
            if item is end:
                return
            yield item
    finally:
        closing = thread.submit(context.run, getattr(items, "close", lambda: None))
        thread.shutdown(wait=False)
        if not blocked:  # otherwise it closes when its blocking step returns, which no deadline waits for
            await asyncio.wrap_future(closing)
