"""One Live connection. The SDK signs in and sets it up; its messages then pass as plain JSON.

The SDK's own session would cost many times the CPU for each frame, and refuse fields that are newer than it.
"""

import asyncio
import logging
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from google.genai import errors, types
from pydantic import ValidationError
from pydantic_core import to_json
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from modelhook import (
    ConfigError,
    Event,
    InputError,
    LiveSignal,
    MalformedReplyError,
    Media,
    Message,
    ModelhookError,
    NetworkError,
    NotFoundError,
    ProviderError,
    RateLimitError,
    ReplyError,
    Request,
    ToolResult,
    http,
    parse_json,
)

from .._client.endpoint import base_url, model_path
from .._client.sdk import sdk_client
from .._config import Config, config_of
from .._options import GenerationConfig
from .._wire.encode import Wire
from .._wire.errors import explained
from .frames import Reader, Writer
from .setup import Scheduling, Setup

MAX_FRAME_BYTES = 32 * 1024**2
PING_SECONDS = 15.0
_REFUSALS = (1002, 1003, 1007, 1008, 1009)
_NO_LOG = logging.Logger(__name__, logging.CRITICAL)  # at the debug level, websockets logs the key


class Connection:
    def __init__(self, socket: ClientConnection, setup: Setup, config: Config, marks_speech: bool) -> None:
        self._socket = socket
        self._setup = setup
        self._config = config
        self._writer = Writer(setup, config.issuer, marks_speech)
        self._expiring = False
        self._waiting = False
        self._received = 0

    def scheduling(self, tool: str) -> Scheduling:
        return self._setup.scheduling_of(tool)

    async def send(self, item: Message | Media | ToolResult | LiveSignal) -> None:
        for frame in self._writer.frames(item):
            await self.write(frame)

    async def write(self, frame: Wire) -> None:
        try:
            await self._socket.send(to_json(frame), text=True)
        except ConnectionClosed as closed:
            raise self._closed(closed) from None
        except ValueError as error:
            raise InputError(f"Cannot send this to Gemini: {error}") from None

    async def events(self) -> AsyncGenerator[Event | LiveSignal | ReplyError, None]:
        reader, notes = Reader(self._config.issuer, bills_per_prompt=self._setup.legacy), self._writer.notes
        while True:
            while notes:
                yield notes.pop(0)
            try:
                self._waiting = True
                frame = parse_json(await self._socket.recv(decode=False) or b"{}")
                self._waiting = False
                self._received += 1
                if "error" in frame:
                    raise _refusal(
                        frame["error"].get("code", 500), frame["error"].get("message"), self._config
                    )
                self._expiring |= "goAway" in frame
                events = list(reader.events(frame))
            except ConnectionClosed as closed:
                for source in reader.sources():
                    yield source
                raise self._closed(closed) from None
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise _unreadable() from error
            for event in events:
                yield event

    async def watch(self) -> None:
        """Cuts a dead connection. Unlike the keepalive of websockets, it spares one that is read slowly."""
        with suppress(ConnectionClosed):
            while True:
                await asyncio.sleep(PING_SECONDS)
                received = self._received
                try:
                    async with asyncio.timeout(PING_SECONDS):
                        await (await self._socket.ping())
                except TimeoutError:
                    if self._waiting and received == self._received:
                        self._socket.transport.abort()

    def _closed(self, closed: ConnectionClosed) -> ModelhookError:
        if closed.sent and closed.sent.code == 1009 and not closed.rcvd_then_sent:
            return MalformedReplyError("Gemini sent a message above the limit of 32 MiB.", retryable=False)
        code, reason = (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (1006, "")
        return _close_error(code, reason, self._config, self._expiring)


@asynccontextmanager
async def connected(request: Request[GenerationConfig], handle: str | None) -> AsyncIterator[Connection]:
    config = config_of(request.registry, request.model.name)
    setup = Setup(request, config, handle)
    settings = _sdk_config(setup.fields)
    sockets: list[ClientConnection] = []

    class Socket(ClientConnection):
        async def handshake(self, *args: Any, **kwargs: Any) -> None:
            sockets.append(self)
            try:
                await super().handshake(*args, **kwargs)
            except InvalidStatus as refused:  # also a redirect, which would be followed with the key
                response = refused.response
                text = bytes(response.body).decode(errors="replace")
                raise _refusal(response.status_code, text, config, response.headers) from None

    options = {
        "ssl": http.tls_context(),
        "create_connection": Socket,
        "compression": None,
        "max_size": MAX_FRAME_BYTES,
        "open_timeout": None,
        "ping_interval": None,
        "close_timeout": 1,
        "logger": _NO_LOG,
        "proxy": None if http.is_loopback(base_url(config)) else True,
    }
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(
            sdk_client(request.registry, request.model.name, async_client_args=options)
        )
        try:
            opening = client.live.connect(model=model_path(config, request.model.name), config=settings)
            session = await stack.enter_async_context(opening)
        except errors.APIError:
            raise _close_error(sockets[0].close_code or 1006, sockets[0].close_reason or "", config) from None
        except ModelhookError:
            raise
        except ssl.SSLError as error:
            raise NetworkError(
                f"The secure connection to Gemini Live failed ({error.reason}). Live needs TLS. "
                "To trust another certificate authority, set SSL_CERT_FILE.",
                retryable=False,
            ) from None
        except (OSError, WebSocketException) as error:  # its text can hold a proxy's password or the key
            host = urlsplit(base_url(config)).hostname
            raise NetworkError(f"Cannot connect to Gemini Live at {host} ({type(error).__name__}).") from None
        except (ValueError, TypeError, AttributeError) as error:
            if sockets:
                raise _unreadable() from None
            raise ConfigError(f"Gemini Live cannot take this setup: {error}") from None
        if session.setup_complete is None:
            raise _unreadable()
        inputs = settings.realtime_input_config
        detection = inputs.automatic_activity_detection if inputs else None
        connection = Connection(
            sockets[0], setup, config, marks_speech=bool(detection and detection.disabled)
        )
        if setup.history:
            await connection.write({"clientContent": {"turns": setup.history, "turnComplete": False}})
        watching = asyncio.create_task(connection.watch())
        try:
            yield connection
        finally:
            watching.cancel()
            await asyncio.wait([watching])


def _sdk_config(fields: Wire) -> types.LiveConnectConfig:
    flat = {**fields, **(fields.get("generationConfig") or {}), "generationConfig": None}
    try:
        return types.LiveConnectConfig.model_validate(flat)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ConfigError(f"google-genai refuses {where} in a Live setup: {first['msg']}.") from None


def _close_error(code: int, reason: str, config: Config, expiring: bool = False) -> ProviderError:
    """Live reports errors by closing. Each gets the type of the same error over HTTP."""
    why = f": {http.scrub(reason, config.api_key)!r}" if reason else "."
    message = f"Gemini Live closed the connection with code {code}{why}"
    if "quota" in reason.lower() or "exhausted" in reason.lower():
        return RateLimitError(message, status=429)
    if code not in _REFUSALS or expiring:
        return NetworkError(message)
    refusal = (
        NotFoundError(message, status=404) if "not found" in reason else ProviderError(message, status=400)
    )
    return explained(refusal, vertex=bool(config.vertex))


def _refusal(status: int, text: object, config: Config, headers: Any = None) -> ProviderError:
    refusal = http.status_error(status, http.scrub(str(text), config.api_key), "Gemini Live", headers)
    return explained(refusal, vertex=bool(config.vertex))


def _unreadable() -> MalformedReplyError:
    return MalformedReplyError(
        "Gemini Live sent a message that cannot be read. Check the base URL and any proxy.", retryable=False
    )
