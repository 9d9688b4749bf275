"""The provider's settings, and the options of a call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

import modelhook
from modelhook import ConfigError

PREFIX = "anthropic"

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Config:
    """The account and server. A key from the environment goes only to the environment's server."""

    api_key: str | None = field(default=None, repr=False)
    """By default ANTHROPIC_API_KEY."""
    base_url: str | None = None
    """By default ANTHROPIC_BASE_URL, or else Anthropic's."""
    auth_token: str | None = field(default=None, repr=False)
    """A bearer token, which some gateways want in place of a key. By default ANTHROPIC_AUTH_TOKEN."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """More headers for every request."""
    http_client: Any = field(default=None, repr=False)
    """Your own httpx client."""


class GenerationConfig(modelhook.GenerationConfig):
    """The common options, and those of the Messages API."""

    think: bool | None = None
    """Turns thinking on or off, in the way that the model takes. None leaves the model's default."""
    thinking_budget: Annotated[int, Field(ge=1024, strict=True)] | None = None
    """The tokens to think for, on models up to Claude 4.6. Later ones take `effort`."""
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    """How much work goes into the reply, thinking included."""
    cache: bool | Literal["5m", "1h"] | None = None
    """Whether, or for how long, the prompt is cached. By default it is if it has history or functions."""
    citations: bool | None = None
    """Whether the reply cites attached documents. By default it does, except beside `output=`."""
    service_tier: Literal["auto", "standard_only"] | None = None
    betas: list[str] | None = None
    """Beta features, for the `anthropic-beta` header."""
    extra_body: dict[str, Any] | None = None
    """Merged into the request, for a field that has no option here."""

    @model_validator(mode="after")
    def _one_way_to_think(self) -> Self:
        if self.think is False and self.thinking_budget:
            raise ConfigError("think=False leaves nothing to spend thinking_budget on. Set one of them.")
        return self


def given(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}
