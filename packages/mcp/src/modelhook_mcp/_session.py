"""One server's session, opened on demand and again after it is lost. It lives on the shared loop."""

from __future__ import annotations

import asyncio
import contextvars
import math
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from modelhook import ConfigError, DeadlineError, ModelhookError, NetworkError, ProviderError, ToolError

from . import _loop
from ._target import Clues, Command, Endpoint, without

if TYPE_CHECKING:
    from mcp import Client, types

T = TypeVar("T")

_MOST_PAGES = 1000


class _Connection:
    """The SDK wants a client entered and left by one task, so a task holds it."""

    def __init__(self, target: Command | Endpoint, start_timeout: float) -> None:
        self.clues = Clues()
        self.client: Client | None = None
        self.fault: BaseException = ConnectionError("it was closed")
        self.settled = asyncio.Event()
        self.ending = asyncio.Event()
        self._task = asyncio.create_task(self._hold(target, start_timeout), context=contextvars.Context())
        _loop.sessions[self._task] = self.ending
        self._task.add_done_callback(_loop.sessions.pop)

    async def close(self) -> None:
        self.ending.set()
        await asyncio.shield(self._task)

    async def _hold(self, target: Command | Endpoint, start_timeout: float) -> None:
        import anyio
        from mcp import Client

        try:
            async with target.open(self.clues) as streams:
                with anyio.fail_after(start_timeout) as scope:
                    ended = asyncio.create_task(self.ending.wait())
                    ended.add_done_callback(lambda _: scope.cancel())
                    async with Client(nullcontext(streams)) as self.client:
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
            raise self._error(connection.fault, connection.clues)
        return connection, connection.client

    async def close(self) -> None:
        if self._connection is not None:
            await self._connection.close()

    async def list_tools(self) -> list[types.Tool]:
        async def pages(client: Client) -> list[types.Tool]:
            tools: list[types.Tool] = []
            cursor = None
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
            raise ValueError(f"its list of tools did not end within {_MOST_PAGES} pages")

        return await self._request(pages, is_call=False)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        return await self._request(lambda client: client.call_tool(name, arguments), is_call=True)

    async def _request(self, send: Callable[[Client], Awaitable[T]], is_call: bool, again: bool = True) -> T:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

        connection, client = await self.open()
        try:
            return await send(client)
        except Exception as fault:
            if isinstance(fault, ConnectionClosedError | SessionNotFoundError):
                await connection.close()
                # A call that was cut off may have taken effect, so it is never sent twice.
                if again and (not is_call or isinstance(fault, SessionNotFoundError)):
                    return await self._request(send, is_call, again=False)
            elif is_call and isinstance(fault, MCPError) and (connection.clues.status or 0) <= 400:
                raise ToolError(without(self._target.secrets, fault.message)) from None
            raise self._error(fault, connection.clues) from None

    def _error(self, fault: BaseException, clues: Clues) -> ModelhookError:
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
        if clues.status is not None and clues.status >= 400:
            from modelhook.http import status_error

            return status_error(clues.status, f"{reason}. Check url= and headers=.", server)
        return ProviderError(f"{server} failed: {reason}.{said}")

    def _plain(self, text: str) -> str:
        text = without(self._target.secrets, text)[-1000:]
        return " ".join("".join(each if each.isprintable() else " " for each in text).split())
