"""The tools that OpenAI runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from modelhook import ConfigError, ServerTool

from .._config import PREFIX, Json


@dataclass(frozen=True)
class OpenAITool(ServerTool, ABC):
    """A built-in tool. Extend it, with a `name` and a `declaration`, for one that this plugin lacks."""

    server: str = field(default=PREFIX, kw_only=True, repr=False)
    """The prefix of the models that it is for, if that is a name from `define_server`."""
    include: ClassVar[tuple[str, ...]] = ()
    """What it adds to the request's `include`."""

    @property
    def provider(self) -> str:  # type: ignore[override]
        return self.server

    @abstractmethod
    def declaration(self) -> Json:
        """Its entry in the request's `tools`."""


@dataclass(frozen=True, kw_only=True)
class WebSearch(OpenAITool):
    """Searches the web and opens pages. The sources come as `reply.citations`."""

    name = "web_search"
    include = ("web_search_call.action.sources",)
    allowed_domains: Sequence[str] = ()
    context_size: Literal["low", "medium", "high"] | None = None
    """How much of the results the model reads."""
    location: Mapping[str, str] | None = field(default=None, hash=False)
    """Where the user is: any of "city", "region", "country" (as in "GB") and "timezone"."""

    def __post_init__(self) -> None:
        vars(self)["allowed_domains"] = _listed(self.allowed_domains)

    def declaration(self) -> Json:
        return _given(
            type="web_search",
            filters=_given(allowed_domains=list(self.allowed_domains)),
            search_context_size=self.context_size,
            user_location=self.location and {"type": "approximate", **self.location},
        )


@dataclass(frozen=True, kw_only=True)
class CodeInterpreter(OpenAITool):
    """Runs Python that the model writes, in OpenAI's sandbox."""

    name = "code_execution"
    include = ("code_interpreter_call.outputs",)
    file_ids: Sequence[str] = ()
    """Uploaded files that the code may read."""
    memory_limit: Literal["1g", "4g", "16g", "64g"] | None = None
    container: str | None = None
    """The id of a container that you made, in place of a new one."""

    def __post_init__(self) -> None:
        vars(self)["file_ids"] = _listed(self.file_ids)
        if self.container and (self.file_ids or self.memory_limit):
            raise ConfigError("CodeInterpreter takes file_ids and memory_limit only for a new container.")

    def declaration(self) -> Json:
        new = _given(type="auto", file_ids=list(self.file_ids), memory_limit=self.memory_limit)
        return {"type": "code_interpreter", "container": self.container or new}


@dataclass(frozen=True)
class FileSearch(OpenAITool):
    """Searches vector stores, given as one id or several. The files that were used come as citations."""

    name = "file_search"
    include = ("file_search_call.results",)
    stores: Sequence[str]
    top_k: int | None = None
    filters: Mapping[str, Any] | None = field(default=None, hash=False)
    """Such as `{"type": "gte", "key": "year", "value": 2020}`."""

    def __post_init__(self) -> None:
        vars(self)["stores"] = _listed(self.stores)
        if not self.stores:
            raise ConfigError("FileSearch needs the id of at least one vector store.")

    def declaration(self) -> Json:
        options = _given(max_num_results=self.top_k, filters=dict(self.filters or {}))
        return {"type": "file_search", "vector_store_ids": list(self.stores), **options}


@dataclass(frozen=True, kw_only=True)
class ImageGeneration(OpenAITool):
    """Draws and edits images, which come as `reply.media`."""

    name = "image_generation"
    model: str | None = None
    size: str | None = None
    """Such as "1024x1024"."""
    quality: str | None = None
    background: Literal["transparent", "opaque", "auto"] | None = None
    output_format: str | None = None
    """Such as "png" or "jpeg"."""

    def declaration(self) -> Json:
        options = {name: value for name, value in vars(self).items() if name != "server"}
        return _given(type="image_generation", **options)


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _listed(value: Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)
