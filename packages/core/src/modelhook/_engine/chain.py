"""Puts middleware around the model."""

import inspect
from collections.abc import AsyncGenerator, Iterable
from functools import partial

from .._base.arguments import as_list
from .._base.errors import ConfigError
from .._content.events import Event
from .._models.model import Handler, Middleware, Request
from . import tracing as _tracing
from .attempt import call_model
from .middleware import RateLimit, Retry

_DEFAULT_RETRY = Retry()


class Chain:
    """The first middleware is the outermost. Unless the list has a `Retry`, the default one is added."""

    def __init__(self, middleware: Iterable[Middleware]) -> None:
        layers = as_list("middleware", middleware)
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise ConfigError(f"Middleware is a function, or an instance such as Retry(), not {layer!r}.")
        if not any(isinstance(layer, Retry) for layer in layers):
            limits = [index for index, layer in enumerate(layers) if isinstance(layer, RateLimit)]
            for index in reversed(limits):  # limits go inside it, so that retries count against them
                layers.insert(len(layers), layers.pop(index))
            layers.insert(len(layers) - len(limits), _DEFAULT_RETRY)
        if _tracing.is_on():
            layers.append(_tracing.trace_model)
        self._layers = layers
        self._opened: list[AsyncGenerator[Event, None]] = []

    def open(self, request: Request, depth: int = 0) -> AsyncGenerator[Event, None]:
        if depth == len(self._layers):
            events = call_model(request)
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
        while self._opened:
            await self._opened.pop().aclose()
