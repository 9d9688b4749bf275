"""Text to vectors."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Never, TypedDict, Unpack

from .._base.arguments import refuse_arguments
from .._base.deadline import Deadline
from .._base.errors import InputError, MalformedReplyError, ModelhookError, PluginError, UnsupportedError
from .._base.sync import run_sync
from .._engine import tracing as _tracing
from .._engine.middleware import Retry
from .._models.config import EmbedConfig, as_config
from .._models.model import Embedder, EmbedRequest, Model, intercepted
from .._models.registry import Registry, as_model


class EmbedOptions(TypedDict, total=False):
    config: EmbedConfig | Mapping[str, Any] | None
    timeout: float | None
    retry: Retry
    registry: Registry | None


def embed(model: str | Model, texts: Iterable[str], **options: Unpack[EmbedOptions]) -> list[list[float]]:
    """One vector for each text, in order. It takes the arguments of `aembed`."""
    return run_sync(aembed(model, texts, **options))


async def aembed(
    model: str | Model,
    texts: Iterable[str],
    *,
    config: EmbedConfig | Mapping[str, Any] | None = None,
    timeout: float | None = None,
    retry: Retry | None = None,
    registry: Registry | None = None,
    **unknown: Never,
) -> list[list[float]]:
    """One vector for each text, in order. Any number of texts is sent in batches, each retried by itself."""
    found = as_model(model, registry)
    embedder = intercepted(found).embedder
    if embedder is None:
        raise UnsupportedError(f"{found.id} does not embed text.")
    config_type = embedder.config_type
    refuse_arguments(unknown, EmbedOptions.__optional_keys__, config_type.model_fields)
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise InputError("embed takes a list of texts. For one text, pass [text].")
    listed = list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str) or not text:
            raise InputError(f"The text at index {index} is empty or not a str, so it has no embedding.")
    settings = as_config(config_type, config, found.id)
    deadline = Deadline(timeout)

    async def embed_all() -> list[list[float]]:
        vectors: list[list[float]] = []
        for start in range(0, len(listed), embedder.batch_size):
            batch = listed[start : start + embedder.batch_size]
            request = EmbedRequest(found, batch, settings, registry or found.registry)
            for attempt in count(1):
                try:
                    vectors += [
                        each if type(each) is list else list(each) for each in await _once(embedder, request)
                    ]
                    break
                except ModelhookError as error:
                    await asyncio.sleep((retry or Retry()).wait_after(error, attempt, deadline.at))
        return vectors

    return await deadline.enforce(embed_all(), f"Embedding with {found.id}")


async def _once(embedder: Embedder, request: EmbedRequest) -> Sequence[Sequence[float]]:
    model = request.model
    with _tracing.embed_span(model):
        try:
            if not (await model.resolve_capabilities(request.registry)).embed:
                raise UnsupportedError(f"{model.id} does not embed text (its capability embed is off).")
            vectors = await embedder.function(request)
        except ModelhookError:
            raise
        except Exception as error:
            raise PluginError(f"The plugin behind {model.id} raised {error!r}") from error
        if len(vectors) != len(request.texts) or not all(map(len, vectors)):
            raise MalformedReplyError(f"{model.id} did not return one vector for each text.")
        wanted = request.config.dimensions
        if wanted is not None and len(vectors[0]) != wanted:
            raise UnsupportedError(f"{model.id} gives vectors of {len(vectors[0])} dimensions, not {wanted}.")
    return vectors
