"""The path that embedding and reranking share: one result for each input, fetched batch by batch."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

from .._base.deadline import Deadline
from .._base.errors import MalformedReplyError, ModelhookError, PluginError
from .._content.parts import Media
from .._engine.middleware import Retry
from .._models.capabilities import Capabilities
from .._models.model import Model, Registry
from .._models.results import Results

In = TypeVar("In", bound=str | Media)
Out = TypeVar("Out")


def batches(inputs: Sequence[In], most: int, most_bytes: int | None = None) -> Iterator[Sequence[In]]:
    start = size = 0
    for index, each in enumerate(inputs):
        added = _bytes_in(each) if most_bytes else 0
        if index - start == most or (most_bytes and size and size + added > most_bytes):
            yield inputs[start:index]
            start, size = index, 0
        size += added
    if inputs:
        yield inputs[start:]


def _bytes_in(given: str | Media) -> int:
    return len(given.encode(errors="replace") if isinstance(given, str) else given.data or b"")


async def in_batches(
    kind: Literal["embed", "rerank"],
    model: Model,
    registry: Registry,
    plan: Callable[[Capabilities], Iterable[Sequence[In]]],
    send: Callable[[Sequence[In]], Awaitable[Sequence[Any]]],
    read: Callable[[Any], Out],
    retry: Retry | None,
    timeout: float | None,
) -> Results[Out]:
    """`plan` refuses the job or cuts it into batches, `send` calls the plugin, and `read` checks a result."""
    results: Results[Out] = Results()
    deadline = Deadline(timeout)

    async def retried(work: Callable[[], Awaitable[Any]]) -> Any:
        for attempt in count(1):
            try:
                return await work()
            except ModelhookError as error:
                await asyncio.sleep((retry or Retry()).wait_after(error, attempt, deadline.at))
            except Exception as error:
                raise PluginError(f"The plugin behind {model.id} raised {error!r}") from error

    async def attempt(batch: Sequence[In]) -> None:
        answer = await send(batch)
        if isinstance(answer, Results):
            host = urlsplit(model.server(registry)).hostname if model.server else None
            results.spent += tuple(
                replace(each, model=each.model or model.id, server=host) for each in answer.spent
            )
        if len(answer) != len(batch):
            one = "vector for each text" if kind == "embed" else "score for each document"
            raise MalformedReplyError(f"{model.id} did not return one {one}.")
        results.extend([read(each) for each in answer])

    async def fetch() -> Results[Out]:
        for batch in plan(await retried(lambda: model.resolve_capabilities(registry))):
            await retried(lambda: attempt(batch))  # noqa: B023
        return results

    try:
        return await deadline.enforce(fetch(), f"The call to {model.id}")
    except ModelhookError as error:
        error.usage = results.usage
        raise
