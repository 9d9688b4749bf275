"""One request and its response on an httpx client: ours, or the user's own, sync or async."""

import asyncio
import ssl
import sys
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator
from contextlib import closing, suppress
from typing import Any

from .._base.errors import ConfigError, DeadlineError, ModelhookError, NetworkError
from .._base.sync import iterate_in_thread
from . import _clients
from ._route import Address, route_to

CONNECT_SECONDS = 30
SILENCE_SECONDS = 20 * 60


class Exchange:
    response: Any = None
    chunks: AsyncGenerator[bytes, None]

    def __init__(self, address: Address, client: Any) -> None:
        self._address = address
        self._users = client
        self._ours: _clients.Client | None = None
        self._httpx = sys.modules["httpx2"] if client is None else _package_of(client)
        self._blocks = isinstance(client, self._httpx.Client)

    async def send(self, method: str, headers: dict[str, str], content: dict[str, Any]) -> None:
        url: Any = self._address.url
        timeout: Any = None
        if (client := self._users) is None:
            self._ours = await _clients.acquire(route_to(self._address))
            client = self._ours.httpx
            if isinstance(body := content.get("content"), bytes):
                return await self._begin(client, self._small_request(method, headers, body))
        elif client.is_closed:
            raise ConfigError("The client in http_client has been closed.")
        else:
            url = str(url)
            if client.timeout != self._httpx.Timeout(5):  # httpx's default is too short for a model
                timeout = client.timeout
        # aiohttp's clock starts once the body is sent, which a server may never allow for a large one.
        silence = asyncio.timeout(SILENCE_SECONDS if self._ours else None)
        if isinstance(pieces := content.get("content"), AsyncIterable):
            if self._blocks:
                raise ConfigError("This upload is streamed, so http_client must be an AsyncClient.")
            content = {"content": _putting_off(silence, pieces) if self._ours else pieces}
        timeout = timeout or self._httpx.Timeout(**_timeouts())
        request = client.build_request(method, url, headers=headers, timeout=timeout, **content)
        if self._blocks:
            self.chunks = iterate_in_thread(self._blocking(request))
            await anext(self.chunks)
        else:
            async with silence:
                await self._begin(client, request)

    async def _begin(self, client: Any, request: Any) -> None:
        self.response = await client.send(request, stream=True, follow_redirects=False)
        self.chunks = self.response.aiter_bytes()

    def _small_request(self, method: str, headers: dict[str, str], body: bytes) -> Any:
        """Our client has no cookies or base URL to merge in, so this spares the cost of `build_request`."""
        request = self._httpx.Request(
            method,
            self._address.url,
            headers={"host": self._address.host, **_clients.HEADERS, "content-length": str(len(body))}
            | headers,
            stream=self._httpx.ByteStream(body),
            extensions={"timeout": _timeouts()},
        )
        request.read()
        return request

    def _blocking(self, request: Any) -> Iterator[bytes]:
        """Yields once when the headers have come. A response that comes after a cancellation is closed."""
        self.response = self._users.send(request, stream=True, follow_redirects=False)
        with closing(self.response):
            yield b""
            yield from self.response.iter_bytes()

    async def close(self) -> None:
        try:
            if self.response is not None:
                await self.chunks.aclose()
                if self._blocks:
                    self.response.close()
                else:
                    await self.response.aclose()
        finally:
            if self._ours:
                await self._ours.release()

    @property
    def faults(self) -> tuple[type[Exception], ...]:
        """What the network can raise. Some of aiohttp's errors get past its transport."""
        aiohttp: Any = sys.modules.get("aiohttp")
        strays = (aiohttp.ClientError, aiohttp.http.HttpProcessingError) if aiohttp else ()
        return self._httpx.HTTPError, OSError, *strays

    def translate(self, fault: Exception) -> ModelhookError:
        """Only a failure to connect is quoted: other texts can hold a proxy's password or the headers."""
        httpx, origin = self._httpx, self._address.origin
        if isinstance(fault, httpx.ConnectTimeout):
            return NetworkError(f"Cannot connect to {origin}: timed out.")
        if isinstance(fault, httpx.TimeoutException | TimeoutError):
            if self._users is not None:
                return DeadlineError(f"{origin} did not answer within the timeout of http_client.")
            return DeadlineError(f"{origin} sent nothing for {SILENCE_SECONDS} s.")
        cause = fault.__cause__
        if isinstance(fault, httpx.ProxyError) and not isinstance(cause, OSError):
            status = getattr(cause, "status", str(fault)[:3])
            return NetworkError(f"The connection to {origin} failed (ProxyError, status {status}).")
        if not isinstance(fault, httpx.ConnectError | httpx.ProxyError) or _broke_later(cause):
            return NetworkError(f"The connection to {origin} failed ({type(cause or fault).__name__}).")
        *_, root = causes = list(_causes(fault))
        for each in reversed(causes):
            if isinstance(each, ssl.SSLError) and not isinstance(
                each, ssl.SSLEOFError | ssl.SSLWantReadError
            ):
                hint = "To trust another certificate authority, set SSL_CERT_FILE."
                return NetworkError(f"No secure connection to {origin}: {each}. {hint}", retryable=False)
        return NetworkError(f"Cannot connect to {origin}: {str(root) or type(root).__name__}.")


def _timeouts() -> dict[str, float | None]:
    return {"connect": CONNECT_SECONDS, "read": SILENCE_SECONDS, "write": SILENCE_SECONDS, "pool": None}


async def _putting_off(silence: asyncio.Timeout, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    async for piece in pieces:
        with suppress(RuntimeError):  # the response has begun
            silence.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)
        yield piece
        await asyncio.sleep(0)  # so that the loop notices a server that has hung up


def _package_of(client: Any) -> Any:
    for package in map(sys.modules.get, ("httpx2", "httpx")):
        if package and isinstance(client, package.Client | package.AsyncClient):
            return package
    raise ConfigError(f"http_client takes an httpx Client or AsyncClient, not {type(client).__name__}.")


def _broke_later(cause: BaseException | None) -> bool:
    """aiohttp's transport also reports a connection that broke as one that could not be made."""
    aiohttp = sys.modules.get("aiohttp")
    return bool(
        aiohttp
        and isinstance(cause, aiohttp.ClientError)
        and not isinstance(cause, aiohttp.ClientConnectorError)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        wrapped = next((each for each in error.args if isinstance(each, BaseException)), None)
        error = error.__cause__ or wrapped
