"""Sends requests on the user's own httpx or httpx2 client, sync or async."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from .._base.errors import ConfigError, DeadlineError, ModelhookError, NetworkError
from .._base.sync import iterate_in_thread
from ._body import Body


class Exchange:
    """One request and its response."""

    def __init__(self, client: Any) -> None:
        packages = (sys.modules.get(name) for name in ("httpx", "httpx2"))
        found = [each for each in packages if each and isinstance(client, each.Client | each.AsyncClient)]
        if not found:
            raise ConfigError(
                f"http_client takes an httpx Client or AsyncClient, not {type(client).__name__}."
            )
        self._httpx = found[0]
        self._client = client
        self._is_async = inspect.iscoroutinefunction(client.send)
        self.faults: tuple[type[Exception], ...] = (self._httpx.HTTPError, OSError)

    async def send(self, method: str, url: str, body: Body | None, headers: dict[str, str]) -> None:
        client = self._client
        # httpx's default of 5 s is too short for a model, so only a timeout that the user chose applies.
        timeout = None if client.timeout == self._httpx.Timeout(5) else client.timeout
        content = b"".join([piece async for piece in body.pieces()]) if body else None
        request = client.build_request(method, url, content=content, headers=headers, timeout=timeout)
        if self._is_async:
            self._response = await client.send(request, stream=True, follow_redirects=False)
            self.chunks = self._response.aiter_bytes()
        else:
            self.chunks = iterate_in_thread(self._blocking(request))
            await anext(self.chunks)
        self.status: int = self._response.status_code
        self.headers: Mapping[str, str] = self._response.headers

    def _blocking(self, request: Any) -> Iterator[bytes]:
        """Yields once when the headers have come. A response that comes after a cancellation is closed."""
        self._response = self._client.send(request, stream=True, follow_redirects=False)
        with closing(self._response):
            yield b""
            yield from self._response.iter_bytes()

    async def close(self) -> None:
        await self.chunks.aclose()
        if self._is_async:
            await self._response.aclose()
        else:
            self._response.close()

    def translate(self, fault: Exception, origin: str) -> ModelhookError:
        if isinstance(fault, self._httpx.ConnectError | self._httpx.ConnectTimeout):
            return NetworkError(f"Cannot connect to {origin}: {fault}.")
        if isinstance(fault, self._httpx.TimeoutException):
            return DeadlineError(f"{origin} did not answer within the timeout of http_client.")
        return NetworkError(f"The connection to {origin} failed ({type(fault).__name__}).")
