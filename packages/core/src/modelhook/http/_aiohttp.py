"""aiohttp as a transport for httpx. It is slow to import, so this module is imported on first use."""

import ssl
from typing import Any

import aiohttp
import httpx2
from httpx_aiohttp.httpx2 import AiohttpTransport


class _Connector(aiohttp.TCPConnector):
    def _release(self, key: Any, protocol: Any, *, should_close: bool = False) -> None:
        # An orderly end to TLS waits for the server, and leaks the socket if the loop ends first.
        if should_close or protocol.should_close:
            protocol.abort()
            should_close = True
        super()._release(key, protocol, should_close=should_close)


def transport(verify: ssl.SSLContext, proxy: httpx2.Proxy | None, limits: httpx2.Limits) -> AiohttpTransport:
    connector = _Connector(limit=0, keepalive_timeout=limits.keepalive_expiry, ssl=verify)
    # A quarter of the default buffer, which holds less for each stream and reads a burst no slower.
    session = aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**16
    )
    return AiohttpTransport(verify=verify, proxy=proxy, client=session)
