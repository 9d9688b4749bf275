"""Sends requests on pooled connections."""

import ssl
import zlib
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import suppress
from typing import Any

import httpcore2

from .._base.errors import DeadlineError, ModelhookError, NetworkError
from . import _pool
from ._body import Body
from ._route import parse, route_to

CONNECT_SECONDS = 30
SILENCE_SECONDS = 20 * 60
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_USUAL_HEADERS = {"user-agent": "modelhook", "accept": "*/*", "accept-encoding": "gzip"}


class Exchange:
    """One request and its response."""

    faults: tuple[type[Exception], ...] = (
        httpcore2.NetworkError,
        httpcore2.ProtocolError,
        httpcore2.ProxyError,
        httpcore2.TimeoutException,
        zlib.error,
        OSError,
    )

    async def send(self, method: str, url: str, body: Body | None, headers: dict[str, str]) -> None:
        address = parse(url)
        login = {"authorization": address.login} if address.login else {}
        headers = {"host": address.host, **_USUAL_HEADERS, **login, **headers}
        if body or method != "GET" or "content-length" in headers:
            headers["content-length"] = str(body.size if body else 0)
        request = httpcore2.Request(
            method,
            address.url,
            headers=[(name.encode(), value.encode()) for name, value in headers.items()],
            content=(body.pieces() if body.attachments else body.text) if body else None,
            extensions={
                "timeout": {"connect": CONNECT_SECONDS, "write": SILENCE_SECONDS, "read": SILENCE_SECONDS}
            },
        )
        self._pool = await _pool.current()
        self._connection = self._pool.take(route_to(address))
        try:
            self._response = await self._connection.http.handle_async_request(request)
        except BaseException:
            self._connection.socket.close()
            raise
        self.status = self._response.status
        self.headers: Mapping[str, str] = _Headers(self._response.headers)
        stream: Any = self._response.stream
        self._raw: AsyncGenerator[bytes, None] = aiter(stream)
        is_packed = self.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        self.chunks = _unpacked(self._raw) if is_packed else self._raw

    async def close(self) -> None:
        """The connection is kept if the rest of the body has already come, and otherwise closed."""
        socket = self._connection.socket
        socket.may_wait = False
        try:
            with suppress(*self.faults):
                async for _ in self._raw:
                    pass
            await self.chunks.aclose()
            await self._response.aclose()
        finally:
            socket.may_wait = True
            self._pool.give_back(self._connection)

    def translate(self, fault: Exception, origin: str) -> ModelhookError:
        if isinstance(fault, httpcore2.TimeoutException):
            return DeadlineError(f"{origin} sent nothing for {SILENCE_SECONDS} s.")
        if isinstance(fault, httpcore2.ConnectError):
            if isinstance(fault.__cause__, ssl.SSLError):
                hint = "To trust another certificate authority, set SSL_CERT_FILE."
                return NetworkError(f"No secure connection to {origin}: {fault}. {hint}", retryable=False)
            return NetworkError(f"Cannot connect to {origin}: {fault}.")
        # The text of the others can hold a proxy's password or the request's headers.
        status = f", status {str(fault)[:3]}" if isinstance(fault, httpcore2.ProxyError) else ""
        return NetworkError(f"The connection to {origin} failed ({type(fault).__name__}{status}).")


class _Headers(Mapping[str, str]):
    def __init__(self, pairs: list[tuple[bytes, bytes]]) -> None:
        self._values = {name.decode().lower(): value.decode("latin-1") for name, value in pairs}

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


async def _unpacked(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """In pieces of 1 MiB at most, so that the limit on a reply's size holds before memory is spent."""
    member = zlib.decompressobj(_GZIP_OR_ZLIB)
    async for rest in chunks:
        while (piece := member.decompress(rest, 1 << 20)) or rest:
            yield piece
            rest = member.unconsumed_tail
            if member.eof:
                rest, member = member.unused_data, zlib.decompressobj(_GZIP_OR_ZLIB)
