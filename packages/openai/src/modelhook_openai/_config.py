"""Settings and options."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

import modelhook
from modelhook import ConfigError

PREFIX = "openai"
Api = Literal["responses", "chat"]
Json = dict[str, Any]


@dataclass(frozen=True)
class Config:
    """The server for models that have none of their own."""

    base_url: str | None = None
    """By default OPENAI_BASE_URL, or else OpenAI's."""
    api_key: str | None = field(default=None, repr=False)
    """By default OPENAI_API_KEY, if the server is the default one."""
    http_client: Any = field(default=None, repr=False)
    """Your own httpx client."""
    api: Api | None = None
    """The protocol. By default MODELHOOK_OPENAI_API, or "responses" for OpenAI and Azure, or else "chat"."""
    free: bool = False
    """Its models cost nothing, as on your own hardware, so a budget in dollars takes them."""

    def __post_init__(self) -> None:
        if self.base_url is not None:
            split(self.base_url)
        checked_api(self.api)


class GenerationConfig(modelhook.GenerationConfig):
    """The common options, and those of OpenAI's protocols."""

    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    reasoning_effort: str | None = None
    """Such as "none", "low" or "high". Each model takes its own range."""
    reasoning_summary: Literal["auto", "concise", "detailed"] | None = None
    """Asks for a summary of the model's reasoning, which comes as `reply.thinking`. Responses only."""
    verbosity: Literal["low", "medium", "high"] | None = None
    service_tier: str | None = None
    """Such as "flex" or "priority"."""
    store: bool | None = None
    """Lets the provider keep the request and its reply. It is off unless you set it."""
    extra_body: dict[str, Any] | None = None
    """Merged into the request, for a field that only some servers have."""


def checked_api(api: str | None) -> Api | None:
    if api is None or api == "responses" or api == "chat":
        return api  # type: ignore[return-value]
    raise ConfigError(f'api (MODELHOOK_OPENAI_API) is "responses" or "chat", not {api!r}.')


def split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        plain = not {"@", "#"} & set(url) and re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return parts
    except (ValueError, AttributeError):
        pass
    raise ConfigError(
        "The base URL (OPENAI_BASE_URL) must look like http://host:8000/v1, with no login, "
        "and no query but Azure's ?api-version=."
    )
