"""Blocking work that stays off the event loop, and ends with its caller."""

import asyncio
import contextvars
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Cancellation:
    """Lets the caller stop the work's loops, and the one process that it runs at a time."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None

    def cancel(self) -> None:
        self._cancelled.set()
        if self._process is not None:
            self._process.kill()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise asyncio.CancelledError

    @contextmanager
    def process(self, command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        process = self._process = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
        try:
            self.check()
            yield process
        finally:
            process.kill()
            with suppress(OSError), process:  # closing flushes what a dead process did not read
                pass


async def off_loop(work: Callable[[Cancellation], T]) -> T:
    """Runs `work` on a thread. A model that it calls counts toward the caller's usage and budget."""
    cancellation = Cancellation()
    thread = ThreadPoolExecutor(1, "modelhook-local")  # the loop's own few threads also resolve host names
    try:
        return await asyncio.wrap_future(thread.submit(contextvars.copy_context().run, work, cancellation))
    finally:
        cancellation.cancel()
        thread.shutdown(wait=False)
