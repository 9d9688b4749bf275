"""The path that embedding and reranking share: one result for each input, fetched batch by batch."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypedDict, TypeVar

from .._base.errors import MalformedReplyError, ModelhookError
from .._content.events import Usage
from .._content.parts import Media
from .._content.tokens import text_tokens
from .._engine.attempt import Blame
from .._engine.budget import Budget
from .._engine.middleware import Retry
from .._engine.scope import Scope
from .._engine.steps import Call
from .._models.capabilities import Capabilities
from .._models.model import Model, Registry
from .results import Results

In = TypeVar("In", bound=str | Media)
Out = TypeVar("Out")


class SharedOptions(TypedDict, total=False):
    timeout: float | None
    """The seconds for the whole job."""
    retry: Retry | None
    """How each batch is retried."""
    budget: Budget | Iterable[Budget] | None
    name: str | None
    metadata: Mapping[str, Any] | None
    registry: Registry | None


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
    options: SharedOptions,
) -> Results[Out]:
    """`plan` refuses the job or cuts it into batches, `send` calls the plugin, and `read` checks a result."""
    name, metadata = options.get("name"), options.get("metadata") or {}
    call = Call(kind=kind, model=model, registry=registry, name=name, metadata=metadata)
    scope = Scope(call, timeout=options.get("timeout"), budget=options.get("budget"))
    retry = options.get("retry") or next((each for each in scope.shared if isinstance(each, Retry)), Retry())

    async def probe() -> Capabilities:
        with Blame(model):
            return await model.resolve_capabilities(registry)

    async def attempt(batch: Sequence[In], can: Capabilities) -> list[Out]:
        scope.check()
        async with scope.observe(scope.book(model, registry, can)) as step:
            with Blame(model):
                answer = await send(batch)
                for usage in getattr(answer, "spent", None) or [_estimated(batch)]:
                    scope.charge(usage, step, can.free)
                if len(answer) != len(batch):
                    one = "vector for each text" if kind == "embed" else "score for each document"
                    raise MalformedReplyError(f"{model.id} did not return one {one}.")
                return [read(each) for each in answer]

    async def fetch() -> Results[Out]:
        results: Results[Out] = Results()
        can = await retry.run(probe, scope.deadline.at)
        for batch in plan(can):
            results += await retry.run(partial(attempt, batch, can), scope.deadline.at)
        results.spent = list(call.spent)
        return results

    async with scope.observe(call):
        try:
            return await scope.deadline.enforce(fetch(), f"The call to {model.id}")
        except ModelhookError as error:
            scope.describe(error)
            raise


def _estimated(batch: Sequence[str | Media]) -> Usage:
    return Usage(sum(text_tokens(each) for each in batch if isinstance(each, str)), estimated=True)
