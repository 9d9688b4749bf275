"""The background tasks of a session."""

import asyncio
from collections.abc import Awaitable


class Tasks:
    """Unlike in a `TaskGroup`, a failure never cancels the caller, who meets it on reading or sending."""

    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self.failure: BaseException | None = None
        self._running: set[asyncio.Task[None]] = set()

    def spawn(self, work: Awaitable[None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._done)
        return task

    def cancel(self, *only: asyncio.Task[None]) -> None:
        """Cancels each task at most once, so that its clean-up runs to the end."""
        self.stopping.set()
        for task in only or self._running:
            if not task.cancelling():
                task.cancel()

    async def end(self) -> None:
        while self._running:
            self.cancel()
            await asyncio.wait(self._running)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        if not task.cancelled() and (error := task.exception()) and not self.stopping.is_set():
            self.failure = error
            self.stopping.set()
