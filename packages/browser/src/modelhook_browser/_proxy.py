"""A SOCKS5 proxy on loopback, which carries all of Chromium's traffic past the guard.

Playwright's own request routing misses redirects and some workers, and cannot know where a name leads.
"""

import asyncio
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from aiohappyeyeballs import addr_to_addr_infos, start_connection

from ._guard import Guard, Refused

_NO_AUTHENTICATION = b"\x05\x00"
_CONNECT_BY_NAME = b"\x05\x01\x00\x03"  # Chromium sends IP addresses as names too
_CONNECTED = b"\x05\x00\x00\x01" + bytes(6)
_FAILED = b"\x05\x01\x00\x01" + bytes(6)
_MOST_FAILURES = 1000


class Proxy:
    def __init__(self, guard: Guard) -> None:
        self.failures: dict[tuple[str, int], str] = {}
        """Why the last connection to a host and port was not made. Chromium only learns that it failed."""
        self._guard = guard
        self._tunnels: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Gives the proxy's URL."""
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        try:
            yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for tunnel in self._tunnels:
                tunnel.cancel()
            await asyncio.gather(*self._tunnels, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        tunnel = asyncio.create_task(self._tunnel(reader, writer))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)
        tunnel.add_done_callback(lambda _: writer.close())

    async def _tunnel(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError, EOFError):
            version, methods = await reader.readexactly(2)
            if version != 5:
                return
            await reader.readexactly(methods)
            writer.write(_NO_AUTHENTICATION)
            if await reader.readexactly(4) != _CONNECT_BY_NAME:
                return
            host = (await reader.readexactly(ord(await reader.readexactly(1)))).decode("latin-1")
            port = int.from_bytes(await reader.readexactly(2))
            connection = await self._connect(host, port)
            writer.write(_CONNECTED if connection else _FAILED)
            if connection:
                far_reader, far_writer = await asyncio.open_connection(sock=connection)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _connect(self, host: str, port: int) -> socket.socket | None:
        self.failures.pop((host, port), None)
        try:
            addresses = await self._guard.addresses(host, port)
            targets = [info for each in addresses for info in addr_to_addr_infos((each, port)) or ()]
            return await start_connection(targets, happy_eyeballs_delay=0.25)
        except Refused as refusal:
            reason = f"{host}:{port} is blocked: {refusal}"
        except (OSError, ValueError) as error:
            reason = f"{host}:{port} cannot be reached: {error}"
        if len(self.failures) >= _MOST_FAILURES:
            del self.failures[next(iter(self.failures))]
        self.failures[host, port] = reason
        return None


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
