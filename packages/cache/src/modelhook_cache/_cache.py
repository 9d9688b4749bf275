"""The middleware."""

import asyncio
import logging
import os
import sqlite3
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import modelhook
from modelhook import (
    Adjustment,
    Call,
    ConfigError,
    Event,
    Handler,
    InputError,
    Model,
    Request,
    Served,
    Step,
    ToolCall,
)

from . import _entry
from ._key import key_of
from ._store import LEAST_BYTES, Store

T = TypeVar("T")
_log = logging.getLogger("modelhook")
_HIT = Adjustment("cached", "Answered from the cache, without a request to the model.")
_SKIPPED = Adjustment("cache_skipped", "Did not use the cache, since an attachment is given by URL.")


@dataclass
class _Unchecked:
    """A reply that has still to pass `output=`."""

    key: bytes
    model: Model
    text: str | None
    """None if it came from the cache, or has been rejected."""
    rejected: bool = False


@dataclass
class _Progress:
    """What one call has done so far."""

    asked: set[bytes] = field(default_factory=set)
    unchecked: _Unchecked | None = None


class Cache(modelhook.Observer):
    """Middleware that answers a repeated model turn from memory, or from the SQLite file at `path`.

    A reply is kept for `seconds`. Past `max_bytes`, the oldest go first. Calls share a reply only if their
    request, their provider's settings and keys, and their `metadata` are the same. To compare only some of
    the metadata, such as a tenant but not a request's id, name those keys in `metadata`.

    A hit has the adjustment "cached", and no usage or cost. Tools run, and need approval, as on a miss.
    A request with an attachment that is given by URL always goes to the model.
    """

    innermost = True

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        seconds: float = 24 * 3600,
        max_bytes: int = 256 * 1024**2,
        metadata: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike | None) or path in ("", ":memory:"):
            raise ConfigError(f"Cache takes the path of a file, or none for memory, not {path!r}.")
        if type(seconds) not in (int, float) or not seconds > 0:
            raise ConfigError(f"seconds must be a number above 0, not {seconds!r}.")
        if type(max_bytes) is not int or max_bytes < LEAST_BYTES:
            raise ConfigError(f"max_bytes must be a whole number from {LEAST_BYTES} up, not {max_bytes!r}.")
        if not isinstance(metadata, list | tuple | set | frozenset | None):
            raise ConfigError(f'metadata takes a list of keys, such as ["tenant"], not {metadata!r}.')
        self._store = Store(None if path is None else Path(path).expanduser().absolute(), seconds, max_bytes)
        self._metadata = None if metadata is None else tuple(metadata)
        self._calls: WeakKeyDictionary[Step, _Progress] = WeakKeyDictionary()

    def __getstate__(self) -> tuple[object, ...]:
        return self._store, self._metadata

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._store, self._metadata = state
        self._calls = WeakKeyDictionary()

    def clear(self) -> None:
        """Removes every reply, for all who share this cache."""
        self._store.delete()

    async def __call__(self, request: Request[Any], call_next: Handler) -> AsyncGenerator[Event, None]:
        call = modelhook.current_call()
        assert call is not None
        key = self._key(request, call)
        progress = self._calls.setdefault(call, _Progress())
        if key is None:
            progress.unchecked = None
            yield _SKIPPED
            async for event in call_next(request):
                yield event
            return
        is_again = key in progress.asked  # middleware that asks twice wants another answer
        progress.asked.add(key)
        text, events = None, [] if is_again else await self._find(key, request.model, call)
        if events:
            yield _HIT
            for event in events:
                yield event
        else:
            async for event in call_next(request):
                events.append(event)
                yield event
            if isinstance(ending := events[-1], Served) and ending.model is request.model:
                with suppress(InputError):  # a part holds something that is not JSON
                    text = _entry.dump(events, ending)
        if request.output_schema is not None:
            earlier, progress.unchecked = progress.unchecked, None
            if not _goes_on(events):
                if text and earlier and earlier.rejected and earlier.model is request.model:
                    key = earlier.key  # the corrected reply answers what was first asked
                progress.unchecked = _Unchecked(key, request.model, text)
                return
        if text:
            await self._use(call, self._store.put, key, text)

    async def ended(self, step: Step) -> None:
        """Stores typed output once its call has accepted it, and forgets a hit that is rejected."""
        call = step.parent if isinstance(step, modelhook.Rejection) else step
        if not (isinstance(call, Call) and call in self._calls and (held := self._calls[call].unchecked)):
            return
        if step is not call:
            if held.text is None:
                await self._use(call, self._store.delete, held.key)
            held.text, held.rejected = None, True
        elif held.text and call.reply:
            await self._use(call, self._store.put, held.key, held.text)

    def _key(self, request: Request[Any], call: Call) -> bytes | None:
        metadata = call.metadata
        if self._metadata is not None:
            if missing := [name for name in self._metadata if name not in metadata]:
                raise ConfigError(f"The cache keeps replies apart by {missing[0]!r}. Put it in metadata=.")
            metadata = {name: metadata[name] for name in self._metadata}
        return key_of(request, metadata)

    async def _find(self, key: bytes, model: Model, call: Call) -> list[Event]:
        if text := await self._use(call, self._store.get, key):
            with suppress(ValueError, LookupError, TypeError, InputError):  # a damaged entry is a miss
                return _entry.load(text, model)
        return []

    async def _use(self, call: Call, work: Callable[..., T], *arguments: Any) -> T | None:
        """A file may have to be waited for. One that fails does not cost the answer."""
        try:
            return await asyncio.to_thread(work, *arguments) if self._store.path else work(*arguments)
        except (sqlite3.Error, OSError) as error:
            note = Adjustment("cache_failed", f"Went on without the cache at {self._store.path}: {error}.")
            _log.warning(note.message)
            call.adjustments.append(note)
            if call.reply and note not in call.reply.adjustments:
                call.reply.adjustments.append(note)
            return None


def _goes_on(events: list[Event]) -> bool:
    """Whether the output is left to a later turn."""
    ending = events[-1]
    unformatted = isinstance(ending, Served) and ending.unformatted and ending.reason == "stop"
    return unformatted or any(isinstance(each, ToolCall) for each in events)
