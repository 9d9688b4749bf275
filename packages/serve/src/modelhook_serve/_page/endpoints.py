"""What the page asks of the server, beside the chat itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

import modelhook
from modelhook import InputError, Message, Tool
from modelhook_history import CallRecord, History, HistoryError, as_data

from .._call.catalog import Catalog
from .._web.answer import Answer, Outlet
from .._web.errors import Refusal, invalid
from .._web.fields import Fields, parse_body
from .._web.guard import Handler, is_key
from .again import run_again
from .markdown import markdown

_PAGE_SIZE = 50


class Page:
    def __init__(
        self, catalog: Catalog, store: str | os.PathLike[str] | None, history_key: str | None
    ) -> None:
        self._catalog, self._stored, self._history_key = catalog, History(store), history_key

    def endpoints(self) -> list[tuple[str, str, Handler]]:
        return [
            ("GET", "/api/page/about", self._about),
            ("POST", "/api/page/markdown", markdown),
            ("GET", "/api/page/calls", self._calls),
            ("GET", "/api/page/usage", self._usage),
            ("GET", "/api/page/calls/{id}", self._call),
            ("POST", "/api/page/calls/{id}/again", self._again),
        ]

    async def _about(self, request: Request, raw: bytes) -> Response:
        models = [
            {"name": name, "tools": [each.name for each in offer.served.tools if isinstance(each, Tool)]}
            for name, offer in self._catalog.offers.items()
            if offer.served.model.generate is not None
        ]
        about = {"models": models, "max_body": self._catalog.max_body}
        return _private(about | {"recording": self._recorder() is not None})

    async def _calls(self, request: Request, raw: bytes) -> Response:
        with self._history(request) as history:
            query = Fields(dict(request.query_params))
            before = query.take("before")
            calls = await history.alist(limit=_PAGE_SIZE + 1, before=before, **_filters(query))
        return _private({"calls": as_data(calls[:_PAGE_SIZE]), "more": len(calls) > _PAGE_SIZE})

    async def _usage(self, request: Request, raw: bytes) -> Response:
        with self._history(request) as history:
            return _private(as_data(await history.ausage(**_filters(Fields(dict(request.query_params))))))

    async def _call(self, request: Request, raw: bytes) -> Response:
        pool: dict[int, tuple[int, Message]] = {}
        call = _with_numbered_messages(await self._record(request), pool)
        return _private({"call": call, "messages": [as_data(message) for _, message in pool.values()]})

    async def _again(self, request: Request, raw: bytes) -> Response:
        record, body = await self._record(request), parse_body(raw)
        offer = self._catalog.asked_for(body)
        body.done()

        async def work(outlet: Outlet) -> Response:
            return _private(await run_again(record, offer, request))

        return Answer(work)

    async def _record(self, request: Request) -> CallRecord:
        with self._history(request) as history:
            try:
                return await history.ashow(request.path_params["id"])
            except InputError as error:
                raise Refusal(404, "call_not_found", str(error)) from None

    @contextmanager
    def _history(self, request: Request) -> Iterator[History]:
        """Every client has the key, and the history holds the calls of all, so the key is not enough."""
        if self._history_key is None:
            raise Refusal(403, "history_closed", "To show the history here, give create_app a history_key=.")
        if not is_key(request.headers.get("x-history-key", ""), self._history_key):
            told = "The history has a key of its own. Open the server's link that ends in history=KEY."
            raise Refusal(403, "history_closed", told)
        try:
            yield self._recorder() or self._stored
        except HistoryError as error:
            raise Refusal(503, "history_unavailable", str(error)) from None

    def _recorder(self) -> History | None:
        """The history that the served models write to."""
        for offer in self._catalog.offers.values():
            served = offer.served
            registry = served.options.get("registry") or served.model.registry
            for each in (*served.middleware, *registry.used):
                used = registry.lookup_middleware(each) if isinstance(each, str) else each
                if isinstance(used, History):
                    return used
        return None


def _filters(query: Fields) -> dict[str, Any]:
    filters = {name: query.take(name) or None for name in ("text", "model", "name", "status")}
    for name in ("since", "until"):
        try:
            filters[name] = date.fromisoformat(day) if (day := query.take(name)) else None
        except ValueError:
            raise invalid(name, "must be a date such as 2026-12-31.") from None
    if label := query.take("metadata"):
        key, equals, value = label.partition("=")
        if not equals:
            raise invalid("metadata", "must be written as KEY=VALUE.")
        filters["metadata"] = {key.strip(): value.strip()}
    query.done()
    return filters


def _with_numbered_messages(step: Any, pool: dict[int, tuple[int, Message]]) -> dict[str, Any]:
    """Every attempt repeats the conversation so far, so each message is sent once and named by its number."""
    lists: dict[str, Any] = {}
    for name in vars(step).keys() & {"given", "messages", "sent"}:
        lists[name] = [pool.setdefault(id(each), (len(pool), each))[0] for each in getattr(step, name)]
    if hasattr(step, "steps"):
        lists["steps"] = [_with_numbered_messages(each, pool) for each in step.steps]
    data: dict[str, Any] = as_data(replace(step, **dict.fromkeys(lists)))
    return data | lists


def _private(data: Any) -> Response:
    body = modelhook.dump_json(data).encode(errors="backslashreplace")
    return Response(body, headers={"cache-control": "no-store"}, media_type="application/json")
