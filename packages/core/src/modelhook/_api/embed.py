"""Text and media to vectors."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from .._base.arguments import refuse_arguments
from .._base.errors import InputError, MalformedReplyError, UnsupportedError
from .._base.sync import run_sync
from .._content.messages import Message
from .._content.parts import Media
from .._models.capabilities import Capabilities, accepts
from .._models.config import EmbedConfig, as_config
from .._models.model import EmbedRequest, Model, intercepted
from .._models.registry import as_model
from .in_batches import SharedOptions, batches, in_batches
from .results import Results

EmbedInput = str | Media | bytes | os.PathLike[str]


class EmbedOptions(SharedOptions, total=False):
    """The keyword arguments of `embed` and `aembed`."""

    config: EmbedConfig | Mapping[str, Any] | None


def embed(
    model: str | Model, texts: Iterable[EmbedInput], **options: Unpack[EmbedOptions]
) -> Results[list[float]]:
    """One vector for each text or attachment, in order. The list also has `usage` and `cost`.

        [cat, dog] = modelhook.embed("ollama/all-minilm", ["a cat", "a dog"])

    Any number of inputs is sent in batches, each retried by itself. `timeout` covers them all. `config`
    holds the model's options, such as `{"dimensions": 256}`.
    """
    return run_sync(aembed(model, texts, **options))


async def aembed(
    model: str | Model, texts: Iterable[EmbedInput], **options: Unpack[EmbedOptions]
) -> Results[list[float]]:
    """One vector for each text or attachment, in order. The list also has `usage` and `cost`.

    Any number of inputs is sent in batches, each retried by itself. `timeout` covers them all.
    """
    found = as_model(model, options.get("registry"))
    registry = options.get("registry") or found.registry
    embedder = intercepted(found).embedder
    if embedder is None:
        raise UnsupportedError(f"{found.id} does not embed text.")
    known = EmbedOptions.__optional_keys__
    refuse_arguments(options.keys() - known, known, embedder.config_type.model_fields)
    settings = as_config(embedder.config_type, options.get("config"), found.id)
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError("embed takes a list of texts. For one text, pass [text].")
    inputs = [_as_input(each, index) for index, each in enumerate(texts)]

    def plan(can: Capabilities) -> Iterable[Sequence[str | Media]]:
        if not can.embed:
            raise UnsupportedError(f"{found.id} does not embed text (its capability embed is off).")
        admitted = [each if isinstance(each, str) else _admit(each, found, can) for each in inputs]
        return batches(admitted, embedder.batch_size, embedder.batch_bytes)

    async def send(batch: Sequence[str | Media]) -> Sequence[Sequence[float]]:
        return await embedder.function(EmbedRequest(found, batch, settings, registry))

    def read(vector: Sequence[float]) -> list[float]:
        if not len(vector):
            raise MalformedReplyError(f"{found.id} did not return one vector for each text.")
        if settings.dimensions not in (None, len(vector)):
            raise UnsupportedError(
                f"{found.id} gives vectors of {len(vector)} dimensions, not {settings.dimensions}."
            )
        return vector if type(vector) is list else list(map(float, vector))

    return await in_batches("embed", found, registry, plan, send, read, options)


def _as_input(given: EmbedInput, index: int) -> str | Media:
    if isinstance(given, str | Media) and given:
        return given
    if isinstance(given, bytes | os.PathLike):
        return Message.user(given).media[0]
    raise InputError(f"The text at index {index} is empty or not a str, so it has no embedding.")


def _admit(media: Media, model: Model, can: Capabilities) -> str | Media:
    if accepts(can.embed_media, media.mime_type) and (media.url is None or can.media_urls):
        return media
    if media.is_text and (text := media.read_text()):
        return text
    what = "media by URL" if media.url else f"{media.mime_type} media"
    raise UnsupportedError(
        f"{model.id} does not embed {what} (its capability embed_media is {can.embed_media})."
    )
