"""Blocking work that stays off the event loop, and ends with its caller."""

import asyncio
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Job:
    """Lets the caller stop the work's loops, and the one process that it runs at a time."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None

    def stop(self) -> None:
        self._stopped.set()
        if self._process is not None:
            self._process.kill()

    def check(self) -> None:
        if self._stopped.is_set():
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


async def off_loop(work: Callable[[Job], T]) -> T:
    job = Job()
    thread = ThreadPoolExecutor(1, "modelhook-local")  # the loop's own few threads also resolve host names
    try:
        return await asyncio.wrap_future(thread.submit(work, job))
    finally:
        job.stop()
        thread.shutdown(wait=False)
