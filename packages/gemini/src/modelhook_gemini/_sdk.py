"""A google-genai client, for all but generation. The SDK is imported here, when first needed."""

from __future__ import annotations

import json
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from modelhook import (
    ConfigError,
    DeadlineError,
    MalformedReplyError,
    ModelhookError,
    NetworkError,
    ProviderError,
    Registry,
)

from ._config import Config, config_of
from ._endpoint import base_url, sign_in
from ._errors import explained

if TYPE_CHECKING:
    from google.genai.client import AsyncClient

_SILENCE_SECONDS = 300


@asynccontextmanager
async def sdk_client(registry: Registry | None, **http_options: Any) -> AsyncIterator[AsyncClient]:
    """The async side of a client. SDK errors raised in the block come out as ours, without the key.

    `http_options` are fields of the SDK's `HttpOptions`, such as `api_version`.
    """
    config = config_of(registry)
    credentials, project = await sign_in(config)
    url = base_url(config)
    import httpx2
    from google import genai

    tls = _tls(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))
    async with AsyncExitStack() as stack:
        transport = config.http_client
        if not hasattr(transport, "aclose"):
            # Our own, since the SDK's would be aiohttp, and would follow a redirect with the key.
            is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
            transport = await stack.enter_async_context(
                httpx2.AsyncClient(verify=tls, trust_env=not is_local)
            )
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


def translated(error: Exception, config: Config, token: str | None = None) -> ModelhookError | None:
    """Our error for one from the SDK or its transport, or None for any other."""
    from google.genai import errors

    from modelhook import http

    def scrubbed(text: str) -> str:
        secret = token or config.api_key
        return text.replace(secret, "[key]") if secret else text

    if isinstance(error, errors.APIError):
        body = json.loads(scrubbed(json.dumps(error.details, default=str)))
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
        return NetworkError(scrubbed(f"The connection to Gemini failed ({type(error).__name__}: {error})."))
    return None


@lru_cache(maxsize=8)
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    """One context for all clients: the SDK would load the certificates three times for each."""
    import certifi

    try:
        return ssl.create_default_context(cafile=file or certifi.where(), capath=folder or None)
    except OSError as error:
        raise ConfigError(f"Cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
