"""What a generation function yields, beside text and parts."""

from __future__ import annotations

from collections import Counter
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from typing import Literal

from .._base.errors import PluginError
from .parts import Citation, Part
from .portable import Portable


@dataclass(frozen=True, slots=True)
class Usage(Portable):
    """The tokens that a request or a whole call spent. Two of them add up with `+`.

    Every `Usage` that a plugin yields is added to the total, so yield one for each request that is sent.
    """

    input_tokens: int = 0
    """All that the model read, cached tokens included."""
    output_tokens: int = 0
    """All that the model wrote, thinking included."""
    thinking_tokens: int = 0
    """The share of `output_tokens` spent on thinking."""
    cached_tokens: int = 0
    """The share of `input_tokens` read from a cache."""
    cache_write_tokens: int = 0
    """The share of `input_tokens` written to a cache."""
    _: KW_ONLY
    details: dict[str, int] | None = field(default=None, compare=False)
    """Other counts that are billed, such as "web_searches" or "input_audio_tokens"."""
    cost: Decimal | None = field(default=None, compare=False, repr=False)
    """The dollars that the provider reported. For what a call cost, read `reply.cost`."""
    tier: str | None = field(default=None, compare=False, repr=False)
    """The provider's service tier, such as "flex", where it is not the standard one."""
    estimated: bool = False
    """The server gave no counts, as when a stream is left early, so they come from the text's length."""
    so_far: bool = field(default=False, compare=False, repr=False)
    """These are early counts. They are used only if the reply stops before its final `Usage`."""
    model: str | None = field(default=None, compare=False, repr=False)
    """The model that spent it, as "provider/name". The core fills this in."""
    server: str | None = field(default=None, compare=False, repr=False)
    """The host that served it. The core fills this in."""

    def __post_init__(self) -> None:
        shares = self.thinking_tokens, self.cached_tokens, self.cache_write_tokens
        if None in (self.input_tokens, self.output_tokens) or None in shares:
            raise PluginError("Usage takes numbers. Use 0 for a count that is not known.")

    @property
    def total_tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def _is_nothing(self) -> bool:
        return not (
            self.input_tokens
            or self.output_tokens
            or self.thinking_tokens
            or self.cached_tokens
            or self.details
            or self.cost
        )

    def __add__(self, other: Usage) -> Usage:
        """The total. It has a cost, model, tier or server only where that holds for all of it."""
        if self._is_nothing():
            return other
        if other._is_nothing():
            return self
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.thinking_tokens + other.thinking_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            details=dict(Counter(self.details) + Counter(other.details))
            if self.details and other.details
            else self.details or other.details,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            tier=self.tier if self.tier == other.tier else None,
            estimated=self.estimated or other.estimated,
            model=self.model if self.model == other.model else None,
            server=self.server if self.server == other.server else None,
        )


NO_USAGE = Usage()


@dataclass(frozen=True, slots=True)
class Finish:
    """How a turn ended, with the provider's own word in `raw`. Any other ending is an error to raise."""

    reason: Literal["stop", "length"] = "stop"
    raw: str | None = None
    _: KW_ONLY
    allow_empty: bool = False
    """A reply with no text is a valid one here, as for a transcript of silence."""
    response_id: str | None = field(default=None, compare=False)
    """The provider's id for this reply."""
    response_model: str | None = field(default=None, compare=False)
    """The server's own name for the model that answered, such as a dated version."""


@dataclass(frozen=True, slots=True)
class Adjustment:
    """A change made to a request so that it could be served."""

    kind: str
    """A short name for programs to match, such as "context_window" or "fallback"."""
    message: str
    """What was changed, in a sentence for people."""

    def __str__(self) -> str:
        return self.message


Event = str | Part | Citation | Usage | Finish | Adjustment
