"""Drives the async code for sync callers, and runs blocking code for the async code."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import selectors
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_CLEAN_UP_SECONDS = 5
_MOST_IDLE_DRIVERS = 256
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
        self.jobs: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self.takes_jobs = True
        """If not, blocking code goes to worker threads, as for an async caller."""
        self._helper = ThreadPoolExecutor(1, "modelhook-loop")
        self._interrupted = False
        _drivers[self.loop] = self

    @staticmethod
    def borrow() -> Driver:
        try:
            return _idle.pop()
        except IndexError:
            return Driver()

    def give_back(self, clean_up: Coroutine[Any, Any, None] | None = None) -> None:
        """Ctrl-C can strike inside asyncio and leave a task that never wakes, so that loop is not reused."""
        try:
            if clean_up is not None:
                with suppress(TimeoutError):
                    self.run(asyncio.wait_for(clean_up, _CLEAN_UP_SECONDS if self._interrupted else None))
        finally:
            if self.loop not in _drivers:
                pass  # borrowed before a fork
            elif self._interrupted or len(_idle) >= _MOST_IDLE_DRIVERS:
                self.close()
            else:
                _idle.append(self)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` to its end, and between loop steps the blocking jobs that it asks for."""
        before, self._interrupted = self._interrupted, True  # until the work has ended
        task = self.loop.create_task(work)
        task.add_done_callback(self._stop)
        try:
            while not task.done():
                self._step()
                while self.jobs:
                    self._run_job(*self.jobs.popleft())
        except BaseException:  # Ctrl-C: let the work release what it holds
            self.jobs.clear()
            task.cancel()
            limit = self.loop.call_later(_CLEAN_UP_SECONDS, self.loop.stop)
            while not task.done() and self.loop.time() < limit.when():
                self._step()
            limit.cancel()
            if task.done() and not task.cancelled():
                task.exception()
            raise
        self._interrupted = before
        return task.result()

    def close(self) -> None:
        async def shut_down() -> None:
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.wait(others, timeout=1)
            await self.loop.shutdown_asyncgens()

        self.jobs.clear()
        self.run(shut_down())
        self.loop.close()
        self._helper.shutdown()
        del _drivers[self.loop]

    def _stop(self, _: object) -> None:
        self.loop.stop()

    def _step(self) -> None:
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

    @staticmethod
    def _run_job(job: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)


_drivers: dict[asyncio.AbstractEventLoop, Driver] = {}
_idle: list[Driver] = []
_inherited: list[Driver] = []
_threads = ThreadPoolExecutor(_MOST_BLOCKING_THREADS, "modelhook-tool")


def _after_fork() -> None:
    """The parent's loops hold its connections, so the child must neither run nor close them."""
    global _threads
    for driver in _drivers.values():
        driver.loop.set_exception_handler(lambda loop, context: None)
        _inherited.append(driver)
    _drivers.clear()
    _idle.clear()
    _threads = ThreadPoolExecutor(_MOST_BLOCKING_THREADS, "modelhook-tool")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine from sync code: in any thread, inside a running loop, or after a fork."""
    driver = Driver.borrow()
    try:
        return driver.run(work)
    finally:
        driver.give_back()


def run_in_background(work: Coroutine[Any, Any, T]) -> T:
    """`run_sync` for a thread that only serves the loop, which no blocking code may then hold up."""
    driver = Driver.borrow()
    driver.takes_jobs = False
    try:
        return driver.run(work)
    finally:
        driver.takes_jobs = True
        driver.give_back()


def is_driven(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether this loop serves sync calls, and so stands still between them."""
    return loop in _drivers


async def run_blocking(function: Callable[[], T], *, on_thread: bool = False) -> T:
    """Runs blocking code on the sync caller's thread or, for an async caller, on a worker thread.

    `on_thread` always takes a worker, so that the wait can be given up while the code still runs.
    """
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()

    def job() -> T:
        try:
            return context.run(function)
        except StopIteration as error:  # a future cannot hold it, and would never finish
            raise RuntimeError("StopIteration was raised") from error

    driver = _drivers.get(loop)
    if on_thread or driver is None or not driver.takes_jobs:
        return await loop.run_in_executor(_threads, job)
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
