"""Puts middleware around the model."""

import inspect
from collections.abc import AsyncGenerator, Sequence
from functools import partial
from typing import Any

from .._base.errors import ConfigError
from .._content.events import Event
from .._models.model import Handler, Request
from .attempt import call_model
from .compact import Compact
from .middleware import RateLimit, Retry, retried
from .scope import Scope, is_middleware

_DEFAULT_RETRY = Retry()


def stacked(outer: Sequence[Any], inner: Sequence[Any]) -> list[Any]:
    """Two lists of middleware as one. A `Retry` in the inner list takes the place of the outer one's."""
    if not outer:
        return list(inner)
    retries = any(isinstance(layer, Retry) for layer in inner)
    kept = [layer for layer in outer if layer not in inner and not (retries and isinstance(layer, Retry))]
    return [*kept, *inner]


def _default_retry(scope: Scope, request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
    """It stands back for a `Retry` that the program has wrapped in middleware of its own."""
    return call_next(request) if scope.retrying else retried(_DEFAULT_RETRY, request, call_next)


def _ordered(layers: list[Any], scope: Scope) -> list[Any]:
    """Some kinds of middleware go next to the model, wherever they were listed.

    `Compact` is the first, so that a redactor sees each message whole and each fallback gets its own cut.
    What is marked `innermost`, such as a cache, sees each request as it is sent. A `Retry` comes after that,
    unless it was listed around other middleware. Rate limits come last, so that every attempt counts.
    """
    outer: list[Any] = []
    compacts: list[Compact] = []
    inner: list[Any] = []
    limits: list[RateLimit] = []
    for layer in layers:
        if not callable(layer) or isinstance(layer, type):
            raise ConfigError(f"Middleware is a function, or an instance such as Retry(), not {layer!r}.")
        if isinstance(layer, RateLimit):
            limits.append(layer)
        elif isinstance(layer, Compact):
            compacts.append(layer)
        else:
            (inner if getattr(layer, "innermost", False) is True else outer).append(layer)
    if not any(isinstance(layer, Retry) for layer in outer):
        inner.append(partial(_default_retry, scope))
    elif isinstance(outer[-1], Retry):
        inner.append(outer.pop())
    return [*outer, *compacts, *inner, *limits]


class Chain:
    """The registry's middleware, then the call's own, then the default `Retry` unless they have one."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._layers = _ordered(stacked(list(filter(is_middleware, scope.shared)), scope.middleware), scope)
        self._opened: list[AsyncGenerator[Event, None]] = []

    def open(self, request: Request, depth: int = 0) -> AsyncGenerator[Event, None]:
        if depth == len(self._layers):
            events = call_model(request, self._scope)
        else:
            call_next: Handler = partial(self.open, depth=depth + 1)
            made = self._layers[depth](request, call_next)
            if not isinstance(made, AsyncGenerator):
                if inspect.iscoroutine(made):
                    made.close()
                raise ConfigError("Middleware is an async generator: yield the events of call_next(request).")
            events = made
        self._opened.append(events)
        return events

    async def close(self) -> None:
        """Closes every layer, innermost first, so that middleware need not close the one inside it."""
        self._scope.retrying = False
        while self._opened:
            await self._opened.pop().aclose()
