"""Settings and options, and which key belongs to which server."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import modelhook
from modelhook import AuthError, ConfigError, Registry

PREFIX = "openai"
_OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Config:
    """The server for models that have none of their own."""

    base_url: str | None = None
    """By default OPENAI_BASE_URL, or else OpenAI's."""
    api_key: str | None = field(default=None, repr=False)
    """By default OPENAI_API_KEY, if the server is the default one."""
    http_client: Any = field(default=None, repr=False)
    """Your own httpx client."""

    def __post_init__(self) -> None:
        if self.base_url is not None:
            _host(self.base_url)


class GenerationConfig(modelhook.GenerationConfig):
    """The common options, and those of chat completions."""

    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] | None = None
    """Merged into the request, for a field that only some servers have."""


@dataclass(frozen=True)
class Server:
    url: str
    host: str
    key: str = field(repr=False)
    http_client: Any = field(repr=False)

    @staticmethod
    def of(registry: Registry, own: Config) -> Server:
        """A model's server. Each key is used only with the URL that it was given beside."""
        url, key, client = own.base_url, own.api_key, own.http_client
        if url is None:
            config = registry.config(PREFIX, Config)
            default = os.environ.get("OPENAI_BASE_URL") or _OPENAI
            url, client = config.base_url or default, client or config.http_client
            key = config.api_key if key is None else key
            if key is None and url.rstrip("/") == default.rstrip("/"):
                key = os.environ.get("OPENAI_API_KEY")
        url = url.strip().rstrip("/")
        if url == _OPENAI and not key:
            raise AuthError(
                "OpenAI needs a key: set OPENAI_API_KEY. For another server, set OPENAI_BASE_URL."
            )
        return Server(url, _host(url), (key or "").strip(), client)

    @property
    def issuer(self) -> str:
        return f"{PREFIX}/{self.host}"


def _host(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and not {"@", "?", "#"} & set(url):
            return parts.netloc.lower()
    except ValueError:
        pass
    raise ConfigError(
        "The base URL (OPENAI_BASE_URL) must look like http://host:8000/v1, with no login or query."
    )
