"""The thread on which a browser lives.

Playwright is tied to one event loop, and pages need the proxy at all times. A caller's loop may differ from
call to call and stands still between sync calls, so the browser has its own.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from ._settings import Settings

if TYPE_CHECKING:
    from ._session import Session

T = TypeVar("T")


class BrowserThread:
    def __init__(self, settings: Settings) -> None:
        self.pid = os.getpid()
        self.started: Future[Session] = Future()
        self.started.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=[settings], name="modelhook-browser")
        self._thread.daemon = True  # or Python would wait for it before the clean-up at exit
        self._thread.start()

    async def call(self, work: Callable[[Session], Coroutine[Any, Any, T]]) -> T:
        """Runs `work` here, for a caller on any loop."""
        session = await asyncio.wrap_future(self.started)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(session), self._loop))

    def close(self) -> None:
        if self.pid == os.getpid():  # a forked child leaves its parent's browser alone
            with suppress(RuntimeError):  # the start failed, so the loop is closed already
                self._loop.call_soon_threadsafe(self._closing.set)
            if threading.current_thread() is not self._thread:  # garbage is collected on any thread
                self._thread.join()

    def _run(self, settings: Settings) -> None:
        # At exit, early Python 3.12 refuses the thread with which a Runner tidies up.
        with suppress(RuntimeError), asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._live(settings))

    async def _live(self, settings: Settings) -> None:
        try:
            from ._session import open_session  # Playwright is slow to import

            async with open_session(settings) as session:
                self.started.set_result(session)
                await self._closing.wait()
        except Exception as error:
            if not self.started.done():  # later, it can only be that Chromium had quit before we closed it
                self.started.set_exception(error)
