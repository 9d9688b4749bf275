"""The requests to a server."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from modelhook import ContextLengthError, EmbedRequest, Event, ProviderError, Registry, Request, http

from ._config import GenerationConfig, Server
from ._decode import Decoder
from ._encode import encode

_OVERFLOW = re.compile(r"context_length_exceeded|exceed_context_size|maximum context length")


def send(server: Server, path: str, body: Any = None) -> AbstractAsyncContextManager[http.Response]:
    headers = {"authorization": f"Bearer {server.key}"} if server.key else {}
    url = f"{server.url}/{path}"
    return http.request(url, body, headers=headers, secret=server.key, client=server.http_client)


async def generate(
    find: Callable[[Registry], Server], name: str, request: Request[GenerationConfig]
) -> AsyncIterator[Event]:
    server = find(request.registry)
    body, notes = encode(request, name, server)
    for note in notes:
        yield note
    decoder = Decoder(server, request.output_schema)
    try:
        async with send(server, "chat/completions", body) as response:
            if request.stream:
                async for chunk in response.events():
                    for event in decoder.feed(chunk):
                        yield event
            else:
                for event in decoder.feed(await response.json()):
                    yield event
            for event in decoder.finish():
                yield event
    except ProviderError as error:
        if _OVERFLOW.search(str(error.body)):
            raise ContextLengthError(str(error), status=error.status, body=error.body) from None
        if "insufficient_quota" in str(error.body):  # a 429 that waiting does not cure
            error.retryable = False
        raise


async def embed(find: Callable[[Registry], Server], name: str, request: EmbedRequest) -> list[list[float]]:
    body = {"model": name, "input": request.texts, **request.config.model_dump(exclude_none=True)}
    async with send(find(request.registry), "embeddings", body) as response:
        data = (await response.json())["data"]
        return [each["embedding"] for each in sorted(data, key=lambda each: each.get("index", 0))]
