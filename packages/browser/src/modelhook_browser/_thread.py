"""The thread on which a browser lives.

Playwright is tied to one event loop, and pages need the proxy at all times. A caller's loop may differ from
call to call and stands still between sync calls, so the browser has its own.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from modelhook import BackgroundLoop

from ._settings import Settings

if TYPE_CHECKING:
    from ._session import Session

T = TypeVar("T")

_CLOSE_SECONDS = 120


class BrowserThread:
    def __init__(self, settings: Settings) -> None:
        self.pid = os.getpid()
        self.started: Future[Session] = Future()
        self.started.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it
        self._loop = BackgroundLoop("modelhook-browser")
        self._loop.submit(self._live(settings))

    async def call(self, work: Callable[[Session], Coroutine[Any, Any, T]]) -> T:
        """Runs `work` here, for a caller on any loop."""
        return await self._loop.call(work(await asyncio.wrap_future(self.started)))

    def close(self) -> None:
        self._loop.close(_CLOSE_SECONDS)

    async def _live(self, settings: Settings) -> None:
        # A start that is under way is waited for, so that there is a whole Chromium to close.
        stack = AsyncExitStack()
        starting = asyncio.create_task(self._start(settings, stack))
        try:
            await asyncio.Event().wait()
        finally:
            await starting
            with suppress(Exception):  # Chromium had quit already
                await stack.aclose()

    async def _start(self, settings: Settings, stack: AsyncExitStack) -> None:
        try:
            from ._session import open_session  # Playwright is slow to import

            self.started.set_result(await stack.enter_async_context(open_session(settings)))
        except Exception as error:
            self.started.set_exception(error)
