"""One server's session, opened on demand and again after it is lost.

It lives on one background loop, since the caller's loop differs from call to call.
"""

from __future__ import annotations

import asyncio
import contextvars
import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import httpx2

from modelhook import (
    BackgroundLoop,
    ConfigError,
    DeadlineError,
    ModelhookError,
    NetworkError,
    NotStarted,
    ProviderError,
    ToolError,
    http,
)

from ._replies import mend
from ._target import Clues, Command, Endpoint, statuses

if TYPE_CHECKING:
    from mcp import Client, types

loop = BackgroundLoop("modelhook-mcp")

_MOST_PAGES = 1000
_TURNED_AWAY = {401, 403, 404, 429}
_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class _Unsent(NotStarted):
    """A new connection may get the call through."""


class _Connection:
    """The SDK wants a client entered and left by one task, so a task holds it."""

    def __init__(self, target: Command | Endpoint, start_timeout: float) -> None:
        self.clues = Clues()
        self.client: Client | None = None
        self.fault: BaseException = ConnectionError("it was closed")
        self.settled = asyncio.Event()
        self.ending = asyncio.Event()
        self._task = asyncio.create_task(self._hold(target, start_timeout), context=contextvars.Context())
        self.statuses: list[int] = []
        contextvars.Context().run(loop.submit, self._close_at_exit())  # the caller's would keep it alive

    async def _close_at_exit(self) -> None:
        """The loop then cancels this and waits, so that the SDK can end the process in its own way."""
        try:
            await asyncio.shield(self._task)
        finally:
            await self.close()

    async def close(self) -> None:
        self.ending.set()
        await asyncio.shield(self._task)

    async def _hold(self, target: Command | Endpoint, start_timeout: float) -> None:
        import anyio
        from mcp import Client

        statuses.set(self.statuses)
        try:
            async with target.open(self.clues) as streams:
                with anyio.fail_after(start_timeout) as scope:
                    ended = asyncio.create_task(self.ending.wait())
                    ended.add_done_callback(lambda _: scope.cancel())
                    # A result that departs from its tool's output schema is still the result of a run.
                    client = Client(nullcontext(streams), middleware=[mend], validate_tool_results=False)
                    async with client as self.client:
                        scope.deadline = math.inf
                        self.settled.set()
                        await anyio.sleep_forever()
        except Exception as fault:
            self.fault = fault
        finally:
            self.client = None
            self.ending.set()
            self.settled.set()


class Session:
    def __init__(self, target: Command | Endpoint, start_timeout: float) -> None:
        self._target = target
        self._start_timeout = start_timeout
        self._connection: _Connection | None = None

    async def open(self) -> tuple[_Connection, Client]:
        if self._connection is not None and self._connection.clues.has_exited():
            await self._connection.close()
        if self._connection is None or self._connection.ending.is_set():
            self._connection = _Connection(self._target, self._start_timeout)
        connection = self._connection
        await connection.settled.wait()
        if connection.client is None:
            raise self._error(connection.fault, connection.clues, connection.statuses)
        return connection, connection.client

    async def close(self) -> None:
        if self._connection is not None:
            await self._connection.close()

    async def list_tools(self, *, again: bool = True) -> list[types.Tool]:
        connection, client = await self.open()
        seen: list[int] = []
        statuses.set(seen)
        tools: list[types.Tool] = []
        cursor = None
        try:
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
            raise ValueError(f"its list of tools did not end within {_MOST_PAGES} pages")
        except Exception as fault:
            if await self._is_lost(connection, fault) and again:
                return await self.list_tools(again=False)
            raise self._error(fault, connection.clues, seen) from None

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Runs on the caller's loop. It raises `NotStarted` where the server cannot have acted."""
        try:
            return await self._open_and_call(name, arguments)
        except _Unsent:  # as when the server has restarted, and forgotten the session
            return await self._open_and_call(name, arguments)

    async def _open_and_call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            connection, client = await loop.call(self.open())
        except (ModelhookError, asyncio.CancelledError) as error:
            raise NotStarted(str(error)) from error
        return await loop.call(self._call(connection, client, name, arguments))

    async def _call(
        self, connection: _Connection, client: Client, name: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        from mcp.shared.exceptions import MCPError

        if connection.ending.is_set() or connection.clues.has_exited():
            raise _Unsent(f"The MCP server {self._target!r} has stopped.")
        seen: list[int] = []
        statuses.set(seen)
        try:
            return await client.call_tool(name, arguments)
        except Exception as fault:
            lost = await self._is_lost(connection, fault)
            if not lost and isinstance(fault, MCPError) and max(seen, default=0) <= 400:
                raise ToolError(http.scrub(fault.message, *self._target.secrets)) from None
            error = self._error(fault, connection.clues, seen)
            if _TURNED_AWAY.issuperset(seen) and (seen or isinstance(fault.__cause__, _NO_CONNECTION)):
                raise (_Unsent if lost else NotStarted)(str(error)) from error
            raise error from None

    async def _is_lost(self, connection: _Connection, fault: Exception) -> bool:
        """Whether the request lost its connection or its session. Other requests over HTTP may live on."""
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        cut_off = isinstance(fault, ConnectionClosedError)
        forgotten = isinstance(fault, SessionNotFoundError)
        if forgotten or (cut_off and isinstance(self._target, Command)):
            await connection.close()
        return cut_off or forgotten

    def _error(self, fault: BaseException, clues: Clues, seen: list[int]) -> ModelhookError:
        from mcp.shared.exceptions import ConnectionClosedError

        while inner := fault.exceptions[0] if isinstance(fault, BaseExceptionGroup) else None:
            fault = inner
        server = f"The MCP server {self._target!r}"
        reason = self._plain(str(fault.__cause__ or fault) or type(fault).__name__)
        said = f" It last wrote: {self._plain(''.join(clues.stderr))}" if clues.stderr else ""
        if isinstance(fault, TimeoutError):
            return DeadlineError(
                f"{server} did not answer within {self._start_timeout:g} s. Check that it speaks MCP, or "
                f"raise start_timeout.{said}"
            )
        if isinstance(fault, ConnectionClosedError | ConnectionError):
            return NetworkError(f"{server} has stopped or cannot be reached: {reason}.{said}")
        if isinstance(fault, OSError):
            return ConfigError(f"{server} could not be started: {reason}. Check the command and cwd.")
        if seen and seen[-1] >= 400:
            return http.status_error(seen[-1], f"{reason}. Check url= and headers=.", server)
        return ProviderError(f"{server} failed: {reason}.{said}")

    def _plain(self, text: str) -> str:
        text = http.scrub(text, *self._target.secrets)[-1000:]
        return " ".join("".join(each if each.isprintable() else " " for each in text).split())
