"""A running browser: its tabs, and what the model should know of them. It lives on one event loop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import BrowserContext, CDPSession, Dialog, Error, Page, Request

from modelhook import ConfigError, PluginError, Screenshot, ToolError

from ._chromium import launched
from ._keyboard import Keyboard
from ._proxy import Proxy
from ._settings import BLANK, Settings, web_url

_log = logging.getLogger("modelhook_browser")

_ERROR_PAGE = "chrome-error:"
_SHOWN = ("http:", "https:", "blob:", BLANK, _ERROR_PAGE)
_QUIET_SECONDS = 0.1
_MOST_SETTLING_SECONDS = 3
_MOST_CAPTURES = 3
_MOST_TABS = 10
_MOST_NOTES = 10
_LONGEST_NOTE = 500
_LONGEST_URL = 2000


@asynccontextmanager
async def open_session(settings: Settings) -> AsyncIterator["Session"]:
    proxy = Proxy(settings.guard)
    async with launched(settings, proxy) as context:
        assert context.browser
        session = Session(context, await context.browser.new_browser_cdp_session(), proxy, settings.timeout)
        try:
            await session.act(lambda page: session.navigate(page, settings.url))
        except ToolError as error:
            raise ConfigError(f"The browser cannot open its first page. {error}") from None
        yield session


class Session:
    def __init__(self, context: BrowserContext, devtools: CDPSession, proxy: Proxy, timeout: float) -> None:
        self.keyboard = Keyboard({"reload": self.reload, "back": self.go_back, "forward": self.go_forward})
        self._context = context
        self._devtools = devtools
        self._proxy = proxy
        self._timeout = timeout
        self._notes: list[str] = []
        self._logged: set[str] = set()
        self._loading: set[Request] = set()  # begun since the last screenshot
        self._quiet_at = 0.0
        self._page_changes = 0
        self._failed_url = BLANK
        self._looked = False  # the first input after a screenshot begins a new step
        self._dismissed: set[str] = set()  # the questions of this step
        self._to_accept: set[str] = set()  # and those of the one before
        context.on("page", self._on_page)
        context.on("dialog", self._on_dialog)
        context.on("request", self._on_request)
        context.on("requestfinished", self._on_finished)
        context.on("requestfailed", self._on_failed)

    async def act(self, action: Callable[[Page], Awaitable[object]]) -> None:
        """Does something in the newest tab. What goes wrong there is for the model to hear."""
        if self._looked:
            self._looked, self._to_accept, self._dismissed = False, self._dismissed, set()
        page = await self._page()
        try:
            async with asyncio.timeout(self._timeout):
                await action(page)
        except TimeoutError:
            await self._stop_loading()
            raise ToolError(f"The page did not respond within {self._timeout:g} s.") from None
        except Error as error:
            if not page.is_closed():  # a click may close its own tab
                raise ToolError(error.message.partition("\n")[0].split(": ", 1)[-1]) from None
        finally:
            self._quiet_at = time.monotonic() + _QUIET_SECONDS

    async def screenshot(self) -> Screenshot:
        png = None
        for left in reversed(range(_MOST_CAPTURES)):
            if not left and not png:  # tabs that share a process hang or crash together
                await asyncio.gather(*map(self._close, self._context.pages))
            await self._settle()
            page = await self._page()
            changes = self._page_changes
            png = await self._capture(page)
            if png and changes == self._page_changes:  # a busy machine can be late to start a navigation
                break
        if png is None:
            raise PluginError("Chromium gives no screenshot. Close this Browser and open it again.")
        url = self._failed_url if page.url.startswith(_ERROR_PAGE) else page.url
        notes, self._notes = self._notes, []
        self._looked = True
        return Screenshot(png, url[:_LONGEST_URL], tuple(dict.fromkeys(notes)))

    async def navigate(self, page: Page, text: str) -> None:
        url = web_url(text)
        if url is None:
            raise ToolError("The browser opens only http and https pages.")
        await self._go(page.goto(url, wait_until="domcontentloaded"))

    async def go_back(self, page: Page) -> None:
        history = await self._ask(page, "Page.getNavigationHistory")
        if history["currentIndex"] == 0 and len(self._context.pages) > 1:
            await self._close(page)  # back to the tab that opened this one
        else:
            await self._go(page.go_back(wait_until="domcontentloaded"))

    async def go_forward(self, page: Page) -> None:
        await self._go(page.go_forward(wait_until="domcontentloaded"))

    async def reload(self, page: Page) -> None:
        await self._go(page.reload(wait_until="domcontentloaded"))

    async def _page(self) -> Page:
        browser = self._context.browser
        if not browser or not browser.is_connected():
            raise PluginError("Chromium has quit. Close this Browser and open it again.")
        if not self._context.pages:
            await self._context.new_page()
        page = self._context.pages[-1]
        if page.url and not page.url.startswith(_SHOWN):
            self._note("A tab that showed no web page was closed.")
            await self._close(page)
            return await self._page()
        return page

    async def _go(self, navigation: Awaitable[object]) -> None:
        known = len(self._notes)
        try:
            await navigation
        except Error:
            if len(self._notes) > known:  # the cause, where Chromium would only blame the proxy
                raise ToolError(self._notes.pop()) from None
            raise

    async def _ask(self, page: Page, command: str) -> Any:
        """Sends a DevTools command that Playwright has no method for."""
        devtools = await self._context.new_cdp_session(page)
        answer = await devtools.send(command)
        await devtools.detach()
        return answer

    async def _stop_loading(self) -> None:
        """A tab gives no screenshot while it waits for a server."""
        with suppress(Error, TimeoutError):
            await asyncio.wait_for(self._ask(await self._page(), "Page.stopLoading"), self._timeout)

    async def _settle(self) -> None:
        """Waits for a page that is on its way, and briefly for the rest, since some pages never go quiet."""
        start = time.monotonic()
        while self._loading or time.monotonic() < self._quiet_at or await self._tab_is_opening():
            navigating = any(map(_opens_page, self._loading))
            if time.monotonic() - start > (self._timeout if navigating else _MOST_SETTLING_SECONDS):
                if navigating:
                    self._note(f"The page did not load within {self._timeout:g} s.")
                    await self._stop_loading()
                break
            await asyncio.sleep(0.02)
        self._loading.clear()

    async def _tab_is_opening(self) -> bool:
        """Playwright tells of a new tab only once it has a page."""
        with suppress(Error):
            targets = (await self._devtools.send("Target.getTargets"))["targetInfos"]
            return sum(each["type"] == "page" for each in targets) > len(self._context.pages)
        return False

    async def _capture(self, page: Page) -> bytes | None:
        try:
            return await asyncio.wait_for(page.screenshot(caret="initial"), self._timeout)
        except (Error, TimeoutError) as error:
            if isinstance(error, TimeoutError) or "crashed" in error.message:
                self._note("The tab stopped responding, and was closed.")
                await self._close(page)
            return None

    async def _close(self, page: Page) -> None:
        """Chromium forgets to close a tab that is navigating, and Playwright's plain close asks only once."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                while not page.is_closed():
                    for again in False, True:
                        with suppress(Error, TimeoutError):
                            await asyncio.wait_for(page.close(run_before_unload=again), 0.2)

    def _note(self, text: str) -> None:
        if len(self._notes) < _MOST_NOTES:
            self._notes.append(text[:_LONGEST_NOTE])

    async def _on_page(self, page: Page) -> None:
        self._quiet_at = time.monotonic() + _QUIET_SECONDS
        self._page_changes += 1
        page.on("download", lambda _: self._note("A download was refused."))
        page.on("filechooser", lambda _: self._note("Files cannot be uploaded."))
        if len(self._context.pages) > _MOST_TABS:
            await self._close(self._context.pages[-_MOST_TABS])  # the first tab always stays

    async def _on_dialog(self, dialog: Dialog) -> None:
        """No screenshot shows a dialog, so a question gets a yes only once the model has read it."""
        accept = dialog.type in ("alert", "beforeunload") or dialog.message in self._to_accept
        self._to_accept.discard(dialog.message)
        if not accept:
            self._dismissed.add(dialog.message)
            self._note(f"A dialog was cancelled. Repeat the action to accept it. It said: {dialog.message}")
        elif dialog.type == "alert":
            self._note(f"A dialog said: {dialog.message}")
        with suppress(Error):
            await (dialog.accept(dialog.default_value) if accept else dialog.dismiss())

    def _on_request(self, request: Request) -> None:
        if request.resource_type not in ("eventsource", "media"):  # these do not end
            self._loading.add(request)
            self._page_changes += _opens_page(request)

    def _on_finished(self, request: Request) -> None:
        if request in self._loading:
            self._loading.remove(request)
            self._quiet_at = time.monotonic() + _QUIET_SECONDS

    def _on_failed(self, request: Request) -> None:
        self._on_finished(request)
        reason = self._proxy.failures.get(_target(request.url))
        if _opens_page(request) and request.failure != "net::ERR_ABORTED":
            self._failed_url = request.url
            self._note(f"The page did not load: {reason or request.failure}.")
        elif reason and reason not in self._logged and len(self._logged) < _MOST_NOTES:
            self._logged.add(reason)  # the user may have to allow a host for the site to work
            _log.warning("A part of the page did not load: %s.", reason)


def _target(url: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    return "", 0


def _opens_page(request: Request) -> bool:
    try:
        return (
            request.is_navigation_request()
            and request.frame.parent_frame is None
            and not request.frame.page.is_closed()
        )
    except Error:  # the first request of a pop-up has no frame yet
        return True
