"""Text and media to vectors."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import modelhook
from modelhook import ConfigError, ContextLengthError, EmbedRequest, Media, NotFoundError, Results, Usage

from .._builtins import given
from .._client.endpoint import model_path, post
from .._client.sdk import for_each, read, sdk_client
from .._config import Config, config_of
from .._options import AnyCase
from .._traits import traits_of
from .._wire.encode import Encoder
from .._wire.usage import usage_of

MAX_BATCH_BYTES = 14_000_000  # 20 MB of base64
_TASKS = {
    "retrieval_query": "search result",
    "semantic_similarity": "sentence similarity",
    "fact_verification": "fact checking",
    "question_answering": "question answering",
    "code_retrieval_query": "code retrieval",
}
_Task = Literal[
    "retrieval_query",
    "retrieval_document",
    "semantic_similarity",
    "classification",
    "clustering",
    "question_answering",
    "fact_verification",
    "code_retrieval_query",
]


class EmbedConfig(modelhook.EmbedConfig):
    """The common embedding options and Gemini's own."""

    task_type: Annotated[_Task, AnyCase] | None = None
    title: str | None = None
    """Of the document that the texts come from, with the task "retrieval_document"."""
    truncate: bool = False
    """Lets Google cut a text at the model's input limit. Otherwise such a text is refused."""


async def embed(request: EmbedRequest[EmbedConfig]) -> Results[Sequence[float]]:
    options, name = request.config, request.model.name
    config, task = config_of(request.registry, name), options.task_type
    if options.title and task != "retrieval_document":
        raise ConfigError('A title goes with task_type="retrieval_document".')
    settings: Any = given(outputDimensionality=options.dimensions)
    prefix = ""
    if task and traits_of(name).takes_task_type:
        settings |= given(taskType=task.upper(), title=options.title)
    elif task == "retrieval_document":
        prefix = f"title: {options.title or 'none'} | text: "
    elif task:
        prefix = f"task: {_TASKS.get(task, task)} | query: "
    encoder, model = Encoder(config.issuer), model_path(config, name)
    contents: list[Any] = [
        {"parts": [encoder.media(each) if isinstance(each, Media) else {"text": prefix + each}]}
        for each in request.inputs
    ]
    if config.vertex:  # its endpoint depends on the model, which the SDK keeps track of
        async with sdk_client(request.registry, name) as client:
            settings["autoTruncate"] = options.truncate
            reply = await read(client.models.embed_content(model=model, contents=contents, config=settings))
        return Results((each.values or () for each in reply.embeddings or ()), _vertex_usage(reply))
    if not options.truncate:
        await _refuse_long_texts(config, name, [prefix + text for text in request.texts])
    # Not through the SDK, which spends several times as long on each number.
    body = {"requests": [{"model": model, "content": content, **settings} for content in contents]}
    async with post(config, name, "batchEmbedContents", body) as response:
        found = await response.json(exact=False)
        usage = usage_of(found["usageMetadata"]) if "usageMetadata" in found else None
        return Results([each["values"] for each in found["embeddings"]], usage)


def _vertex_usage(reply: Any) -> Usage | None:
    if reply.usage_metadata:
        return usage_of(reply.usage_metadata.model_dump(mode="json", by_alias=True, exclude_none=True))
    counts = [each.statistics.token_count or 0 for each in reply.embeddings or () if each.statistics]
    return Usage(int(sum(counts))) if counts else None


async def _refuse_long_texts(config: Config, name: str, texts: Sequence[str]) -> None:
    """The Developer API cuts them silently. A token is at least a byte, so short texts need no count."""
    limit = traits_of(name).embedding_tokens

    async def check(text: str) -> None:
        async with post(config, name, "countTokens", {"contents": [{"parts": [{"text": text}]}]}) as response:
            tokens = (await response.json())["totalTokens"]
            if tokens > limit:
                raise ContextLengthError(
                    f"A text has {tokens} tokens, and {name} embeds {limit}. Split it, or set truncate."
                )

    if long := [
        text for text in texts if len(text) * 4 > limit and len(text.encode(errors="replace")) > limit
    ]:
        with suppress(NotFoundError):  # another kind of server, or a wrong name that embedding will report
            await for_each(long, check)
