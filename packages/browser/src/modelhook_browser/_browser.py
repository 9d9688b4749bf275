"""The public `Browser`."""

from __future__ import annotations

import asyncio
import os
import weakref
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

from modelhook import Screenshot, run_sync

from ._guard import Guard
from ._settings import BLANK, Settings
from ._thread import BrowserThread

if TYPE_CHECKING:
    from playwright.async_api import Page

    from ._session import Session

Button = Literal["left", "middle", "right"]


class Browser:
    """Chromium with a fresh profile, as a `modelhook.WebComputer`. Use it in `with` or `async with`.

    Args:
        url: The first page.
        allow: The public hosts that it may reach: "example.com", "*.example.com" or "*", with a port or not.
        allow_private: The hosts that it may reach at a loopback or private address, written the same way.
        size: The width and height of the page, in pixels.
        timeout: The seconds that a page gets to load or respond.
        headless: False shows the window.
        sandbox: Chromium's own sandbox, which root cannot have.
        executable: A Chromium or Chrome. By default MODELHOOK_CHROMIUM, Playwright's own, or one on PATH.
    """

    _thread: BrowserThread | None = None

    def __init__(
        self,
        url: str = BLANK,
        *,
        allow: Iterable[str] = ("*",),
        allow_private: Iterable[str] = (),
        size: tuple[int, int] = (1440, 900),
        timeout: float = 30,
        headless: bool = True,
        sandbox: bool = True,
        executable: str | os.PathLike[str] | None = None,
    ) -> None:
        path = None if executable is None else str(executable)
        self._settings = Settings(url, Guard(allow, allow_private), size, timeout, headless, sandbox, path)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same options, and starts a Chromium of its own."""
        return {"_settings": self._settings}

    def __enter__(self) -> Self:
        return run_sync(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        try:
            await asyncio.wrap_future(self._running().started)
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def close(self) -> None:
        """Ends Chromium and removes its profile. The next use starts afresh."""
        if self._thread:
            self._thread = None
            self._finalize()

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)

    @property
    def size(self) -> tuple[int, int]:
        return self._settings.size

    async def screenshot(self) -> Screenshot:
        return await self._running().call(lambda session: session.screenshot())

    async def move_mouse(self, x: int, y: int) -> None:
        await self._act(lambda _, page: page.mouse.move(x, y))

    async def mouse_down(self, button: Button = "left", count: int = 1) -> None:
        await self._act(lambda _, page: page.mouse.down(button=button, click_count=count))

    async def mouse_up(self, button: Button = "left", count: int = 1) -> None:
        await self._act(lambda _, page: page.mouse.up(button=button, click_count=count))

    async def scroll(self, right: int, down: int) -> None:
        await self._act(lambda _, page: page.mouse.wheel(right, down))

    async def key_down(self, key: str) -> None:
        await self._act(lambda session, page: session.keyboard.down(page, key))

    async def key_up(self, key: str) -> None:
        await self._act(lambda session, _: session.keyboard.up(key))

    async def type_text(self, text: str) -> None:
        await self._act(lambda session, page: session.keyboard.type(page, text))

    async def navigate(self, url: str) -> None:
        await self._act(lambda session, page: session.navigate(page, url))

    async def go_back(self) -> None:
        await self._act(lambda session, page: session.go_back(page))

    async def go_forward(self) -> None:
        await self._act(lambda session, page: session.go_forward(page))

    async def _act(self, action: Callable[[Session, Page], Awaitable[object]]) -> None:
        await self._running().call(lambda session: session.act(lambda page: action(session, page)))

    def _running(self) -> BrowserThread:
        if self._thread is None or self._thread.pid != os.getpid():
            self._thread = BrowserThread(self._settings)
            self._finalize = weakref.finalize(self, self._thread.close)  # also when Python exits
        return self._thread
