"""An asyncio socket in the shape that httpcore asks for. Its own, on anyio, costs more for each packet."""

import asyncio
import ssl
from typing import Any, Self, cast

import aiohappyeyeballs
import httpcore2

from ._dns import look_up

_BUFFER_BYTES = 1 << 16
_REFUSALS = (b"HTTP/1.1 3", b"HTTP/1.1 4", b"HTTP/1.1 5")


class Socket(asyncio.Protocol, httpcore2.AsyncNetworkBackend, httpcore2.AsyncNetworkStream):
    """One connection. httpcore opens it, and then writes and reads in turn."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.may_wait = True
        self._tls = tls  # in place of the context that httpcore passes
        self._loop = asyncio.get_running_loop()
        self._tcp = self._transport = asyncio.Transport()  # TLS replaces the second
        self._unsent = b""  # held back, so that a small request leaves in one packet
        self._received = bytearray()
        self._waiter: asyncio.Future[None] | None = None
        self._is_open = self._is_full = False
        self._fault: Exception | None = None

    @property
    def is_quiet(self) -> bool:
        """Whether it is open, with nothing to read."""
        return self._is_open and not self._received

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._transport.abort()

    # Called by httpcore.

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> Self:
        try:
            async with asyncio.timeout(timeout):
                addresses = await look_up(host, port)
                opened = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
                await self._loop.create_connection(lambda: self, sock=opened)
        except OSError as error:
            raise httpcore2.ConnectError(error.strerror or str(error) or "timed out") from error
        return self

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> Self:
        assert self._tls
        if not self.is_quiet:  # what came in the clear must not pass for a secure reply
            raise httpcore2.ConnectError("it answered or hung up before the TLS handshake")
        try:
            secured = await self._loop.start_tls(
                self._transport,
                self,
                self._tls,
                server_hostname=server_hostname,
                ssl_handshake_timeout=timeout,
            )
        except OSError as error:
            raise httpcore2.ConnectError(str(error) or "it hung up during the TLS handshake") from error
        self._transport = secured or self._transport
        return self

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer
        while len(self._unsent) >= _BUFFER_BYTES:
            await (self._wait(timeout) if self._is_full and self._is_open else asyncio.sleep(0))
            if not self._is_open or self._received.startswith(_REFUSALS):
                self._unsent = b""
                raise httpcore2.WriteError  # httpcore goes on to read the server's reason
            if not self._is_full:
                self._flush()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._flush()
        while self.is_quiet:
            await self._wait(timeout)
        if self._fault and not self._received:
            raise self._fault
        # The last byte goes by itself, so that anything sent after a reply leaves a trace here. Hidden in
        # httpcore's buffer, it would pass for the next reply.
        size = min(max_bytes, len(self._received) - 1 or 1)
        data = bytes(self._received[:size])
        del self._received[:size]
        if self.is_quiet:
            self._tcp.resume_reading()
        return data

    async def aclose(self) -> None:
        self.close()

    def _flush(self) -> None:
        if self._unsent and self._is_open:
            self._transport.write(self._unsent)
        self._unsent = b""

    async def _wait(self, timeout: float | None) -> None:
        if not (timeout and self.may_wait):
            raise httpcore2.TimeoutException
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(timeout, self._wake, httpcore2.TimeoutException)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _wake(self, error: type[Exception] | None = None) -> None:
        if not self._waiter or self._waiter.done():
            return
        if error:
            self._waiter.set_exception(error)
        else:
            self._waiter.set_result(None)

    # Called by asyncio.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._tcp = self._transport = cast(asyncio.Transport, transport)
        self._is_open = True

    def data_received(self, data: bytes) -> None:
        if len(self._received) > _BUFFER_BYTES:
            self._tcp.pause_reading()  # uvloop's TLS layer drops what it holds if it is paused at the end
        self._received += data
        self._wake()

    def eof_received(self) -> None:
        self._is_open = False
        self._loop.call_soon(self._transport.abort)  # a plain close would wait to send the rest of a request
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_open, self._fault = False, exc
        self._wake()

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._is_full = False
        self._wake()
