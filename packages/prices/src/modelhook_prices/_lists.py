"""Finds the prices that apply to a request."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelPrice

from modelhook import Usage, http

_MAKERS = {"anthropic", "openai", "google", "x-ai"}  # nobody else runs their closed models
_STANDARD_TIERS = {None, "standard", "default", "auto", "on_demand"}
_NOTHING = ModelPrice(
    **{f"{use}_mtok": Decimal(0) for use in ("input", "output", "cache_read", "cache_write")}
)


@dataclass(frozen=True)
class Prices:
    rates: ModelPrice
    media_as_text: bool = False
    """Audio, images and video that have no rate of their own are billed as text."""


def own(rates: dict[str, Decimal]) -> Prices:
    """The library wants a rate wherever two others overlap."""
    filled = {"cache_write_mtok": rates["input_mtok"], **rates}
    if "input_audio_mtok" in rates:
        for key in [key for key in filled if key.startswith("cache_")]:
            filled[key.replace("cache_", "cache_audio_")] = filled[key]
    return Prices(ModelPrice(**filled))


def listed(usage: Usage) -> Prices | None:
    name = (usage.model or "").partition("/")[2].lower()
    name = re.sub(r"^((projects/.+/)?publishers/[^/]+/)?models/", "", name)  # Google's full names
    snapshot = get_snapshot()
    try:
        if usage.server and not _is_here(usage.server):
            provider, model = snapshot.find_provider_model(name, None, None, f"https://{usage.server}/")
        else:  # a proxy for the maker's service, or a local server, which does not have these models
            name = name.rpartition("/")[2]
            maker = "openai" if name.startswith("text-embedding-") else None
            provider, model = snapshot.find_provider_model(name, None, maker, None)
            if provider.id not in _MAKERS or name.startswith("gpt-oss") or ":" in name:
                return None
    except LookupError:
        return None
    if name.endswith(":free"):
        return Prices(_NOTHING)
    now = datetime.now(UTC)
    rates = model.get_prices(now)
    if usage.tier not in _STANDARD_TIERS:
        # The lists file a tier under one of three keys. Where none changes the rates, it is not listed.
        tiered = model.get_prices(
            now, dict.fromkeys(("service_tier", "speed", "processing"), usage.tier or "")
        )
        if tiered == rates:
            return None
        rates = tiered
    return Prices(rates, media_as_text=provider.id == "google")


@lru_cache(maxsize=64)
def _is_here(host: str) -> bool:
    return http.is_loopback(host)
