"""Embeddings and reranking."""

import re
from collections.abc import Mapping

from modelhook import EmbedRequest, MalformedReplyError, ProviderError, RerankRequest, Results, Usage, http

from . import _errors
from ._config import Json
from ._server import Server, Source
from ._usage import is_free, read_usage

_TOO_MANY = re.compile(
    r"batch|too many|per.request|(max|most|limit|exceed|more than)[^.]{0,40}(inputs|texts|items|elements)"
    r"|(inputs|texts|items|array)[^.]{0,40}(max|most|limit|exceed|more than|too long)",
    re.IGNORECASE,
)


async def embed(source: Source, request: EmbedRequest) -> Results[list[float]]:
    """Servers differ in how many texts they take, so a batch that is refused for its size is halved."""
    server, texts = source.server(request.registry), request.texts
    vectors: Results[list[float]] = Results()
    size, options = len(texts), request.config.model_dump(exclude_none=True)
    while batch := texts[len(vectors) : len(vectors) + size]:
        try:
            async with server.send(
                "embeddings", {"model": server.model, "input": batch, **options}
            ) as response:
                reply = await _read(server, response)
                data = sorted(reply["data"], key=lambda each: each.get("index") or 0)
                if len(data) != len(batch):
                    raise MalformedReplyError(f"{request.model.id} did not return one vector for each text.")
                vectors += [each["embedding"] for each in data]
                vectors.spent = (*vectors.spent, *_spent(server, response.headers, reply))
        except ProviderError as error:
            too_many = error.status == 413 or (error.status in (400, 422) and _TOO_MANY.search(str(error)))
            if len(batch) == 1 or not too_many:
                raise _errors.typed(error) from None
            size = len(batch) // 2
    return vectors


async def rerank(source: Source, request: RerankRequest) -> Results[float]:
    server = source.server(request.registry)
    body = {"model": server.model, "query": request.query, "documents": request.documents}
    if "voyageai" not in server.address.host:  # which refuses it, while others return only a few without it
        body["top_n"] = len(request.documents)  # type: ignore[assignment]
    try:
        async with server.send("rerank", body) as response:
            reply = await _read(server, response)
            found = {each["index"]: each for each in reply.get("results") or reply["data"]}
            ordered = [found[index] for index in range(len(request.documents))]
            scores = Results(float(each.get("relevance_score", each.get("score"))) for each in ordered)
            scores.spent = _spent(server, response.headers, reply)
            return scores
    except ProviderError as error:
        raise _errors.typed(error) from None


async def _read(server: Server, response: http.Response) -> Json:
    reply = await response.json(exact=False)
    if isinstance(reply, list):
        return {"data": reply}
    if reply.get("error"):
        raise _errors.in_reply(reply["error"], server.address.host)
    return dict(reply)


def _spent(server: Server, headers: Mapping[str, str], reply: Json) -> tuple[Usage, ...]:
    if not (usage := reply.get("usage")):
        return ()
    usage = {"input_tokens": usage.get("total_tokens"), **usage}
    return (read_usage(server, usage, None, {}, is_free(server, headers, reply)),)
