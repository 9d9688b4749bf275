"""The client of the `ollama` package. It is slow to import, so this module is imported on first use."""

import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import httpx
from pydantic_core import from_json, to_json

from modelhook import MalformedReplyError, NotFoundError, http

from . import _server
from ._config import Config

try:
    import ollama
except (ValueError, ImportError):
    # It makes a client as it is imported, which fails on a SOCKS proxy or a host such as "::".
    with patch.dict(os.environ, OLLAMA_HOST=Config().host, no_proxy="*"):
        import ollama

OPTIONS = (*ollama.Options.model_fields, "min_p")


@asynccontextmanager
async def client(config: Config) -> AsyncIterator[ollama.AsyncClient]:
    """A client whose requests go through `modelhook.http`, for the same proxies, keys and errors as a call.

    On its own it would send OLLAMA_API_KEY to any host, also in the clear.
    """
    async with AsyncExitStack() as stack:
        try:
            yield ollama.AsyncClient("ollama", transport=_Transport(config, stack), trust_env=False)
        except ValueError as error:
            raise MalformedReplyError(f"The reply of Ollama has an unexpected shape: {error}") from None


@dataclass
class _Transport(httpx.AsyncBaseTransport):
    config: Config
    stack: AsyncExitStack

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        answer = await self.stack.enter_async_context(aclosing(_answer(self.config, request)))
        return httpx.Response(200, content=answer)  # a refusal is raised when this is read


async def _answer(config: Config, request: httpx.Request) -> AsyncGenerator[bytes, None]:
    path = request.url.path
    is_upload = path.startswith("/api/blobs/")
    if is_upload:
        with suppress(NotFoundError):  # a server that has the file would hang up on the upload
            async with _server.request(config, path, method="HEAD"):
                return
    body = request.stream if is_upload else from_json(request.content or b"null")
    if path == "/api/web_search":
        key = config.api_key
        headers = {"authorization": f"Bearer {key}"}
        sending = http.request(
            config.search_url, body, headers=headers, secret=key, client=config.http_client
        )
    else:
        sending = _server.request(config, path, body, method=request.method)
    async with sending as response:
        if isinstance(body, dict) and body.get("stream"):
            async for line in response.lines():
                yield _checked(line)
        elif is_upload or request.method == "DELETE":
            yield await response.read()
        else:
            yield _checked(await response.json())


def _checked(answer: dict[str, Any]) -> bytes:
    if answer.get("error"):
        raise _server.reported(answer)
    return to_json(answer) + b"\n"
