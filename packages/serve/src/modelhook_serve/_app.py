"""The ASGI app."""

import os
import re
import secrets
import sys
from collections.abc import Iterable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from modelhook import ConfigError

from ._call.catalog import Catalog, Models
from ._call.store import store_at
from ._openai.chat import chat_completions
from ._openai.models import embeddings, get_model, list_models
from ._openai.responses import responses
from ._page.endpoints import Page
from ._page.files import file_routes
from ._ui.endpoint import ui_chat
from ._web.errors import Refusal
from ._web.fields import MAX_BODY
from ._web.guard import Gate, Keyed, OwnSite

_ENDPOINTS = [
    ("POST", "/v1/chat/completions", chat_completions),
    ("POST", "/v1/responses", responses),
    ("POST", "/v1/embeddings", embeddings),
    ("GET", "/v1/models", list_models),
    ("GET", "/v1/models/{name:path}", get_model),
    ("POST", "/api/chat", ui_chat),
]


def create_app(
    models: Models,
    *,
    key: str | None = None,
    history_key: str | None = None,
    store: str | os.PathLike[str] | None = None,
    hosts: Iterable[str] = (),
    origins: Iterable[str] = (),
    max_body: int = MAX_BODY,
    max_requests: int = 2000,
) -> Starlette:
    """An ASGI app that serves `models`.

    Each is a name, a `Model` or a `ServedModel`. In a dict, they have the names that clients ask for.
    Clients send `key` as a bearer token. Without it or MODELHOOK_SERVE_KEY, one is made and printed. It is
    also in `app.state.key`. `store` is the SQLite file or PostgreSQL URL for the records that workers share.
    `hosts` are the names that the server answers to beside its own address, and `origins` are the other sites
    whose pages may call it. `max_body` is in bytes, and `max_requests` counts those at once in one worker.
    The page at its root shows the history only to those who also have `history_key`, if there is one.
    """
    if key is None and not (key := os.environ.get("MODELHOOK_SERVE_KEY")):
        key = new_key()
        print(f"modelhook-serve made this key for its clients: {key}", file=sys.stderr)
    for each in [key] if history_key is None else [key, history_key]:
        if not (isinstance(each, str) and re.fullmatch("[!-~]+", each)):
            raise ConfigError("A key must be ASCII text with no spaces, and not empty.")
    if isinstance(hosts, str) or isinstance(origins, str):
        raise ConfigError("hosts= and origins= take lists.")
    names, sites = {_host(each) for each in hosts}, [_origin(each) for each in origins]
    records = store_at(store)
    catalog = Catalog(models, records.within(key), max_body)
    gate = Gate(key, max_body, max_requests)
    routes = [
        Route(path, Keyed(gate, partial(run, catalog)), methods=[verb]) for verb, path, run in _ENDPOINTS
    ]
    for verb, path, run in Page(catalog, store, history_key).endpoints():
        routes.append(Route(path, Keyed(gate, run), methods=[verb]))
    routes += file_routes()
    middleware = [Middleware(OwnSite, names, sites)]
    if sites:
        shown = ["retry-after", "x-should-retry"]
        middleware.append(Middleware(CORSMiddleware, sites, ["GET", "POST"], ["*"], expose_headers=shown))
    app = Starlette(routes=routes, middleware=middleware, exception_handlers={HTTPException: _no_such_route})
    app.state.key = key
    return app


def new_key() -> str:
    return secrets.token_hex(24)


def _host(given: str) -> str:
    if {"/", "*"} & set(given) or given.count(":") == 1:
        raise ConfigError(f"A host is a bare name such as models.example.com, not {given!r}.")
    return given.lower().strip("[]")


def _origin(given: str) -> str:
    origin = given.lower().rstrip("/")
    if "://" not in origin or "*" in origin or origin.count("/") != 2:
        raise ConfigError(f"An origin is a site's address such as http://localhost:3000, not {given!r}.")
    return origin


async def _no_such_route(request: Request, error: Exception) -> Response:
    known = ", ".join(f"{verb} {path}" for verb, path, _ in _ENDPOINTS if "{" not in path)
    return Refusal(
        getattr(error, "status_code", 404), "unknown_url", f"The endpoints are: {known}."
    ).response()
