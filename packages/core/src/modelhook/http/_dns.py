"""Looks up a host's addresses."""

import asyncio
import socket
from contextlib import suppress
from functools import partial
from typing import Any

_under_way: dict[tuple[object, str, int], asyncio.Future[list[Any]]] = {}


async def look_up(host: str, port: int) -> list[Any]:
    """Connections that open together share one look-up, since the loop has few threads for them."""
    ask = partial(socket.getaddrinfo, host.encode(), port, type=socket.SOCK_STREAM)
    with suppress(socket.gaierror):
        return ask(flags=socket.AI_NUMERICHOST)  # an IP address needs no thread
    loop = asyncio.get_running_loop()
    key = loop, host, port
    if key not in _under_way:
        _under_way[key] = loop.run_in_executor(None, ask)
        _under_way[key].add_done_callback(lambda _: _under_way.pop(key).exception())
    answer = _under_way[key]
    await asyncio.wait([answer])  # a call that is cancelled here leaves it to the others
    return answer.result()
