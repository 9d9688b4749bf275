"""A google-genai client, for all but generation. The SDK is imported here, when first needed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import httpx2

from modelhook import (
    ConfigError,
    MalformedReplyError,
    ModelhookError,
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

_SET_BY_HTTP = ("host", "connection", "content-length", "accept-encoding", "content-encoding")
_AT_ONCE = 4


@asynccontextmanager
async def sdk_client(
    registry: Registry | None, model: str = "", **http_options: Any
) -> AsyncIterator[AsyncClient]:
    """The async side of a client. Await its requests through `attempt` or `read`.

    `http_options` are fields of the SDK's `HttpOptions`, such as `api_version`.
    """
    config = config_of(registry, model)
    credentials, project = await sign_in(config)
    from google import genai

    tls = http.tls_context()  # or else the SDK loads the certificates three times for each client
    async with AsyncExitStack() as stack:
        transport = httpx2.AsyncClient(transport=_Transport(config, credentials), trust_env=False)
        options: Any = {
            "base_url": base_url(config),
            "api_version": config.api_version,
            "headers": dict(config.headers or ()),
            "httpx_async_client": transport,
            "client_args": {"verify": tls, "trust_env": False},
            "async_client_args": {"ssl": tls},
            **http_options,
        }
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


class _Transport(httpx2.AsyncBaseTransport):
    """Sends through `modelhook.http`, as a call does. The SDK's own would follow a redirect with the key."""

    def __init__(self, config: Config, credentials: Any) -> None:
        self._config, self._credentials = config, credentials

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        config = self._config
        try:
            async with http.request(
                str(request.url),
                await request.aread() or None,
                method=request.method,
                headers=_passed_on(request.headers),
                secret=config.api_key or self._credentials.token,
                client=config.http_client,
            ) as reply:
                content = await reply.read()
                return httpx2.Response(reply.status, headers=_passed_on(reply.headers), content=content)
        except ProviderError as error:
            if error.retryable and error.status and "x-goog-upload-offset" in request.headers:
                # The SDK sends that piece again, which spares a large file a fresh start.
                return httpx2.Response(error.status, json={"error": {"message": str(error)}})
            raise explained(error, vertex=bool(config.vertex)) from None


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _SET_BY_HTTP}


def developer_client(registry: Registry | None, feature: str) -> AbstractAsyncContextManager[AsyncClient]:
    """`sdk_client` for what Vertex AI lacks."""
    if config_of(registry).vertex:
        raise UnsupportedError(
            f"{feature} is not part of Vertex AI. Use the Gemini Developer API, or put large media in Cloud "
            'Storage and pass Media.from_url("gs://...").'
        )
    return sdk_client(registry)


async def read(request: Awaitable[T]) -> T:
    """The result of a request, with our errors in place of the SDK's."""
    try:
        return await request
    except ModelhookError:
        raise
    except Exception as error:
        from google.genai.errors import APIError

        if isinstance(error, APIError):  # a piece of an upload failed each time
            raise http.status_error(error.code, error.details, "An upload") from None
        if isinstance(error, LookupError | TypeError | AttributeError | ValueError):
            raise MalformedReplyError(
                f"Gemini's reply cannot be read ({type(error).__name__}). Check the base URL and any proxy."
            ) from None
        raise


async def attempt(request: Callable[[], Awaitable[T]], *, creates: bool = False) -> T:
    """Makes a request under the default `Retry`. One that `creates` is repeated only if turned away."""

    async def once() -> T:
        try:
            return await read(request())
        except ModelhookError as error:
            if creates and getattr(error, "status", None) not in (429, 503):
                error.retryable = False
            raise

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
