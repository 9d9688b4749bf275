"""The address and credentials of each backend, and requests to them."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache
from typing import Any
from urllib.parse import quote

from modelhook import AuthError, ConfigError, NetworkError, ProviderError, http

from .._cache import Cache
from .._config import Config
from .._wire.errors import SET_A_KEY, explained

_signing_in = threading.Lock()
_ID = r"\w[\w.:@-]*"
_PLACE = rf"(?:projects/{_ID}/locations/{_ID}/)?"
_MODEL = re.compile(rf"{_PLACE}(?:(?:publishers/{_ID}/)?models|endpoints|tunedModels)/{_ID}", re.ASCII)
_CACHE = re.compile(rf"{_PLACE}cachedContents/{_ID}", re.ASCII)


def post(
    config: Config, model: str, action: str, body: dict[str, Any], tier: str | None = None
) -> AbstractAsyncContextManager[http.Response]:
    """Calls one of a model's methods, such as "countTokens"."""
    return send(config, "POST", f"{model_path(config, model)}:{action}", body, tier)


@asynccontextmanager
async def send(
    config: Config, method: str, path: str, body: dict[str, Any] | None = None, tier: str | None = None
) -> AsyncIterator[http.Response]:
    credentials, project = await sign_in(config)
    headers = dict(config.headers or ())
    if credentials is None:
        secret = headers["x-goog-api-key"] = config.api_key or ""
    else:
        secret = credentials.token
        credentials.apply(headers)
    if config.vertex and tier in ("flex", "priority"):  # the Developer API takes it in the body
        headers["x-vertex-ai-llm-shared-request-type"] = tier
    url = f"{base_url(config)}/{config.api_version}/{in_project(config, project, path)}"
    try:
        async with http.request(
            url, body, method=method, headers=headers, secret=secret, client=config.http_client
        ) as reply:
            yield reply
    except ProviderError as error:
        raise explained(error, vertex=bool(config.vertex)) from None


async def sign_in(config: Config) -> tuple[Any, str | None]:
    """Fresh credentials, or None where a key serves, and the project."""
    if config.api_key:
        if not (config.api_key.isascii() and config.api_key.isprintable()):
            raise ConfigError("The Gemini API key holds a line break or non-ASCII text. Copy it again.")
        return None, config.project
    if not config.vertex:
        raise AuthError(f"There is no Gemini API key. {SET_A_KEY}")
    if config.credentials and config.credentials.valid and config.project:
        return config.credentials, config.project
    return await asyncio.to_thread(_refreshed, config)


def _refreshed(config: Config) -> tuple[Any, str]:
    from google.auth import exceptions
    from google.auth.transport.requests import Request

    try:
        with _signing_in:
            credentials, project = (
                (config.credentials, None) if config.credentials else _default_credentials()
            )
            project = config.project or project or getattr(credentials, "project_id", None)
            if not project:
                raise ConfigError(
                    "Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT, or Config(project=...)."
                )
            if not credentials.valid:
                credentials.refresh(Request())
    except exceptions.TransportError as error:
        raise NetworkError(f"Cannot reach Google to renew the credentials: {error}") from None
    except exceptions.GoogleAuthError as error:
        raise AuthError(
            f"Cannot sign in to Vertex AI: {error} Run `gcloud auth application-default login`, or give "
            "Config credentials."
        ) from None
    return credentials, project


@cache
def _default_credentials() -> tuple[Any, str | None]:
    import google.auth

    return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])


def base_url(config: Config) -> str:
    location = config.location or "global"
    if not re.fullmatch(r"[a-z0-9-]+", location):  # it becomes part of the host that gets the token
        raise ConfigError(f"{location!r} is not a Vertex AI location, such as global or us-central1.")
    if config.base_url:
        return config.base_url.rstrip("/")
    if not config.vertex:
        return "https://generativelanguage.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"


def model_path(config: Config, model: str) -> str:
    """The resource that a model's name stands for, as in "publishers/google/models/gemini-3.8-flash"."""
    path = model.removeprefix("models/")
    if "/" not in path:
        return f"{'publishers/google/' if config.vertex else ''}models/{quote(path, safe='@')}"
    if config.vertex and not _MODEL.fullmatch(path):  # publisher/model
        path = f"publishers/{path.replace('/', '/models/', 1)}"
    if not _MODEL.fullmatch(path):
        raise ConfigError(
            f"{model!r} is not the name of a Gemini model. Those look like gemini-3.8-flash or "
            "tunedModels/ID, and on Vertex AI like publishers/google/models/NAME or "
            "projects/P/locations/L/endpoints/ID."
        )
    return path


def cache_path(cache: Cache | str) -> str:
    """The name of a cache, given itself, its name or the last part of that."""
    name = cache.name if isinstance(cache, Cache) else str(cache)
    if not _CACHE.fullmatch(path := name if "/" in name else f"cachedContents/{name}"):
        raise ConfigError(f"{name!r} is not the name of a cache, which looks like cachedContents/abc123.")
    return path


def in_project(config: Config, project: str | None, path: str) -> str:
    """The full name of a resource."""
    if not project or path.startswith("projects/"):
        return path
    return f"projects/{quote(project, safe=':')}/locations/{config.location or 'global'}/{path}"
