"""Finds and starts Chromium, with a throwaway profile and the proxy as its only way out."""

import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from playwright.async_api import Browser, BrowserContext, BrowserType, Error, ProxySettings, async_playwright

from modelhook import ConfigError

from ._guard import Guard
from ._proxy import Proxy
from ._settings import Settings

_COMMANDS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_HOW_TO_GET = (
    "Run `playwright install chromium`, install your system's chromium package, or give the path of a "
    "Chromium or Chrome as executable= or in MODELHOOK_CHROMIUM."
)
SWITCHES = [
    # UDP does not pass through the proxy. Chrome and its headless shell each read one WebRTC switch.
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-background-networking",
    "--autofill-server-url=data:,",  # or it tells Google the shape of every form
    "--disable-smooth-scrolling",
]
# The list of a native <select> is a window of its own, which no screenshot shows and no click reaches.
_SELECTS_IN_PAGE = """{
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("select:not([multiple], [size]), ::picker(select) {appearance: base-select !important}");
  document.adoptedStyleSheets.push(sheet);
}"""
# Chromium asks before it starts another program for a link, except for mail.
_NO_MAIL_PROGRAM = """{
  const stop = (event, url) => url?.startsWith?.("mailto:") && event.preventDefault();
  addEventListener("click", event => event.composedPath().forEach(each => stop(event, each.href)), true);
  window.navigation?.addEventListener("navigate", event => stop(event, event.destination.url));
}"""


def find(chosen: str | None, playwrights: str) -> str:
    """The path of the chosen browser; else Playwright's own, or one on PATH."""
    chosen = chosen or os.environ.get("MODELHOOK_CHROMIUM")
    for each in [os.path.expanduser(chosen)] if chosen else [playwrights, *_COMMANDS]:
        if path := shutil.which(each):
            return path
    problem = f"There is no program at {chosen}." if chosen else "No Chromium was found."
    raise ConfigError(f"{problem} {_HOW_TO_GET}")


def _through(proxy: str) -> ProxySettings:
    return {"server": proxy, "bypass": "<-loopback>"}  # by default, loopback goes round a proxy


def _is_root() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0


@asynccontextmanager
async def launched(settings: Settings, proxy: Proxy) -> AsyncIterator[BrowserContext]:
    dead_end = Proxy(Guard((), ()))  # for Chromium's calls home, some of which no switch turns off
    async with AsyncExitStack() as stack:
        folder = tempfile.mkdtemp(prefix="modelhook-")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        for_pages, for_itself = [
            await stack.enter_async_context(each.serving()) for each in (proxy, dead_end)
        ]
        playwright = await stack.enter_async_context(async_playwright())
        browser = await stack.enter_async_context(
            await _start(playwright.chromium, settings, for_itself, folder)
        )
        width, height = settings.size
        context = await browser.new_context(
            viewport={"width": width, "height": height}, accept_downloads=False, proxy=_through(for_pages)
        )
        context.set_default_timeout(0)  # the session has one limit for everything
        await context.add_init_script(_SELECTS_IN_PAGE + _NO_MAIL_PROGRAM)
        yield context


def _environment(folder: str) -> dict[str, str | float | bool]:
    # Chromium would leave crash reports and desktop settings in the home folder.
    changes = {"CHROME_CONFIG_HOME": folder, "GSETTINGS_BACKEND": "memory"}
    if sys.platform == "linux" and (nothing := shutil.which("true")):
        for name in "xdg-email", "xdg-open":  # how it starts other programs
            os.symlink(nothing, os.path.join(folder, name))
        changes["PATH"] = os.pathsep.join([folder, *os.get_exec_path()])
    return {**os.environ, **changes}


async def _start(chromium: BrowserType, settings: Settings, proxy: str, folder: str) -> Browser:
    path = find(settings.executable, chromium.executable_path)
    try:
        return await chromium.launch(
            executable_path=path,
            headless=settings.headless,
            chromium_sandbox=settings.sandbox and not _is_root(),  # as root it cannot start with one
            proxy=_through(proxy),
            args=SWITCHES,
            ignore_default_args=["--hide-scrollbars"],  # they tell the model that there is more
            env=_environment(folder),
            handle_sigint=False,  # Ctrl-C is for the caller, who may carry on
        )
    except Error as error:
        fix = _HOW_TO_GET if settings.headless else "With headless=False it needs a display."
        if "sandboxing failed" in error.message or "No usable sandbox" in error.message:
            fix = "Its sandbox needs user namespaces. Allow them or, in a container, pass sandbox=False."
        raise ConfigError(f"{path} did not start. {fix}") from error
