"""The public `Browser`."""

from __future__ import annotations

import asyncio
import os
import weakref
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

from modelhook import ConfigError, Screenshot, run_sync

from ._guard import Guard
from ._settings import BLANK, Settings, hosts_of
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
            By default, only the first page's host, with or without "www.".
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
        allow: Iterable[str] | None = None,
        allow_private: Iterable[str] = (),
        size: tuple[int, int] = (1440, 900),
        timeout: float = 30,
        headless: bool = True,
        sandbox: bool = True,
        executable: str | os.PathLike[str] | None = None,
    ) -> None:
        path = None if executable is None else str(executable)
        guard = Guard(hosts_of(url) if allow is None else allow, allow_private)
        self._settings = Settings(url, guard, size, timeout, headless, sandbox, path)
        if url == BLANK and allow is None and not allow_private:
            raise ConfigError(
                'Browser needs a first page, or the hosts that it may reach. allow=["*"] is the whole web.'
            )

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
        """`close` for async code."""
        await asyncio.to_thread(self.close)

    @property
    def size(self) -> tuple[int, int]:
        """The page's width and height, in pixels."""
        return self._settings.size

    async def screenshot(self) -> Screenshot:
        """The newest tab once it has settled, with its URL and notes on dialogs and failed pages."""
        return await self._running().call(lambda session: session.screenshot())

    async def move_mouse(self, x: int, y: int) -> None:
        """Moves the mouse to this many pixels from the page's top left corner."""
        await self._act(lambda _, page: page.mouse.move(x, y))

    async def mouse_down(self, button: Button = "left", count: int = 1) -> None:
        """Presses a button where the mouse is. `count` is 2 for the second press of a double click."""
        await self._act(lambda _, page: page.mouse.down(button=button, click_count=count))

    async def mouse_up(self, button: Button = "left", count: int = 1) -> None:
        """Releases a button. Give the same `count` as to `mouse_down`."""
        await self._act(lambda _, page: page.mouse.up(button=button, click_count=count))

    async def scroll(self, right: int, down: int) -> None:
        """Scrolls what is under the mouse by this many pixels. Negative numbers go left and up."""
        await self._act(lambda _, page: page.mouse.wheel(right, down))

    async def key_down(self, key: str) -> None:
        """Presses and holds a key: one character, or a web key name such as "Enter" or "Control"."""
        await self._act(lambda session, page: session.keyboard.down(page, key))

    async def key_up(self, key: str) -> None:
        """Releases a key that `key_down` pressed."""
        await self._act(lambda session, _: session.keyboard.up(key))

    async def type_text(self, text: str) -> None:
        """Types any text into the field that has the focus."""
        await self._act(lambda session, page: session.keyboard.type(page, text))

    async def navigate(self, url: str) -> None:
        """Opens an http or https page. One that is blocked or does not load raises `ToolError`."""
        await self._act(lambda session, page: session.navigate(page, url))

    async def go_back(self) -> None:
        """Goes to the previous page. On the first page of a new tab, it closes that tab."""
        await self._act(lambda session, page: session.go_back(page))

    async def go_forward(self) -> None:
        """Goes to the next page in the tab's history."""
        await self._act(lambda session, page: session.go_forward(page))

    async def _act(self, action: Callable[[Session, Page], Awaitable[object]]) -> None:
        await self._running().call(lambda session: session.act(lambda page: action(session, page)))

    def _running(self) -> BrowserThread:
        if self._thread is None or self._thread.pid != os.getpid():
            self._thread = BrowserThread(self._settings)
            self._finalize = weakref.finalize(self, self._thread.close)  # also when Python exits
        return self._thread
