"""Where requests go, which key goes with them, and what a refusal means."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from modelhook import AuthError, ConfigError, ProviderError, Registry, http

from ._config import PREFIX, Config, Json

_ANTHROPIC = "https://api.anthropic.com"
_OLLAMA_ID = re.compile(r"msg_[0-9a-f]{24}")
_PAID = re.compile(r"claude|gemini|grok|gpt-(?!oss)|[:-]cloud$")
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


@dataclass(frozen=True)
class Server:
    url: str
    host: str
    headers: dict[str, str] = field(repr=False)
    secret: str = field(repr=False)
    http_client: Any = field(repr=False)

    @property
    def issuer(self) -> str:
        return f"{PREFIX}/{self.host}"

    def is_local_engine(self, headers: Mapping[str, str], message: Json) -> bool:
        """Whether llama.cpp or Ollama ran the model here. A loopback address alone may be a paid proxy."""
        program, model = headers.get("server"), str(message.get("model"))
        ollama = program is None and _OLLAMA_ID.fullmatch(str(message.get("id"))) and not _PAID.search(model)
        return bool(program == "llama.cpp" or ollama) and http.is_loopback(self.url)

    def send(
        self, path: str, body: Json | None = None, betas: Sequence[str] | None = None
    ) -> AbstractAsyncContextManager[http.Response]:
        headers = self.headers
        if betas:
            wanted = filter(None, [headers.get("anthropic-beta"), *betas])
            headers = {**headers, "anthropic-beta": ",".join(wanted)}
        url = f"{self.url}/v1/{path}"
        return http.request(url, body, headers=headers, secret=self.secret, client=self.http_client)


@dataclass(frozen=True)
class Endpoint:
    """A model's `server`: its own settings, then those of the registry, then the environment."""

    own: Config

    def __call__(self, registry: Registry) -> str:
        return _address(self.own.base_url or registry.config(PREFIX, Config).base_url or _default_url())[0]

    def resolve(self, registry: Registry) -> Server:
        """Each key is used only with the URL that it was given beside."""
        own = self.own
        config = own if own.base_url else registry.config(PREFIX, Config)
        url, host = _address(config.base_url or _default_url())
        key, token = (config.api_key, config.auth_token) if own.api_key is None else (own.api_key, None)
        if key is token is own.base_url is None and url == _address(_default_url())[0]:
            key, token = os.environ.get("ANTHROPIC_API_KEY"), os.environ.get("ANTHROPIC_AUTH_TOKEN")
        key, token = (key or "").strip(), (token or "").strip()
        headers = {"anthropic-version": "2023-06-01", **config.headers}
        if token:
            headers["authorization"] = f"Bearer {token}"
        elif key:
            headers["x-api-key"] = key
        elif url == _ANTHROPIC:
            raise AuthError(
                "Anthropic needs a key: set ANTHROPIC_API_KEY. For another server, set ANTHROPIC_BASE_URL."
            )
        return Server(url, host, headers, token or key, own.http_client or config.http_client)


def _default_url() -> str:
    return os.environ.get("ANTHROPIC_BASE_URL") or _ANTHROPIC


@lru_cache(maxsize=64)
def _address(url: str) -> tuple[str, str]:
    """The URL without "/v1", which people write both ways, and its host."""
    url = url.strip().rstrip("/").removesuffix("/v1")
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and not {"@", "?", "#"} & set(url):
            return url, parts.netloc.lower()
    raise ConfigError(
        "The base URL (ANTHROPIC_BASE_URL) must look like https://host:8000, with no login or query."
    )


def error_in_reply(event: Json, host: str) -> ProviderError:
    """The error for a failure that came after the status 200."""
    error = event.get("error")
    kind = error.get("type", "") if isinstance(error, dict) else ""
    return http.status_error(_STATUSES.get(kind, 500), event, host)
