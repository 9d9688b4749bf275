"""Sends requests on one aiohttp session for each event loop."""

import asyncio
import atexit
import ipaddress
import os
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import suppress
from functools import lru_cache

import aiohttp
from yarl import URL

from .._errors import ConfigError, DeadlineError, ModelhookError, NetworkError
from .._sync import is_driven
from ._body import Body

CONNECT_SECONDS = 30
SILENCE_SECONDS = 20 * 60
_PROXY_VARIABLES = [
    case(f"{each}_proxy") for each in ("http", "https", "all", "no") for case in (str, str.upper)
]

_sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}
_inherited: list[object] = []


class Exchange:
    """One request and its response."""

    faults: tuple[type[Exception], ...] = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

    async def send(self, method: str, url: str, body: Body | None, headers: dict[str, str]) -> None:
        loop = asyncio.get_running_loop()
        session = (_sessions.get(loop) or await _open_session(loop))[0]
        if is_driven(loop):
            await asyncio.sleep(0)  # the loop stood still: let it notice connections that were closed since
        target, is_local = _parse(url)
        proxy = None if is_local else _proxy(target, tuple(map(os.environ.get, _PROXY_VARIABLES)))
        data: bytes | AsyncIterator[bytes] | None = body.text if body else None
        if body and (body.attachments or body.size > 1 << 20):  # a large body must not hold up the loop
            data, headers = body.pieces(), {**headers, "content-length": str(body.size)}
        self._response = await session.request(
            method,
            target,
            data=data,
            headers=headers,
            allow_redirects=False,
            proxy=proxy,
            ssl=tls_context() if target.scheme == "https" else True,
        )
        self.status = self._response.status
        self.headers: Mapping[str, str] = self._response.headers

    async def read(self) -> bytes:
        """The next bytes, or b"" at the end."""
        return await self._response.content.readany()

    async def close(self) -> None:
        self._response.release()  # closes the connection instead if the body was not read to its end

    def translate(self, fault: Exception, origin: str) -> ModelhookError:
        if isinstance(fault, aiohttp.SocketTimeoutError):
            return DeadlineError(f"{origin} sent nothing for {SILENCE_SECONDS} s.")
        if isinstance(fault, aiohttp.ClientSSLError):
            hint = "To trust another certificate authority, set SSL_CERT_FILE."
            return NetworkError(f"No secure connection to {origin}: {fault}. {hint}", retryable=False)
        if isinstance(fault, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return NetworkError(
                f"Cannot connect to {origin}: {getattr(fault, 'strerror', None) or 'timed out'}."
            )
        # The text of the others can hold a proxy's password or the request's headers.
        status = f", status {fault.status}" if isinstance(fault, aiohttp.ClientHttpProxyError) else ""
        return NetworkError(f"The connection to {origin} failed ({type(fault).__name__}{status}).")


async def _open_session(
    loop: asyncio.AbstractEventLoop,
) -> tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]:
    _close_abandoned()
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
        headers={"user-agent": "modelhook"},
    )

    async def lifetime() -> AsyncGenerator[None, None]:
        # A loop closes its async generators as it shuts down, which is the one notice that it gives.
        try:
            yield
        finally:
            if _sessions.pop(loop, None):
                await session.close()

    _sessions[loop] = session, lifetime()
    await anext(_sessions[loop][1])
    return _sessions[loop]


def _close_abandoned() -> None:
    """Drops the sessions of loops that were closed without shutting down."""
    for loop, (_, lifetime) in list(_sessions.items()):
        if loop.is_closed():
            with suppress(StopIteration, RuntimeError):
                lifetime.aclose().send(None)


@atexit.register
def _close_all() -> None:
    _close_abandoned()
    for loop, (_, lifetime) in list(_sessions.items()):
        if not loop.is_running():
            loop.run_until_complete(lifetime.aclose())


def _after_fork() -> None:
    _inherited.extend(_sessions.values())  # the parent's connections: never used here, and never closed
    _sessions.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@lru_cache(maxsize=256)
def _parse(url: str) -> tuple[URL, bool]:
    """The URL, and whether it is on this machine."""
    target = URL(url)
    try:
        return target, ipaddress.ip_address(target.host or "").is_loopback
    except ValueError:
        return target, target.host == "localhost"


@lru_cache(maxsize=256)
def _proxy(target: URL, environment: object) -> str | None:
    """`environment` only keys the cache."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(target.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{target.host}:{target.port}"):
        return None
    if proxy.startswith("socks"):
        raise ConfigError("For a SOCKS proxy, give the provider's Config an httpx client as http_client.")
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """Trusts what SSL_CERT_FILE and SSL_CERT_DIR name, or else the system's authorities, or certifi's."""
    return _tls(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))


@lru_cache(maxsize=8)
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise ConfigError(f"Cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
    if not file and not folder and not context.cert_store_stats()["x509_ca"]:
        import certifi

        context.load_verify_locations(certifi.where())
    return context
