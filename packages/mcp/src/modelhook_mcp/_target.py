"""Where a server is, and how to reach it."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

import httpx2

from modelhook import http

_log = logging.getLogger("modelhook_mcp")
_MAX_EVENT_BYTES = 64 * 1024**2

statuses: ContextVar[list[int]] = ContextVar("statuses")
"""Those of the POSTs made for the current request. The SDK sends each in its caller's context."""


@dataclass
class Clues:
    """What a transport saw that the SDK's errors leave out."""

    stderr: deque[str] = field(default_factory=lambda: deque(maxlen=8))
    has_exited: Callable[[], bool] = lambda: False


@dataclass(frozen=True, repr=False)
class Command:
    words: tuple[str, ...]
    env: Mapping[str, str]
    cwd: str | None

    def __repr__(self) -> str:
        return PurePath(self.words[0]).name  # the arguments may hold a key

    @property
    def secrets(self) -> list[str]:
        return [each for each in self.env.values() if len(each) >= 8]  # shorter ones are settings

    @asynccontextmanager
    async def open(self, clues: Clues) -> AsyncIterator[Any]:
        from mcp import StdioServerParameters, stdio_client

        def drain() -> None:
            with open(reading, encoding="utf-8", errors="replace") as lines:
                while line := lines.readline(10_000):
                    clues.stderr.append(line)
                    _log.info("%r: %r", self, http.scrub(line.rstrip(), *self.secrets))

        command, *args = self.words
        parameters = StdioServerParameters(command=command, args=args, env=dict(self.env), cwd=self.cwd)
        reading, writing = os.pipe()
        reader = threading.Thread(target=drain, name="modelhook-mcp-stderr", daemon=True)
        reader.start()
        try:
            with open(writing, "w") as errlog:
                async with stdio_client(parameters, errlog) as streams:
                    incoming: Any = streams[0]  # the SDK closes its other end with the process's stdout
                    clues.has_exited = lambda: not incoming.statistics().open_send_streams
                    yield streams
        finally:
            for _ in range(50):  # a descendant of the server may keep the pipe open
                if reader.is_alive():
                    await asyncio.sleep(0.01)


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: Mapping[str, str]

    def __repr__(self) -> str:
        parts = urlsplit(self.url)  # the rest may hold a key
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    @property
    def secrets(self) -> list[str]:
        parts = urlsplit(self.url)
        tokens = [value.rpartition(" ")[2] for value in self.headers.values()]
        return [each for each in (*tokens, parts.query) if len(each) >= 8] + [parts.password or ""]

    @asynccontextmanager
    async def open(self, clues: Clues) -> AsyncIterator[Any]:
        from mcp.client.streamable_http import streamable_http_client

        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                statuses.get([]).append(response.status_code)

        async with (
            httpx2.AsyncClient(
                headers=self.headers,
                verify=http.tls_context(),
                trust_env=not http.is_loopback(self.url),
                timeout=httpx2.Timeout(30, read=20 * 60),
                event_hooks={"response": [note]},
            ) as client,
            streamable_http_client(
                self.url,
                http_client=client,
                max_sse_event_size=_MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams
