"""Reads web pages."""

from __future__ import annotations

import asyncio
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelhook import Citation, ConfigError, Tool, ToolContext, ToolError, ToolOutput, Toolset

from .._builtin import builtin, check_limits
from .._cancellation import Cancellation, off_loop
from .._reading.reader import Reader, Unreadable

if TYPE_CHECKING:
    from .fetch import Download

_DESCRIPTION = "Read the text of web pages and PDFs."
_MOST_URLS = 20


@dataclass(frozen=True, kw_only=True)
class UrlContext(Toolset):
    """Reads HTML, PDF and text from URLs that the user wrote, at public addresses."""

    any_url: bool = False
    """Also fetch URLs that the model chose. It can then send what it knows to any site."""
    allow_networks: Sequence[str] = ()
    """Addresses or ranges, such as "10.2.0.0/16", that may be reached though they are not public."""
    timeout: float = 20
    """Seconds to download a page, and again to parse it."""
    max_bytes: int = 20 * 1024**2
    """The largest download, once decompressed."""
    max_characters: int = 40_000
    """How much of a page's text the model gets. A page that was cut says so."""

    def __post_init__(self) -> None:
        check_limits(timeout=self.timeout, max_bytes=self.max_bytes, max_characters=self.max_characters)
        try:
            list(map(ipaddress.ip_network, self.allow_networks))
        except (ValueError, TypeError) as error:
            raise ConfigError(f"allow_networks takes a list of IP addresses or ranges: {error}.") from None

    async def list_tools(self) -> list[Tool]:
        urls = {
            "type": "array",
            "items": {"type": "string"},
            "description": "The full URLs, exactly as given.",
        }
        # Opening a link can have an effect, such as confirming an order.
        return [builtin("url_context", _DESCRIPTION, self._run, repeatable=False, urls=urls)]

    async def _run(self, urls: list[str], context: ToolContext) -> ToolOutput:
        from .fetch import download
        from .guard import trusted_urls

        urls = list(dict.fromkeys(urls))
        if not 0 < len(urls) <= _MOST_URLS:
            raise ToolError(f"Give between 1 and {_MOST_URLS} URLs.")
        written = None if self.any_url else await off_loop(lambda _: trusted_urls(context.messages))
        networks = list(map(ipaddress.ip_network, self.allow_networks))
        downloads = await asyncio.gather(
            *(download(url, written, networks, self.timeout, self.max_bytes) for url in urls)
        )
        pages = await off_loop(lambda cancellation: self._read(downloads, cancellation))
        citations = [
            Citation("url", page.get("title"), page["url"], excerpt=page["text"][:500])
            for page in pages
            if page["status"] == "ok"
        ]
        return ToolOutput({"pages": pages}, citations=citations, is_error=not citations)

    def _read(self, downloads: Sequence[Download], cancellation: Cancellation) -> list[dict[str, str]]:
        with Reader(cancellation, self.timeout, self.max_characters) as reader:
            return [{"url": each.url, **self._page(each, reader)} for each in downloads]

    def _page(self, download: Download, reader: Reader) -> dict[str, str]:
        if download.status != "ok":
            return {"status": download.status, "reason": download.reason}
        try:
            document = reader.read(download.data, download.kind, download.encoding)
        except Unreadable as problem:
            return {"status": "error", "reason": str(problem)}
        text = "\n\n".join(document.pages)
        if not text.strip():
            return {"status": "error", "reason": "It has no text. It may need JavaScript, which is not run."}
        page = {"status": "ok", "title": document.title, "text": text[: self.max_characters]}
        page["note"] = document.flaw
        if len(text) > self.max_characters:
            cut = f"Only the first {self.max_characters} characters are shown."
            page["note"] = f"{cut} {document.flaw}".strip()
        return {key: value for key, value in page.items() if value}
