"""Anthropic's counts as `Usage`. No I/O."""

from decimal import Decimal

from modelhook import Usage

from ._config import PREFIX, Json


def usages(counts: Json, local: bool) -> list[Usage]:
    """The request's usage, then that of each step that is billed beside it, perhaps as another model."""
    steps = counts.get("iterations") or ()
    fallback = next((each.get("model") for each in steps if each.get("type") == "fallback_message"), None)
    found = [_usage(counts, fallback, _tier(counts), 0 if local else counts.get("cost"))]
    for step in steps:
        declined = fallback and step.get("model") not in (None, fallback) and step.get("output_tokens")
        if declined or step.get("type") in ("compaction", "advisor_message"):
            found.append(_usage(step, step.get("model"), None, None))
    return found


def _tier(counts: Json) -> str | None:
    """All that moves the price away from the standard one."""
    chosen = [counts.get(key) for key in ("service_tier", "speed", "inference_geo")]
    return (
        "+".join(each for each in chosen if each not in (None, "", "standard", "global", "not_available"))
        or None
    )


def _usage(counts: Json, model: str | None, tier: str | None, cost: float | None) -> Usage:
    read, written = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    for_an_hour = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    details = {
        "cache_write_1h_tokens": min(for_an_hour, written),  # a stream gives the split only at its start
        "web_searches": (counts.get("server_tool_use") or {}).get("web_search_requests") or 0,
    }
    return Usage(
        (counts.get("input_tokens") or 0) + read + written,
        counts.get("output_tokens") or 0,
        (counts.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
        read,
        written,
        details={name: count for name, count in details.items() if count} or None,
        cost=Decimal(str(cost)) if isinstance(cost, int | float) else None,
        tier=tier,
        model=model and f"{PREFIX}/{model}",
    )
