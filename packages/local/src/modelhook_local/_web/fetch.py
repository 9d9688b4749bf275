"""Downloads one URL, within the guard and the limits."""

import asyncio
import codecs
import socket
from collections.abc import Container, Sequence
from dataclasses import dataclass

import aiohttp
from yarl import URL

from modelhook.http import tls_context

from .._reading.reader import Kind
from .guard import Network, may_connect, web_url

_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript", "octet-stream")


@dataclass
class Download:
    url: str
    status: str
    reason: str = ""
    data: bytes = b""
    kind: Kind = "text"
    encoding: str | None = None


async def download(
    text: str, written: Container[URL] | None, allowed: Sequence[Network], timeout: float, max_bytes: int
) -> Download:
    url = web_url(text)
    if url is None:
        return Download(text, "error", "It is not an http or https URL.")
    shown = str(url.with_user(None))
    if written is not None and url not in written:
        return Download(shown, "unsafe", "Only a URL that the user wrote can be read. Ask the user for it.")
    refused = False

    def guarded_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        # This sees the very address to be connected to, whatever name, spelling or redirect led there.
        nonlocal refused
        family, kind, protocol, _, address = target
        if not may_connect(address[0], allowed):
            refused = True
            raise PermissionError
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(socket_factory=guarded_socket, ssl=tls_context())
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
            asyncio.timeout(timeout),
            session.get(url, headers={"user-agent": "modelhook"}) as response,
        ):
            return await _receive(shown, response, max_bytes)
    except TimeoutError:
        reason = f"It did not arrive within {timeout:g} s."
    except aiohttp.ClientConnectorError as error:
        if refused:
            return Download(
                shown, "unsafe", "It leads to an address that is neither public nor in allow_networks."
            )
        reason = (
            f"No connection could be made: {getattr(error, 'certificate_error', None) or error.os_error}."
        )
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
        reason = f"The download failed ({type(error).__name__})."
    return Download(shown, "error", reason)


async def _receive(url: str, response: aiohttp.ClientResponse, max_bytes: int) -> Download:
    if response.status >= 300:
        status = "paywall" if response.status == 402 else "error"
        return Download(url, status, f"The server answered {response.status}.")
    mime = response.content_type
    if not (mime.startswith("text/") or mime.endswith(("pdf", *_TEXT_ENDINGS))):
        return Download(url, "error", f"It is {mime[:100]}, not HTML, PDF or text.")
    data = bytearray()
    async for piece in response.content.iter_chunked(1 << 16):
        data += piece
        if len(data) > max_bytes:
            return Download(url, "error", f"It is larger than {max_bytes} bytes.")
    is_pdf = mime.endswith("pdf") or data.startswith(b"%PDF-")
    kind: Kind = "pdf" if is_pdf else "article" if "html" in mime else "text"
    return Download(url, "ok", "", bytes(data), kind, _encoding(response.charset or ""))


def _encoding(label: str) -> str | None:
    """The header's charset as browsers read it, or None to have it detected."""
    try:
        name = codecs.lookup(label).name
        b" ".decode(name, "replace")  # refuses codecs that are not for text
    except (LookupError, ValueError):
        return None
    return {"iso8859-1": "cp1252", "ascii": None, "punycode": None}.get(name, name)  # punycode is quadratic
