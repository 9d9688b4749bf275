"""Assembles a model's events into one message."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal  # noqa: F401  (get_type_hints reads the fields that Served inherits here)

from .._content.events import Adjustment, Event, Finish, Usage
from .._content.messages import Message
from .._content.parts import Citation, Part, ProviderData, Text, Thinking
from .capabilities import Capabilities
from .model import Model

_STOP = Finish()


@dataclass(frozen=True, slots=True)
class Served(Finish):
    """A turn's last event, which says who served it. Middleware may have chosen another model."""

    model: Model | None = None
    capabilities: Capabilities | None = None
    unformatted: bool = False
    """The output schema was left out, since the model cannot take it beside tools."""


class Turn:
    """Joins adjacent deltas of one kind. An empty `Thinking` with a signature signs those before it."""

    def __init__(self, events: Iterable[Any]) -> None:
        self.spent: list[Usage] = []
        self.finish = _STOP
        self.adjustments: list[Adjustment] = []
        self._parts: list[Part] = []
        self._citations: list[Citation] = []
        self._deltas: list[str] = []
        self._kind: type[Text | Thinking] = Text
        self._stamp: ProviderData | None = None  # an issuer alone, with no data
        for kind, alike in groupby(events, type):
            for event in ["".join(alike)] if kind is str else alike:
                self._add(event)
        self._start(Text)
        parts = self._parts or ([Text("")] if self.finish.allow_empty else ())
        self.message = Message("model", tuple(parts), tuple(self._citations))

    def _add(self, event: Event) -> None:
        if isinstance(event, str):
            if self._kind is not Text or self._stamp is not None:
                self._start(Text)
            self._deltas.append(event)
        elif isinstance(event, Finish):
            self.finish = event
        elif isinstance(event, Usage):
            self.spent.append(event)
        elif isinstance(event, Adjustment):
            self.adjustments.append(event)
        elif isinstance(event, Citation):
            self._citations.append(event)
        elif isinstance(event, Text | Thinking) and not (event.provider_data and event.provider_data.data):
            if self._kind is not type(event) or self._stamp != event.provider_data:
                self._start(type(event), event.provider_data)
            self._deltas.append(event.text)
        elif isinstance(event, Thinking) and not event.text and self._kind is Thinking and any(self._deltas):
            self._stamp = event.provider_data
            self._start(Text)
        else:
            self._start(Text)
            self._parts.append(event)

    def _start(self, kind: type[Text | Thinking], stamp: ProviderData | None = None) -> None:
        if text := "".join(self._deltas):
            self._parts.append(self._kind(text, provider_data=self._stamp))
        self._deltas.clear()
        self._kind, self._stamp = kind, stamp
