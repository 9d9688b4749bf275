"""What a call shares with everything that runs inside it: observers, budgets, its deadline and its bill."""

from __future__ import annotations

import asyncio
import inspect
import logging
import time
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from .._base.arguments import as_list
from .._base.deadline import Deadline
from .._base.errors import ConfigError, DeadlineError, ModelhookError
from .._content.events import Usage
from .._models.capabilities import Capabilities
from .._models.model import Middleware, Model, Registry
from . import tracing
from .budget import Budget, book_request, book_usage
from .steps import Attempt, Call, Observer, Step

S = TypeVar("S", bound=Step)
Usable = Middleware | Observer | str
"""What `middleware=` takes: middleware, an observer, or the name that a plugin gave to one."""

MOST_NESTED_CALLS = 32

log = logging.getLogger("modelhook")
log.addHandler(logging.NullHandler())
_current: ContextVar[tuple[Scope, Step] | None] = ContextVar("modelhook_step", default=None)


class Scope:
    """One call of any kind. Its work runs inside `async with scope.observe(scope.call)`."""

    def __init__(
        self,
        call: Call,
        *,
        timeout: float | None = None,
        middleware: Iterable[Usable] | None = None,
        budget: Budget | Iterable[Budget] | None = None,
    ) -> None:
        if not isinstance(call.name, str | None) or not isinstance(call.metadata, Mapping):
            raise ConfigError("name= takes a str, and metadata= takes a dict.")
        self.call = call
        self.budgets = budgets_in(budget)
        self.turn = 0
        """The number of the latest model turn."""
        self.retrying = False
        """Whether a `Retry` of the program's own has this turn in hand."""
        self.shared: list[Any] = list(call.registry.used)
        self.outer: list[Scope] = []
        """The calls that this one runs inside, the nearest first."""
        self._counted: dict[int, Usage] = {}  # by identity, since a plugin may pass them on as its own
        self.working: set[str] = set()
        """The ids of the tool calls whose plain functions are running, which they may do after a timeout."""
        outer, step = _current.get() or (None, None)
        # A task that a tool has left behind is on its own, once the call and its tools have ended.
        if outer is None or (outer.call.seconds is not None and not outer.working):
            self.deadline = Deadline(timeout)
        else:
            self.deadline = Deadline(timeout, outer.deadline)
            self._nest(outer, step)
        self.middleware: list[Any] = []
        self.observers: list[Observer] = [tracing.OBSERVER] if tracing.is_on() else []
        if middleware is not None or self.shared or self.outer:
            self._use(as_list("middleware", middleware))

    def _use(self, given: list[Any]) -> None:
        own = [
            self.call.registry.lookup_middleware(each) if isinstance(each, str) else each for each in given
        ]
        self.middleware = list(filter(is_middleware, own))
        self.observers = _once(
            self.observers,
            self.outer[0].observers if self.outer else [],
            [each for each in (*self.shared, *own) if isinstance(each, Observer)],
        )

    def _nest(self, outer: Scope, step: Step | None) -> None:
        self.outer = [outer, *outer.outer]
        if len(self.outer) >= MOST_NESTED_CALLS:
            raise ConfigError(
                f"Calls are nested {MOST_NESTED_CALLS} deep. If middleware makes a call, give that call a "
                "name=, and let it pass when modelhook.current_call().name is that name."
            )
        self.call.parent = step
        self.call.metadata = {**outer.call.metadata, **self.call.metadata}
        self.budgets = _once(outer.budgets, self.budgets)
        self.shared = _once(outer.shared, self.shared)

    def observe(self, step: S) -> Observed[S]:
        if step is not self.call:
            step.parent = self.call
        return Observed(self, step)

    async def tell(self, step: Step) -> None:
        """For a step that takes no time."""
        async with self.observe(step):
            pass

    def check(self) -> None:
        """Stops work that no cancellation reached: it blocked the loop, or runs on a tool's thread."""
        subject = f"The call to {self.call.model.id}"
        self.deadline.check(subject)
        for outer in self.outer:
            if isinstance(outer.call.error, asyncio.CancelledError | KeyboardInterrupt):
                raise DeadlineError(
                    f"{subject} was stopped, since the call that it ran inside was cancelled."
                )

    def book(self, model: Model, registry: Registry, can: Capabilities) -> Attempt:
        """Takes one request out of the budgets."""
        attempt = Attempt(
            model=model, registry=registry, server=model.server and _host(model.server(registry))
        )
        if self.budgets:
            blank = Usage(model=model.id, server=attempt.server)
            book_request(self.budgets, blank, can.free or can.reports_cost)
        return attempt

    def charge(self, usage: Usage, attempt: Attempt, free: bool = False) -> Usage:
        """Counts usage toward this call, those around it and their budgets. Returns it with its model."""
        if id(usage) in self._counted:
            return usage
        cost = Decimal(0) if free and usage.cost is None else usage.cost
        usage = replace(usage, model=usage.model or attempt.model.id, server=attempt.server, cost=cost)
        attempt.spent.append(usage)
        for scope in (self, *self.outer):
            scope.call.spent.append(usage)
        if self.budgets:
            book_usage(self.budgets, usage)
        return self.counted(usage)

    def counted(self, usage: Usage) -> Usage:
        """Notes that the calls around this one have counted it."""
        for scope in self.outer:
            scope._counted[id(usage)] = usage
        return usage

    def describe(self, error: ModelhookError) -> None:
        call = self.call
        error.messages, error.spent, error.usage = list(call.messages), list(call.spent), call.usage


class Observed(Generic[S]):
    """Tells the observers of a step, and makes it the parent of the calls made inside it."""

    def __init__(self, scope: Scope, step: S) -> None:
        self._scope = scope
        self._step = step

    async def __aenter__(self) -> S:
        step = self._step
        step.started_at, self._since = time.time(), time.monotonic()
        # An attempt is a generator, whose context is that of the middleware around it.
        self._token = None if isinstance(step, Attempt) else _current.set((self._scope, step))
        for observer in self._scope.observers:
            try:
                observer.started(step)
            except Exception:
                log.exception("The observer %r failed.", observer)
        return step

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        step = self._step
        step.seconds, step.error = time.monotonic() - self._since, step.error or error
        try:
            for observer in reversed(self._scope.observers):
                try:
                    if inspect.isawaitable(pending := observer.ended(step)):
                        await pending
                except Exception:
                    log.exception("The observer %r failed.", observer)
        finally:
            if self._token is not None and _current.get() == (self._scope, step):
                _current.reset(self._token)


def is_middleware(given: object) -> bool:
    """An observer that can be called is middleware too."""
    return callable(given) or not isinstance(given, Observer)


def current_scope() -> Scope | None:
    found = _current.get()
    return found[0] if found else None


def current_call() -> Call | None:
    """The call that this middleware, tool or plugin is running in, with its `name` and `metadata`."""
    scope = current_scope()
    return scope.call if scope else None


def budgets_in(given: Budget | Iterable[Budget] | None) -> list[Budget]:
    if given is None:
        return []
    budgets = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, Budget) for each in budgets):
        raise ConfigError(f"budget= takes a modelhook.Budget, not {given!r}.")
    return _once(budgets)


def _once(*lists: Iterable[Any]) -> list[Any]:
    return list({id(each): each for items in lists for each in items}.values())


@lru_cache(maxsize=256)
def _host(url: str) -> str | None:
    return urlsplit(url).hostname
