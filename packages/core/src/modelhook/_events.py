"""What a generation function yields, beside text and parts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ._errors import PluginError
from ._parts import Citation, Part


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens spent. Every `Usage` that a model yields is added, so yield one for each request sent."""

    input_tokens: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    """The share of `output_tokens` spent on thinking."""
    cached_tokens: int = 0
    """The share of `input_tokens` read from a cache."""

    def __post_init__(self) -> None:
        if None in (self.input_tokens, self.output_tokens, self.thinking_tokens, self.cached_tokens):
            raise PluginError("Usage takes numbers. Use 0 for a count that is not known.")

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.thinking_tokens + other.thinking_tokens,
            self.cached_tokens + other.cached_tokens,
        )


@dataclass(frozen=True, slots=True)
class Finish:
    """How a turn ended, with the provider's own word in `raw`. Any other ending is an error to raise."""

    reason: Literal["stop", "length"] = "stop"
    raw: str | None = None


@dataclass(frozen=True, slots=True)
class Adjustment:
    """A change made to a request so that it could be served."""

    kind: str
    message: str

    def __str__(self) -> str:
        return self.message


Event = str | Part | Citation | Usage | Finish | Adjustment
