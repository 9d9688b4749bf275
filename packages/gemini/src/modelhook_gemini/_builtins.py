"""The tools that Google runs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar

from modelhook import Adjustment, ConfigError, Request, ServerTool

from ._config import PREFIX


class GeminiTool(ServerTool, ABC):
    """A built-in tool. Extend it for one that is newer than this plugin."""

    provider = PREFIX
    needs_flag: ClassVar[bool] = True
    """Whether its steps come as parts of the model's turn, which `includeServerSideToolInvocations` asks."""

    @abstractmethod
    def declaration(self) -> dict[str, Any]:
        """Its entry in the request's `tools`."""

    def tool_config(self) -> dict[str, Any]:
        """What it adds to the request's `toolConfig`."""
        return {}

    def prepare(self, request: Request[Any]) -> tuple[Request[Any], list[Adjustment]]:
        """The request to encode, and the changes made to it."""
        return request, []


def given(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class GoogleSearch(GeminiTool):
    """Searches the web. `since` and `until` limit the age of pages; `exclude_domains` is for Vertex AI."""

    name = "web_search"
    since: datetime | None = None
    until: datetime | None = None
    images: bool = False
    """Search for images too."""
    exclude_domains: Sequence[str] = ()

    def __post_init__(self) -> None:
        times = [each for each in (self.since, self.until) if each is not None]
        if len(times) == 1 or not all(isinstance(each, datetime) for each in times):
            raise ConfigError("GoogleSearch takes both since and until, each a datetime, or neither.")
        if times and times[0].timestamp() > times[1].timestamp():
            raise ConfigError("GoogleSearch needs since to be earlier than until.")
        vars(self)["exclude_domains"] = listed(self.exclude_domains)

    def declaration(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self.since and self.until:
            options["timeRangeFilter"] = {"startTime": _utc(self.since), "endTime": _utc(self.until)}
        if self.images:
            options["searchTypes"] = {"webSearch": {}, "imageSearch": {}}
        if self.exclude_domains:
            options["excludeDomains"] = list(self.exclude_domains)
        return {"googleSearch": options}


@dataclass(frozen=True)
class GoogleMaps(GeminiTool):
    """Finds places. The latitude and longitude say where "near me" is."""

    name = "maps"
    latitude: float | None = None
    longitude: float | None = None
    language_code: str | None = None

    def __post_init__(self) -> None:
        limits = (self.latitude, 90), (self.longitude, 180)
        on_earth = all(isinstance(value, int | float) and abs(value) <= most for value, most in limits)
        if not on_earth and (self.latitude, self.longitude) != (None, None):
            raise ConfigError("GoogleMaps takes a latitude (-90 to 90) with a longitude (-180 to 180).")

    def declaration(self) -> dict[str, Any]:
        return {"googleMaps": {}}

    def tool_config(self) -> dict[str, Any]:
        place = given(latitude=self.latitude, longitude=self.longitude)
        retrieval = given(latLng=place or None, languageCode=self.language_code)
        return given(retrievalConfig=retrieval or None)


@dataclass(frozen=True)
class CodeExecution(GeminiTool):
    """Runs Python that the model writes, in Google's sandbox."""

    name = "code_execution"

    def declaration(self) -> dict[str, Any]:
        return {"codeExecution": {}}


@dataclass(frozen=True)
class UrlContext(GeminiTool):
    """Reads the pages whose URLs are in the prompt."""

    name = "url_context"

    def declaration(self) -> dict[str, Any]:
        return {"urlContext": {}}


@dataclass(frozen=True)
class FileSearch(GeminiTool):
    """Searches File Search stores: one or several, each a `Store` or its name."""

    name = "file_search"
    stores: Any
    top_k: int | None = None
    metadata_filter: str | None = None
    """Such as `year > 2020 AND author = "Ada"`."""

    def __post_init__(self) -> None:
        vars(self)["stores"] = tuple(map(store_name, listed(self.stores)))
        if not self.stores:
            raise ConfigError("FileSearch needs at least one store.")
        if self.top_k is not None and (type(self.top_k) is not int or self.top_k < 1):
            raise ConfigError(f"top_k must be a whole number from 1 up, not {self.top_k!r}.")

    def declaration(self) -> dict[str, Any]:
        options = given(topK=self.top_k, metadataFilter=self.metadata_filter)
        return {"fileSearch": {"fileSearchStoreNames": list(self.stores), **options}}


def store_name(store: Any) -> str:
    """The full name of a store, given itself, its name or the last part of that."""
    name = getattr(store, "name", store)
    if not isinstance(name, str) or not (
        found := re.fullmatch(r"(?:fileSearchStores/)?([\w-]+)", name, re.A)
    ):
        raise ConfigError(
            f"{name!r} is not the name of a store, which looks like fileSearchStores/abc-123. "
            "`modelhook gemini stores list` shows the names."
        )
    return f"fileSearchStores/{found[1]}"


def listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _utc(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
