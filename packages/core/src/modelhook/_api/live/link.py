"""Keeps a session connected."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, aclosing
from typing import Protocol

from ..._base.deadline import Deadline
from ..._base.errors import ModelhookError, NetworkError, ProviderError
from ..._content.messages import Message
from ..._content.parts import Media, ToolResult
from ..._engine.attempt import Blame
from ..._engine.middleware import Retry
from ..._engine.scope import Scope
from ..._engine.steps import Attempt
from ..._models.capabilities import Capabilities
from ..._models.live import LiveConnection, LiveSignal
from ..._models.model import Request, intercepted
from .inbox import Inbox

HANDLE_SECONDS = 0.5  # a turn's handle follows its end
_SOUND_SECONDS = 30  # a connection that lasted this long was no failed attempt


class Listener(Protocol):
    """The state of the session that a link serves."""

    scope: Scope
    can: Capabilities
    attempt: Attempt
    inbox: Inbox

    @property
    def quiet(self) -> bool: ...

    def receive(self, event: object) -> None: ...

    def dropped(self) -> None: ...

    def resumed(self) -> Iterator[Message | ToolResult]: ...


class Link:
    """One connection after another, each resumed from the newest handle."""

    connection: LiveConnection

    def __init__(self, request: Request, retry: Retry, timeout: float | None, dialogue: Listener) -> None:
        self.up = asyncio.Event()
        self.saved = False
        """Whether a handle has come since the last prompt, result or piece of a reply."""
        self._request = request
        self._retry = retry
        self._timeout = timeout
        self._dialogue = dialogue
        self._room = dialogue.inbox.room
        self._handle: str | None = None
        self._used = False
        self._connections = self._failures = 0
        self._lease: asyncio.Timeout | None = None
        self._expires: float | None = None
        self._clock = asyncio.get_running_loop().time

    async def run(self) -> None:
        """Passes events to the dialogue, until the session cannot go on."""
        while True:
            before = self._connections
            try:
                with Blame(self._request.model):
                    await self._serve()
            except ModelhookError as error:
                if error.retryable and self._used and self._handle is None:
                    error.add_note("It gave no handle to resume from. Go on with messages=error.messages.")
                    raise
                self._failures += 1
                wait = self._retry.wait_after(error, self._failures, None)
                if self._failures > 1 or self._connections == before or error.retry_after:
                    await asyncio.sleep(wait)

    async def send(self, item: Message | Media | ToolResult | LiveSignal) -> bool:
        """False if the connection has broken, which `run` finds out too."""
        connection = self.connection
        self._used = True
        if isinstance(item, Message | ToolResult):
            self.saved = False
        try:
            with Blame(self._request.model):
                await connection.send(item)
        except ProviderError:
            if connection is self.connection:
                self.up.clear()
            return False
        return True

    def plan_move(self) -> None:
        """Leaves an expiring connection between turns if it can, and else when its time is up."""
        if self._expires is None or self._lease is None or self._lease.expired():
            return
        if self._retry.attempts == 1 or (self._used and self._handle is None):
            return
        if not self._room.is_set():  # what the provider has sent meanwhile is still to be read
            self._lease.reschedule(None)
        elif self._dialogue.quiet:
            self.up.clear()
            self._lease.reschedule(self._clock() + (0 if self.saved else HANDLE_SECONDS))
        else:
            self.up.set()
            self._lease.reschedule(max(self._expires, self._clock() + HANDLE_SECONDS))

    async def _serve(self) -> None:
        model = intercepted(self._request.model)
        assert model.live is not None
        scope, request = self._dialogue.scope, self._request
        self._dialogue.attempt = scope.book(request.model, request.registry, self._dialogue.can)
        async with scope.observe(self._dialogue.attempt), AsyncExitStack() as stack:
            connecting = stack.enter_async_context(model.live(self._request, self._handle))
            self.connection = await Deadline(self._timeout).enforce(connecting, f"Connecting to {model.id}")
            self._connections += 1
            since = self._clock()
            try:
                for item in self._dialogue.resumed() if self._connections > 1 else ():
                    await self.send(item)
                self.up.set()
                async with asyncio.timeout(None) as self._lease:
                    await self._read()
            except TimeoutError:
                if not (self._lease and self._lease.expired()):
                    raise
            finally:
                self.up.clear()
                self._lease = self._expires = None
                if self._clock() - since > _SOUND_SECONDS:
                    self._failures = 0
                self._dialogue.dropped()
        raise NetworkError(f"{model.id} ended the connection.")

    async def _read(self) -> None:
        async with aclosing(self.connection.events()) as events:
            async for event in events:
                if isinstance(event, LiveSignal) and event.kind == "handle":
                    self._handle, self.saved = event.value, True
                elif isinstance(event, LiveSignal) and event.kind == "expiring":
                    self._expires = self._clock() + event.value
                else:
                    if isinstance(event, str | Media):
                        self._failures, self.saved = 0, False
                    self._dialogue.receive(event)
                self.plan_move()
                if not self._room.is_set():
                    await self._room.wait()
                    self.plan_move()
