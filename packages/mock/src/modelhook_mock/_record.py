"""Records what any model answers, and replays it with no server."""

import asyncio
import difflib
import json
import os
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast

import modelhook
from modelhook import Capabilities, EmbedRequest, Event, Model, Registry, Request, RerankRequest, Results
from modelhook.adapters import events_of

from . import _record_codec as codec
from ._record_codec import Json
from ._record_keys import Keys
from ._scripted import Scripted

_FORMAT = "modelhook.recording"
_VERSION = 2
_AGAIN = "To record it, run pytest with --modelhook-record, or pass again=True."
_GRACE_SECONDS = 5


class RecordingError(modelhook.ModelhookError):
    """A recording is missing or damaged, or lacks a request."""


@contextmanager
def recording(path: str | os.PathLike[str], *, again: bool = False) -> Iterator[None]:
    """Replays the block's model calls from `path`, or records them there if it does not exist yet.

    Where the variable CI is set, only `again=True` records. A block that raises saves nothing.
    """
    recorder = Recorder(Path(path), again=again)
    with recorder.intercepting():
        yield
    recorder.finish()


class Recorder:
    """A call is found by its request, so calls may be replayed in any order. Equal ones keep theirs."""

    def __init__(self, path: Path, *, again: bool) -> None:
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        self._path = path.absolute()
        self._replaying = not again and (in_ci or path.exists())
        self._calls: list[Json] = []
        self._by_request: dict[str, deque[Json]] = defaultdict(deque)
        self._keys = Keys()
        self._version = _VERSION
        self._misses: list[RecordingError] = []
        if self._replaying and path.exists():
            with self._reading():
                saved = json.loads(path.read_bytes())
                if saved["format"] != _FORMAT or saved["version"] not in (1, _VERSION):
                    raise ValueError("it has another format or version")
                self._calls, self._version = saved["calls"], saved["version"]
                for call in self._calls:
                    self._by_request[_key(codec.number_calls(call["request"]))].append(call)

    def intercepting(self) -> AbstractContextManager[None]:
        return modelhook.intercept(self._wrap)

    def finish(self) -> None:
        """Saves what was recorded, or raises a miss that the code under test had caught."""
        if self._misses:
            raise self._misses[0]
        if not self._replaying and (self._calls or self._path.exists()):
            self._keys.learn()
            calls = list(map(self._keys.named, self._calls))
            text = _text({"format": _FORMAT, "version": _VERSION, "calls": calls}) + "\n"
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_bytes(text.encode(errors="backslashreplace"))
            except OSError as error:
                raise RecordingError(f"Cannot write {self._path}: {error.strerror}.") from error

    def _wrap(self, model: Model) -> Model:
        if isinstance(model, Scripted):
            return model
        embedder, reranker = model.embedder, model.reranker
        return replace(
            model,
            generate=model.generate and partial(self._generate, model.generate),
            probe=model.probe and partial(self._probe, model.probe),
            embedder=embedder and replace(embedder, function=partial(self._embed, embedder.function)),
            reranker=reranker and replace(reranker, function=partial(self._rerank, reranker.function)),
            live=model.live and _refuse_live,
        )

    async def _generate(self, real: Any, request: Request) -> AsyncIterator[Event]:
        call = self._call("generate", request.model, request.registry, codec.dump_request(request))
        if self._replaying:
            with self._reading():
                played = list(map(codec.load_event, call["events"]))
            for event in played:
                yield event
            await self._end(call, request.deadline)
            return
        call["events"] = []
        with _noting_the_end(call):
            async with aclosing(events_of(real, request)) as events:
                async for event in events:
                    call["events"].append(codec.dump_event(event))
                    yield event

    async def _embed(self, real: Any, request: EmbedRequest) -> Results[list[float]]:
        asked = {"texts": list(map(codec.dump_input, request.inputs)), "config": codec.plain(request.config)}
        call = self._call("embed", request.model, request.registry, asked)
        lines = await self._results(call, partial(real, request), lambda v: " ".join(map(str, map(float, v))))
        return self._with_usage(call, [list(map(float, line.split())) for line in lines])

    async def _rerank(self, real: Any, request: RerankRequest) -> Results[float]:
        asked = {"query": request.query, "documents": request.documents, "config": request.config}
        call = self._call("rerank", request.model, request.registry, codec.plain(asked))
        return self._with_usage(call, await self._results(call, partial(real, request), float))

    async def _results(self, call: Json, real: Callable[[], Any], dump: Callable[[Any], Any]) -> Any:
        async def fetch() -> list[Any]:
            results = await real()
            if isinstance(results, Results):
                call["spent"] = list(map(codec.dump_event, results.spent))
            return list(map(dump, results))

        return await self._value(call, fetch)

    def _with_usage(self, call: Json, items: list[Any]) -> Results[Any]:
        results = Results(items)
        with self._reading():
            results.spent = cast(Any, tuple(map(codec.load_event, call.get("spent", ()))))
        return results

    async def _probe(self, real: Any, model: Model, registry: Registry) -> Capabilities:
        async def capabilities() -> Any:
            return codec.plain(vars(await real(model, registry)))

        return Capabilities(**await self._value(self._call("probe", model, registry, {}), capabilities))

    async def _value(self, call: Json, real: Callable[[], Awaitable[Any]]) -> Any:
        if self._replaying:
            await self._end(call, None)
        elif "value" not in call:
            with _noting_the_end(call):
                call["value"] = await real()
        return call["value"]

    def _call(self, kind: str, model: Model, registry: Registry, details: Json) -> Json:
        """The recorded call that answers a request, or a new one to fill in."""
        settings = {model.provider: registry.config(model.provider, object)}
        self._keys.learn(**settings | {"config": details.get("config")})
        request = self._keys.hidden(codec.number_calls({kind: model.id, **details}), version=self._version)
        calls = self._by_request[_key(request)]
        current = 0 if self._replaying else -1
        if kind == "probe" and calls and "value" in calls[current]:
            return calls[current]  # it is asked before every turn, and one answer serves them all
        if self._replaying:
            return self._keys.restored(calls.popleft()) if calls else self._miss(kind, request)
        call = {"request": request}
        calls.append(call)
        self._calls.append(call)
        return call

    def _miss(self, kind: str, request: Json) -> NoReturn:
        recorded = [call["request"] for call in self._calls if kind in call["request"]]
        if not self._path.exists():
            self._fail(f"There is no recording at {self._path}, and CI makes none. {_AGAIN}")
        if request in recorded:
            self._fail(f"This request to {request[kind]} is made more often than in {self._path}. {_AGAIN}")
        lines = _lines(request)
        nearest = min(map(_lines, recorded), key=lambda each: len({*each} ^ {*lines}), default=[])
        diff = "\n".join(difflib.unified_diff(nearest, lines, "recorded", "requested", lineterm=""))
        self._fail(f"This request is not in {self._path}. {_AGAIN}\n{diff}")

    async def _end(self, call: Json, deadline: float | None) -> None:
        if "error" in call:
            with self._reading():
                error = codec.load_error(call["error"])
            raise error
        if call.get("cancelled"):  # wait for the caller to leave or time out again
            await asyncio.sleep((deadline - time.monotonic() if deadline else 0) + _GRACE_SECONDS)
            self._fail(f"The call in {self._path} was cancelled before its end. {_AGAIN}")

    def _fail(self, message: str) -> NoReturn:
        self._misses.append(RecordingError(message))
        raise self._misses[-1] from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self._fail(f"Cannot read the recording {self._path} ({type(error).__name__}: {error}). {_AGAIN}")


@contextmanager
def _noting_the_end(call: Json) -> Iterator[None]:
    call["cancelled"] = True
    try:
        yield
    except Exception as error:
        call["error"] = codec.dump_error(error)
        del call["cancelled"]
        raise
    del call["cancelled"]


def _refuse_live(*_: object) -> NoReturn:
    raise modelhook.UnsupportedError("A live session cannot be recorded. Test it outside the recording.")


def _key(request: Json) -> str:
    return json.dumps(request, sort_keys=True)


def _lines(request: Json) -> list[str]:
    return _text(request).splitlines()


def _text(data: Json) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)
