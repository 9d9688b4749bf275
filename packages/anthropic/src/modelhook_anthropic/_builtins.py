"""The tools that Anthropic runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from modelhook import ConfigError, Request, ServerTool

from ._config import PREFIX, given
from ._traits import traits_of


class AnthropicTool(ServerTool, ABC):
    """A built-in tool. Extend it, with a `name`, for one that is newer than this plugin."""

    provider = PREFIX

    @abstractmethod
    def declaration(self, request: Request[Any]) -> dict[str, Any]:
        """Its entry in the request's `tools`."""


@dataclass(frozen=True, kw_only=True)
class _WebTool(AnthropicTool):
    max_uses: int | None = None
    """The most uses in one request."""
    allowed_domains: Sequence[str] = ()
    """Only these sites, such as "python.org"."""
    blocked_domains: Sequence[str] = ()
    """Never these sites."""

    def __post_init__(self) -> None:
        for option in "allowed_domains", "blocked_domains":
            domains = getattr(self, option) or ()
            vars(self)[option] = (domains,) if isinstance(domains, str) else tuple(domains)
        if self.allowed_domains and self.blocked_domains:
            raise ConfigError(f"{type(self).__name__} takes allowed_domains or blocked_domains, not both.")
        _check_count("max_uses", self.max_uses)

    def _limits(self) -> dict[str, Any]:
        return given(
            max_uses=self.max_uses,
            allowed_domains=list(self.allowed_domains) or None,
            blocked_domains=list(self.blocked_domains) or None,
        )


@dataclass(frozen=True, kw_only=True)
class WebSearch(_WebTool):
    """Searches the web. `city`, `region`, `country` and `timezone` say where the user is."""

    name = "web_search"
    city: str | None = None
    region: str | None = None
    country: str | None = None
    """Two letters, such as "NO"."""
    timezone: str | None = None
    """Such as "Europe/Oslo"."""

    def declaration(self, request: Request[Any]) -> dict[str, Any]:
        place = given(city=self.city, region=self.region, country=self.country, timezone=self.timezone)
        location = {"user_location": {"type": "approximate", **place}} if place else {}
        return {"type": "web_search_20250305", "name": "web_search", **self._limits(), **location}


@dataclass(frozen=True, kw_only=True)
class WebFetch(_WebTool):
    """Reads the pages and PDFs whose URLs are in the conversation."""

    name = "url_context"
    max_content_tokens: int | None = None
    """About how much of each page the model gets."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("max_content_tokens", self.max_content_tokens)

    def declaration(self, request: Request[Any]) -> dict[str, Any]:
        citations = {"enabled": True} if cites_documents(request) else None
        options = given(max_content_tokens=self.max_content_tokens, citations=citations)
        return {"type": "web_fetch_20250910", "name": "web_fetch", **self._limits(), **options}


@dataclass(frozen=True)
class CodeExecution(AnthropicTool):
    """Runs commands and edits files in Anthropic's sandbox, which a conversation keeps from turn to turn."""

    name = "code_execution"

    def declaration(self, request: Request[Any]) -> dict[str, Any]:
        return {"type": traits_of(request.model.name).code_execution, "name": "code_execution"}


def cites_documents(request: Request[Any]) -> bool:
    """Anthropic refuses citations of documents beside an output schema."""
    return request.config.citations is not False and request.output_schema is None


def _check_count(name: str, value: object) -> None:
    if value is not None and (type(value) is not int or value < 1):
        raise ConfigError(f"{name} must be a whole number from 1 up, not {value!r}.")
