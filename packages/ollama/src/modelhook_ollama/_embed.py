"""Text to vectors, on /api/embed."""

from modelhook import ContextLengthError, EmbedRequest, Results, Usage, http

from . import _server
from ._config import Config
from ._options import EmbedConfig
from ._window import check_limit


async def embed(request: EmbedRequest[EmbedConfig]) -> Results[list[float]]:
    config, name, options = request.registry.config("ollama", Config), request.model.name, request.config
    known = await _server.describe(config, name)
    check_limit(options.num_ctx, known, name)
    body = {
        "model": name,
        "input": request.texts,
        **options.model_dump(include={"truncate", "dimensions", "keep_alive"}, exclude_none=True),
        **({"options": {"num_ctx": options.num_ctx}} if options.num_ctx else {}),
    }
    try:
        answer = await _server.fetch(config, "/api/embed", http.merge(body, options.extra_body))
    except ContextLengthError as error:
        longest = max(map(len, request.texts))
        limit = f", which num_ctx can raise to at most {known.limit} tokens" if known.limit else ""
        raise ContextLengthError(
            f"A text does not fit the context window of {request.model.id}{limit}. The longest has {longest} "
            "characters. Split it, or pass config={'truncate': True} to embed only its start.",
            status=error.status,
        ) from None
    return Results(answer.get("embeddings") or [], Usage(int(answer.get("prompt_eval_count") or 0)))
