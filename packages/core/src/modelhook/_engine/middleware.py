"""Retry, fallback and rate limiting. Each wraps one model turn, so none can repeat a tool."""

from __future__ import annotations

import asyncio
import itertools
import random
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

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
from .._content.tokens import estimate_tokens
from .._models.config import GenerationConfig
from .._models.model import Handler, Model, Request, config_for, default_registry
from .._models.registry import as_model
from .scope import current_scope, log

T = TypeVar("T")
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
        scope = current_scope()  # an error's text may quote content, so only its type is logged
        where = f" in a call to {scope.call.model.id}" if scope else ""
        failure = f"Attempt {attempt} of {self.attempts} failed with {type(error).__name__}{where}"
        log.info("%s. Trying again in %.1f s.", failure, wait)
        return wait

    async def run(self, work: Callable[[], Awaitable[T]], deadline: float | None = None) -> T:
        """Awaits `work()` until it succeeds or is given up. For requests that are no model turn."""
        attempt = 0
        while True:
            try:
                return await work()
            except ModelhookError as error:
                await asyncio.sleep(self.wait_after(error, attempt := attempt + 1, deadline))

    def __call__(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        if scope := current_scope():
            scope.retrying = True
        return retried(self, request, call_next)


def retried(retry: Retry, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
    attempts = itertools.count(1)

    def recover(error: ModelhookError) -> tuple[float, Request, list[Event]]:
        return retry.wait_after(error, next(attempts), request.deadline), request, []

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
        requests = [for_model(request, model, config) for model, config in self.models]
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
            failure = type(errors[0]).__name__
            why = f"Used {following.model.id}, since {request.model.id} failed with {failure}."
            log.warning(why)
            return 0, following, [Adjustment("fallback", why)]

        return _attempts(request, call_next, recover)


def for_model(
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
    """Spaces requests evenly, across all the calls that share this object.

    It lets through at most `requests`, and at most `tokens`, in `seconds`. A request's tokens are estimated
    before it is sent, and put right when its usage is known.
    """

    def __init__(
        self, requests: float | None = None, seconds: float = 60, *, tokens: float | None = None
    ) -> None:
        if tokens is None or requests is not None:
            check_amount("requests", requests)
        if tokens is not None:
            check_amount("tokens", tokens)
        check_amount("seconds", seconds)
        self._per_request = seconds / requests if requests else 0
        self._per_token = seconds / tokens if tokens else 0
        self._next_request = self._next_token = 0.0

    def __getstate__(self) -> dict[str, float]:
        return vars(self) | {"_next_request": 0, "_next_token": 0}  # another machine has another clock

    def __call__(self, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
        return self._paced(request, call_next)

    async def _paced(
        self, request: Request, call_next: Handler, on_wait: Callable[[float], None] | None = None
    ) -> AsyncGenerator[Event, None]:
        """`on_wait` hears how long the request must wait."""
        guess = estimate_tokens(request.messages) if self._per_token else 0
        wait = self._book(request.deadline, guess)
        if on_wait is not None:
            on_wait(wait)
        await asyncio.sleep(wait)
        async for event in call_next(request):
            if self._per_token and isinstance(event, Usage):
                with _booking:
                    self._next_token += (event.total_tokens - guess) * self._per_token
                guess = 0
            yield event

    def _book(self, deadline: float | None = None, tokens: int = 0) -> float:
        """Takes the next slot, and returns the seconds until it."""
        with _booking:
            now = time.monotonic()
            slot = max(now, self._next_request, self._next_token)
            if deadline is None or slot < deadline:  # a call that will time out first takes none
                self._next_request = slot + self._per_request
                self._next_token = slot + tokens * self._per_token
        return slot - now
