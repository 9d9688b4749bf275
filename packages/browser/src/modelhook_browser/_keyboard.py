"""Keys as a person's browser takes them. Playwright's own reach only the page, from a US keyboard."""

import re
from collections.abc import Awaitable, Callable, Mapping

from playwright.async_api import Page

_SHORTCUTS = {
    frozenset({"F5"}): "reload",
    frozenset({"ControlOrMeta", "KeyR"}): "reload",
    frozenset({"Alt", "ArrowLeft"}): "back",
    frozenset({"Alt", "ArrowRight"}): "forward",
}
_LONG_LINE = re.compile(r"([^\n\t]{100,})")


class Keyboard:
    def __init__(self, commands: Mapping[str, Callable[[Page], Awaitable[None]]]) -> None:
        self._commands = commands
        self._held: dict[str, Page] = {}

    async def down(self, page: Page, key: str) -> None:
        if not key.isascii():
            return await page.keyboard.insert_text(key)
        key = _physical(key)
        if command := _SHORTCUTS.get(frozenset({*self._held, key})):
            return await self._commands[command](page)
        await page.keyboard.down(key)
        self._held[key] = page

    async def up(self, key: str) -> None:
        """Lets go in the tab where the key went down, which need no longer be the newest."""
        key = _physical(key)
        if (page := self._held.pop(key, None)) and not page.is_closed():
            await page.keyboard.up(key)

    async def type(self, page: Page, text: str) -> None:
        """Key by key, as pages expect, except for long lines, which would take seconds."""
        for index, piece in enumerate(_LONG_LINE.split(text.replace("\r\n", "\n"))):
            await (page.keyboard.insert_text if index % 2 else page.keyboard.type)(piece)


def _physical(key: str) -> str:
    """Playwright's name for the key itself, on which Shift has its effect."""
    if key in ("Control", "Meta"):  # a model cannot tell which of them this system's shortcuts use
        return "ControlOrMeta"
    if re.fullmatch("[a-z0-9]", key):
        return f"Digit{key}" if key.isdigit() else f"Key{key.upper()}"
    return key
