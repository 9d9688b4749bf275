"""Keeps each event loop's idle connections. httpcore's own pool visits all of them for every request."""

import asyncio
import atexit
import os
import ssl
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import suppress

import httpcore2

from .._base.sync import is_driven
from ._route import Route, parse
from ._socket import Socket

IDLE_SECONDS = 15


class Connection:
    """It opens with its first request."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.socket = Socket(route.tls)
        # httpcore changes the context that it is given, which is not safe for one that threads share.
        decoy = route.tls and ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxy = None
        if route.proxy:
            address = parse(route.proxy, "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY")
            login = [("proxy-authorization", address.login)] if address.login else []
            proxy = httpcore2.Proxy(address.url, headers=login, ssl_context=decoy)
        maker = httpcore2.AsyncConnectionPool(ssl_context=decoy, proxy=proxy, network_backend=self.socket)
        self.http = maker.create_connection(parse(route.origin).url.origin)


class Pool:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._idle: defaultdict[Route, dict[Connection, asyncio.TimerHandle]] = defaultdict(dict)
        self.lifetime = self._lifetime()

    def take(self, route: Route) -> Connection:
        idle = self._idle[route]
        while idle:
            connection, expiry = idle.popitem()
            expiry.cancel()
            if connection.socket.is_quiet:
                return connection
            connection.socket.close()
        return Connection(route)

    def give_back(self, connection: Connection) -> None:
        if connection.http.is_available() and self._loop in _pools:
            expiry = self._loop.call_later(IDLE_SECONDS, self._expire, connection)
            self._idle[connection.route][connection] = expiry
        else:
            connection.socket.close()

    def _expire(self, connection: Connection) -> None:
        self._idle[connection.route].pop(connection).cancel()
        connection.socket.close()

    async def _lifetime(self) -> AsyncGenerator[None, None]:
        # A loop closes its async generators as it shuts down, which is the one notice that it gives.
        try:
            yield
        finally:
            if _pools.pop(self._loop, None):
                for connection in [each for idle in self._idle.values() for each in idle]:
                    self._expire(connection)


_pools: dict[asyncio.AbstractEventLoop, Pool] = {}
_inherited: list[Pool] = []


async def current() -> Pool:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _close_abandoned()
        _pools[loop] = Pool(loop)
        await anext(_pools[loop].lifetime)
    if is_driven(loop):
        await asyncio.sleep(0)  # the loop stood still: let it notice connections that were closed since
    return _pools[loop]


def _close_abandoned() -> None:
    """Drops the pools of loops that were closed without shutting down."""
    for loop, pool in list(_pools.items()):
        if loop.is_closed():
            with suppress(StopIteration, RuntimeError):
                pool.lifetime.aclose().send(None)


@atexit.register
def _close_all() -> None:
    _close_abandoned()
    for loop, pool in list(_pools.items()):
        if not loop.is_running():
            loop.run_until_complete(pool.lifetime.aclose())


def _after_fork() -> None:
    _inherited.extend(_pools.values())  # the parent's connections: never used here, and never closed
    _pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
