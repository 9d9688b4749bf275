"""An MCP server as a toolset."""

from __future__ import annotations

import os
import re
import shlex
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from modelhook import ConfigError, Tool, ToolCall, ToolOutput, Toolset, UnknownNameError

from ._mapping import tool_names, tool_output
from ._session import Session, loop
from ._target import Command, Endpoint

if TYPE_CHECKING:
    from mcp import types

_URL = re.compile(r"https?://[^\s/\[\]?#]*(\[[0-9a-f:.]+\](:\d+)?)?([/?#]\S*)?", re.IGNORECASE)


class Server(Toolset):
    """The tools of an MCP server: a command to start, or the `url` of a streamable HTTP endpoint.

    It connects on first use and keeps that session for every call, from any thread or event loop, until
    it is closed, dropped, or the program exits.

    Args:
        command: The program and its arguments. No shell reads them.
        env: Variables for the program, which otherwise gets only a few such as PATH and HOME.
        cwd: The program's working directory.
        headers: Sent with every request to `url`.
        only: The server's names for the tools to offer. By default, all of them.
        prefix: Put before each name, to keep two servers' tools apart.
        confirm: Which calls need approval: all, those of the named tools, or those that a function picks.
        repeatable: Which tools are safe to run again after an interruption: all, or the named ones. Any
            other call that may have reached the server is never sent again.
        timeout: Seconds that a tool may run, for all tools or by name. Then it is cancelled on the server,
            and the model is told.
        start_timeout: Seconds for the server to start and answer.
    """

    def __init__(
        self,
        *command: str | os.PathLike[str],
        url: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        only: Iterable[str] | None = None,
        prefix: str = "",
        confirm: bool | Iterable[str] | Callable[[ToolCall], bool] = False,
        repeatable: bool | Iterable[str] = False,
        timeout: float | Mapping[str, float] | None = None,
        start_timeout: float = 60,
    ) -> None:
        if not all(isinstance(each, str | os.PathLike) for each in command):
            raise ConfigError(
                'Give each word of the command as its own string: Server("uvx", "some-server").'
            )
        if not all(isinstance(each, str) for each in [*(env or {}).values(), *(headers or {}).values()]):
            raise ConfigError("The values in env= and headers= must be strings. Is a variable unset?")
        if not all(each.isascii() and each.isprintable() for each in (headers or {}).values()):
            raise ConfigError("A value in headers= has a line break or a character outside ASCII.")
        _check_seconds("start_timeout", start_timeout)
        self._timeouts = dict(timeout) if isinstance(timeout, Mapping) else {}
        self._timeout = None if isinstance(timeout, Mapping) else timeout
        for seconds in self._timeouts.values() if self._timeout is None else [self._timeout]:
            _check_seconds("timeout", seconds)
        self._target: Command | Endpoint
        if command and url is None and headers is None and not _URL.match(os.fspath(command[0])):
            self._target = Command(
                tuple(map(os.fsdecode, command)), dict(env or {}), os.fspath(cwd) if cwd else None
            )
        elif url and _URL.fullmatch(url) and not command and env is None and cwd is None:
            self._target = Endpoint(url, {name: value.strip() for name, value in (headers or {}).items()})
        else:
            raise ConfigError(
                "Give a Server either a command, with env= and cwd=, or an http(s) url=, with headers=."
            )
        self._only = None if only is None else _names(only, "only")
        self._prefix = prefix
        self._confirm = (
            confirm if isinstance(confirm, bool) or callable(confirm) else _names(confirm, "confirm")
        )
        self._repeatable = repeatable if isinstance(repeatable, bool) else _names(repeatable, "repeatable")
        self._start_timeout = start_timeout
        self._sessions: dict[int, Session] = {}

    async def list_tools(self) -> list[Tool]:
        listed = {each.name: each for each in await loop.call(self._session().list_tools())}
        offered = [name for name, each in listed.items() if not (each.meta or {}).get("hidden")]
        self._check_names(listed, offered)
        names = tool_names(offered, self._prefix)
        return [
            self._tool(listed[name], names[name])
            for name in offered
            if self._only is None or name in self._only
        ]

    def _check_names(self, listed: Iterable[str], offered: list[str]) -> None:
        lists = [
            each for each in (self._only, self._confirm, self._repeatable) if isinstance(each, frozenset)
        ]
        if unknown := set(self._timeouts).union(*lists).difference(listed):
            raise UnknownNameError(f"{self!r} has no tool {min(unknown)!r}. Its tools are {offered}.")
        if hidden := set(self._only or ()).difference(offered):
            raise ConfigError(f"{self!r} keeps {min(hidden)!r} for its own app, so no model may call it.")

    def _tool(self, listed: types.Tool, name: str) -> Tool:
        own, confirm, repeatable = listed.name, self._confirm, self._repeatable
        return Tool(
            name,
            listed.description or own,
            listed.input_schema,
            _Function(self, own),
            confirm=own in confirm if isinstance(confirm, frozenset) else confirm,
            repeatable=own in repeatable if isinstance(repeatable, frozenset) else repeatable,
            timeout=self._timeouts.get(own, self._timeout),
            sequential=not (listed.annotations and listed.annotations.read_only_hint),
        )

    def close(self) -> None:
        """Ends the session and the server's process. A later call starts them again."""
        loop.submit(self._session().close()).result()

    async def aclose(self) -> None:
        """`close` for async code."""
        await loop.call(self._session().close())

    def __enter__(self) -> Self:
        loop.submit(self._session().open()).result()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await loop.call(self._session().open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"Server({self._target!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sessions": {}}

    def _session(self) -> Session:
        """This process's session: a forked child cannot use its parent's."""
        pid = os.getpid()
        if pid not in self._sessions:
            session = self._sessions.setdefault(pid, Session(self._target, self._start_timeout))
            weakref.finalize(self, lambda: pid == os.getpid() and loop.submit(session.close())).atexit = False
        return self._sessions[pid]


@dataclass(frozen=True)
class _Function:
    server: Server
    name: str

    async def __call__(self, /, **arguments: Any) -> ToolOutput:
        return tool_output(await self.server._session().call_tool(self.name, arguments))


def _check_seconds(option: str, seconds: object) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise ConfigError(f"{option} must be a number of seconds above 0, not {seconds!r}.")


def _names(names: Iterable[str], option: str) -> frozenset[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ConfigError(f"{option}= takes a list of tool names.")
    return frozenset(names)


def from_text(text: str) -> Server:
    """A server from a URL, or from a command line that may start with NAME=value settings."""
    if _URL.match(text.strip()):
        return Server(url=text.strip())
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if os.name == "nt":
        lexer.escape = ""  # a backslash is part of a path
    try:
        words = list(lexer)
    except ValueError as error:
        raise ConfigError(f"Cannot read the MCP server's command line: {error}.") from None
    env = {}
    while words and (setting := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
        env[setting[1]] = setting[2]
        del words[0]
    return Server(*(os.path.expanduser(each) for each in words), env=env)
