"""Retry, fallback and rate limiting. Each wraps one model turn, so none can repeat a tool."""

from __future__ import annotations

import asyncio
import random
import threading
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._base.arguments import check_amount, check_count
from .._base.errors import (
    BlockedError,
    ConfigError,
    DeadlineError,
    ModelhookError,
    ProviderError,
    ReplyError,
    UnsupportedError,
)
from .._content.events import Adjustment, Event, Usage
from .._models.config import GenerationConfig
from .._models.model import Handler, Model, Request, config_for
from .._models.registry import as_model, default_registry

Recover = Callable[[ModelhookError], tuple[float, Request, list[Event]]]


async def _attempts(request: Request, call_next: Handler, recover: Recover) -> AsyncGenerator[Event, None]:
    """Tries until one attempt succeeds or has delivered output.

    `recover` gives the wait, the next request and the events to note it with, or raises.
    """
    held: list[Event] = []
    while True:
        delivering = False
        events = call_next(request)
        try:
            async for event in events:
                if delivering:
                    yield event
                    continue
                held.append(event)
                if request.stream and event != "" and not isinstance(event, Adjustment | Usage):
                    delivering = True
                    while held:
                        yield held.pop(0)
        except ModelhookError as error:
            if delivering:
                raise
            try:
                wait, request, notes = recover(error)
            except ModelhookError:
                for event in held:  # the error carries what arrived
                    yield event
                raise
            held = [event for event in held if isinstance(event, Usage)] + notes
        else:
            for event in held:
                yield event
            return
        finally:
            await events.aclose()
        await asyncio.sleep(wait)


@dataclass(frozen=True)
class Retry:
    """Sends a turn again after a passing fault. It is on by default; `Retry(attempts=1)` turns it off.

    It waits as long as the server asks, or else `delay` seconds, doubling. It gives up at once where the
    wait would pass `max_wait` or the call's deadline.
    """

    attempts: int = 4
    delay: float = 0.5
    max_wait: float = 120

    def __post_init__(self) -> None:
        check_count("attempts", self.attempts, 1)
        check_amount("delay", self.delay, zero=True)
        check_amount("max_wait", self.max_wait, zero=True)

    def wait_after(self, error: ModelhookError, attempt: int, deadline: float | None) -> float:
        """The seconds to wait after this many failed attempts. Raises `error` to give up."""
        if not error.retryable or attempt >= self.attempts:
            raise error
        backoff = min(self.delay * 2 ** min(attempt - 1, 30), self.max_wait) * random.uniform(0.5, 1)
        wait = backoff if error.retry_after is None else error.retry_after
        if wait > self.max_wait or (deadline is not None and time.monotonic() + wait >= deadline):
            raise error
        return wait

    def __call__(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        attempt = 0

        def recover(error: ModelhookError) -> tuple[float, Request, list[Event]]:
            nonlocal attempt
            attempt += 1
            return self.wait_after(error, attempt, request.deadline), request, []

        return _attempts(request, call_next, recover)


class Fallback:
    """Sends a turn to the next model when one fails before it has delivered output.

    Give a model, or a (model, config) pair. Without a config of its own, it gets the call's.
    """

    def __init__(
        self, *models: str | Model | tuple[str | Model, GenerationConfig | Mapping[str, Any]]
    ) -> None:
        self.models = [each if isinstance(each, tuple) else (each, None) for each in models]

    def __call__(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        # Built first, so that a wrong name or option shows now and not during an outage.
        requests = [_for_model(request, model, config) for model, config in self.models]
        errors: list[ModelhookError] = []

        def recover(error: ModelhookError) -> tuple[float, Request, list[Event]]:
            # A DeadlineError here is a silent server. The call's own timeout arrives as a cancellation.
            failed = isinstance(error, ProviderError | ReplyError | DeadlineError)
            if isinstance(error, BlockedError) or not (
                failed or (errors and isinstance(error, UnsupportedError))
            ):
                raise error
            errors.append(error)
            if not requests:
                for later in errors[1:]:
                    errors[0].add_note(f"A fallback failed too: {later}")
                raise errors[0]
            following = requests.pop(0)
            why = (
                f"Used {following.model.id}, since {request.model.id} failed with {type(errors[0]).__name__}."
            )
            return 0, following, [Adjustment("fallback", why)]

        return _attempts(request, call_next, recover)


def _for_model(
    request: Request, name: str | Model, config: GenerationConfig | Mapping[str, Any] | None
) -> Request:
    model = as_model(name, request.registry)
    if config is None and model.config_type is request.model.config_type:
        config = request.config
    elif config is None:
        config = request.config.model_dump(exclude_unset=True, exclude_none=True)
        if own := config.keys() - GenerationConfig.model_fields.keys():
            raise ConfigError(
                f"The option {min(own)} belongs to {request.model.id}. Give the fallback its own config: "
                f"Fallback(({model.id!r}, {{...}}))."
            )
    # A call's own registry stands in for the shared one, so that a tenant never spends the shared key.
    registry = request.registry if model.registry is default_registry else model.registry
    return request.replace(model=model, config=config_for(model, config), registry=registry)


_booking = threading.Lock()


class RateLimit:
    """Spaces requests evenly: at most `requests` in `seconds`, across all calls that share this object."""

    def __init__(self, requests: float, seconds: float = 60) -> None:
        check_amount("requests", requests)
        check_amount("seconds", seconds)
        self._interval = seconds / requests
        self._next = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return RateLimit, (1, self._interval)  # another machine has another clock

    def _book(self, deadline: float | None = None) -> float:
        """Takes the next slot, and returns the seconds until it."""
        with _booking:
            now = time.monotonic()
            slot = max(now, self._next)
            if deadline is None or slot < deadline:  # a call that will time out first takes none
                self._next = slot + self._interval
        return slot - now

    async def __call__(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        await asyncio.sleep(self._book(request.deadline))
        async for event in call_next(request):
            yield event
