"""Text to vectors."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import modelhook
from modelhook import ConfigError, ContextLengthError, EmbedRequest, NotFoundError

from .._builtins import given
from .._client.endpoint import model_path, post
from .._client.sdk import for_each, sdk_client
from .._config import Config, config_of
from .._options import AnyCase
from .._traits import traits_of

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


async def embed(request: EmbedRequest[EmbedConfig]) -> Sequence[Sequence[float]]:
    config, options, name = (
        config_of(request.registry, request.model.name),
        request.config,
        request.model.name,
    )
    task, texts = options.task_type, request.texts
    if options.title and task != "retrieval_document":
        raise ConfigError('A title goes with task_type="retrieval_document".')
    settings: Any = given(outputDimensionality=options.dimensions)
    if task and traits_of(name).takes_task_type:
        settings |= given(taskType=task.upper(), title=options.title)
    elif task == "retrieval_document":
        texts = [f"title: {options.title or 'none'} | text: {text}" for text in texts]
    elif task:
        texts = [f"task: {_TASKS.get(task, task)} | query: {text}" for text in texts]
    contents: list[Any] = [{"parts": [{"text": text}]} for text in texts]
    model = model_path(config, name)
    if config.vertex:  # its endpoint depends on the model, which the SDK keeps track of
        async with sdk_client(request.registry, name) as client:
            settings["autoTruncate"] = options.truncate
            reply = await client.models.embed_content(model=model, contents=contents, config=settings)
        return [each.values or () for each in reply.embeddings or ()]
    if not options.truncate:
        await _refuse_long_texts(config, name, texts)
    # Not through the SDK, which spends several times as long on each number.
    body = {"requests": [{"model": model, "content": content, **settings} for content in contents]}
    async with post(config, name, "batchEmbedContents", body) as response:
        return [each["values"] for each in (await response.json())["embeddings"]]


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
