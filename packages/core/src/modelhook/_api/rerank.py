"""Documents in order of how well they answer a query."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from .._base.arguments import check_count, refuse_arguments
from .._base.errors import InputError, MalformedReplyError, UnsupportedError
from .._base.sync import run_sync
from .._models.capabilities import Capabilities
from .._models.config import RerankConfig, as_config
from .._models.model import Model, RerankRequest, intercepted
from .._models.registry import as_model
from .in_batches import SharedOptions, batches, in_batches
from .results import Results


@dataclass(frozen=True, slots=True)
class Ranked:
    """One document's place in the result of `rerank`."""

    index: int
    """Its position in the list that was given."""
    score: float
    """Higher is better. The scale is the model's own."""
    document: str


class RerankOptions(SharedOptions, total=False):
    """The keyword arguments of `rerank` and `arerank`."""

    top_n: int | None
    """How many of the best documents to return."""
    config: RerankConfig | Mapping[str, Any] | None


def rerank(
    model: str | Model, query: str, documents: Iterable[str], **options: Unpack[RerankOptions]
) -> Results[Ranked]:
    """Puts documents in order of how well they answer `query`, best first.

    Each result has the `document`, its `index` in your list and its `score`. With `top_n`, only that many
    are returned. The list also has `usage` and `cost`.
    """
    return run_sync(arerank(model, query, documents, **options))


async def arerank(
    model: str | Model, query: str, documents: Iterable[str], **options: Unpack[RerankOptions]
) -> Results[Ranked]:
    """The documents, best first, or only the best `top_n`. Those with equal scores keep their order.

    Any number of documents is sent in batches, each retried by itself. `timeout` covers them all.
    """
    found = as_model(model, options.get("registry"))
    registry = options.get("registry") or found.registry
    reranker = intercepted(found).reranker
    if reranker is None:
        raise UnsupportedError(f"{found.id} does not rerank.")
    known = RerankOptions.__optional_keys__
    refuse_arguments(options.keys() - known, known, reranker.config_type.model_fields)
    settings = as_config(reranker.config_type, options.get("config"), found.id)
    if (top_n := options.get("top_n")) is not None:
        check_count("top_n", top_n, 1)
    if not isinstance(query, str) or not query.strip():
        raise InputError("The query is empty or not a str.")
    if isinstance(documents, str | Mapping) or not isinstance(documents, Iterable):
        raise InputError("rerank takes a list of documents, each a str.")
    listed = list(documents)
    for index, each in enumerate(listed):
        if not isinstance(each, str) or not each:
            raise InputError(f"The document at index {index} is empty or not a str.")

    def plan(can: Capabilities) -> Iterable[Sequence[str]]:
        if not can.rerank:
            raise UnsupportedError(f"{found.id} does not rerank (its capability rerank is off).")
        return batches(listed, reranker.batch_size)

    async def send(batch: Sequence[str]) -> Sequence[float]:
        return await reranker.function(RerankRequest(found, query, batch, settings, registry))

    def read(score: float) -> float:
        if math.isnan(score):
            raise MalformedReplyError(f"{found.id} gave a score that is not a number.")
        return float(score)

    scores = await in_batches("rerank", found, registry, plan, send, read, options)
    best = sorted(range(len(listed)), key=scores.__getitem__, reverse=True)[:top_n]
    ranked = Results(Ranked(index, scores[index], listed[index]) for index in best)
    ranked.spent = scores.spent
    return ranked
