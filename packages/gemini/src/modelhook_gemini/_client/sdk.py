"""A google-genai client, for all but generation. The SDK is imported here, when first needed."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import httpx2

from modelhook import (
    ConfigError,
    DeadlineError,
    MalformedReplyError,
    ModelhookError,
    NetworkError,
    ProviderError,
    Registry,
    Retry,
    UnsupportedError,
    http,
    run_sync,
)

from .._config import Config, config_of
from .._wire.errors import explained
from .endpoint import base_url, sign_in

if TYPE_CHECKING:
    from google.genai.client import AsyncClient

P = ParamSpec("P")
T = TypeVar("T")

_SILENCE_SECONDS = 300
_AT_ONCE = 4


@asynccontextmanager
async def sdk_client(
    registry: Registry | None, model: str = "", **http_options: Any
) -> AsyncIterator[AsyncClient]:
    """The async side of a client. SDK errors raised in the block come out as ours, without the key.

    `http_options` are fields of the SDK's `HttpOptions`, such as `api_version`.
    """
    config = config_of(registry, model)
    credentials, project = await sign_in(config)
    url = base_url(config)
    from google import genai

    tls = http.tls_context()  # or else the SDK loads the certificates three times for each client
    async with AsyncExitStack() as stack:
        transport = config.http_client
        if not hasattr(transport, "aclose"):
            # Our own, since the SDK's would follow a redirect with the key.
            direct = transport is not None or http.is_loopback(url)
            relay = None if transport is None else _relay(transport)
            own = httpx2.AsyncClient(verify=tls, trust_env=not direct, transport=relay)
            transport = await stack.enter_async_context(own)
        options: Any = {
            "base_url": url,
            "api_version": config.api_version,
            "headers": dict(config.headers or ()),
            "timeout": _SILENCE_SECONDS * 1000,
            "httpx_async_client": transport,
            "client_args": {"verify": tls, "trust_env": False},
            "async_client_args": {"ssl": tls},
            **http_options,
        }
        try:
            client = genai.Client(
                vertexai=bool(config.vertex),
                api_key=config.api_key,
                credentials=credentials,
                project=project,
                location=(config.location or "global") if project else None,
                http_options=options,
            )
            stack.callback(client.close)
            stack.push_async_callback(client.aio.aclose)
            yield client.aio
        except Exception as error:
            if (ours := translated(error, config, credentials.token if credentials else None)) is None:
                raise
            raise ours from None


def _relay(client: Any) -> Any:
    """An async transport that sends on the user's sync client."""

    class Relay(httpx2.AsyncBaseTransport):
        async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
            options = {"headers": request.headers.raw, "content": await request.aread()}
            reply = await asyncio.to_thread(
                client.request,
                request.method,
                str(request.url),
                timeout=_SILENCE_SECONDS,
                follow_redirects=False,
                **options,
            )
            headers = {name: value for name, value in reply.headers.items() if name != "content-encoding"}
            return httpx2.Response(reply.status_code, headers=headers, content=reply.content)

    return Relay()


def developer_client(registry: Registry | None, feature: str) -> AbstractAsyncContextManager[AsyncClient]:
    """`sdk_client` for what Vertex AI lacks."""
    if config_of(registry).vertex:
        raise UnsupportedError(
            f"{feature} is not part of Vertex AI. Use the Gemini Developer API, or put large media in Cloud "
            'Storage and pass Media.from_url("gs://...").'
        )
    return sdk_client(registry)


async def attempt(
    registry: Registry | None, request: Callable[[], Awaitable[T]], *, creates: bool = False
) -> T:
    """Makes a request under the default `Retry`. One that `creates` is repeated only if turned away."""

    async def once() -> T:
        try:
            return await request()
        except Exception as error:
            ours = error if isinstance(error, ModelhookError) else translated(error, config_of(registry))
            if ours is None and isinstance(error, LookupError | TypeError | AttributeError | ValueError):
                ours = MalformedReplyError(f"google-genai could not read the reply ({type(error).__name__}).")
            if ours is None:
                raise
        if creates and getattr(ours, "status", None) not in (429, 503):
            ours.retryable = False
        raise ours

    return await Retry().run(once)


def polls(timeout: float) -> Callable[[], Awaitable[bool]]:
    """A function that waits longer each time, and gives False from `timeout` seconds after its first call."""
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise ConfigError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    end, pause = None, 0.05

    async def in_time() -> bool:
        nonlocal end, pause
        end, pause = end or time.monotonic() + timeout, min(pause * 2, 5)
        if (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(pause, left))
        return left > 0

    return in_time


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
    """Works on a few items at a time. The first error stops the rest."""
    queue = iter(items)

    async def worker() -> None:
        for item in queue:
            await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The sync form of `afunction` or `_function`."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(function(*args, **kwargs))

    run.__name__ = run.__qualname__ = function.__name__[1:]  # so that it pickles
    return run


def translated(error: Exception, config: Config, token: str | None = None) -> ModelhookError | None:
    """Our error for one from the SDK or its transport, or None for any other."""
    from google.genai import errors

    secret = token or config.api_key
    if isinstance(error, errors.APIError):
        body = http.scrub(error.details, secret)
        refusal: ProviderError = http.status_error(
            error.code, body, "Gemini", getattr(error.response, "headers", None)
        )
        return explained(refusal, vertex=bool(config.vertex))
    if isinstance(error, errors.UnknownApiResponseError | json.JSONDecodeError):
        return MalformedReplyError(
            "The reply from Gemini is not valid JSON. Check the base URL and any proxy."
        )
    kinds = {each.__name__ for each in type(error).__mro__ if each.__module__.startswith("httpx")}
    if "TimeoutException" in kinds and "ConnectTimeout" not in kinds:
        return DeadlineError(f"Gemini sent nothing for {_SILENCE_SECONDS} s.")
    if kinds & {"UnsupportedProtocol", "InvalidURL", "LocalProtocolError"}:
        return ConfigError("Cannot make a request to Gemini. Check the base URL, the key and the headers.")
    if "HTTPError" in kinds:
        return NetworkError(http.scrub(f"The connection to Gemini failed ({error!r}).", secret))
    return None
