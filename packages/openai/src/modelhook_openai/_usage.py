"""What a request spent, under each name that servers give it."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from modelhook import Usage

from ._config import Json
from ._server import Server

_STANDARD_TIERS = (None, "", "default", "auto", "standard", "on_demand")


def read_usage(server: Server, usage: Json, tier: str | None, steps: Mapping[str, int], free: bool) -> Usage:
    """`steps` counts the built-in tool steps that are billed, for a server that does not count them."""
    given = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    given = given or usage.get("prompt_token_details") or {}  # Mistral
    made = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    prompt = _first(usage, "prompt_tokens", "input_tokens")
    output = _first(usage, "completion_tokens", "output_tokens")
    uncounted = max(0, _first(usage, "total_tokens") - prompt - output)  # thinking that is only in the total
    details = {
        **steps,
        "input_audio_tokens": _first(given, "audio_tokens") or _first(usage, "audio_prompt_tokens"),
        "output_audio_tokens": _first(made, "audio_tokens"),
        "output_image_tokens": _first(made, "image_tokens"),
    }
    tools = usage.get("server_tool_use_details") or usage.get("server_side_tool_usage_details") or {}
    searches = _first(tools, "web_search_requests", "web_search_calls") or _first(usage, "num_search_queries")
    details["web_searches"] = searches or steps.get("web_searches", 0)
    tier = tier or usage.get("service_tier")
    return Usage(
        prompt,
        output + uncounted,
        _first(made, "reasoning_tokens") or _first(usage, "reasoning_tokens") or uncounted,
        _first(given, "cached_tokens", "cache_read_input_tokens", "cache_read_tokens")
        or _first(usage, "cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens")
        or _first(usage, "cache_read_input_tokens", "cached_prompt_tokens"),
        _first(given, "cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")
        or _first(usage, "cache_creation_input_tokens"),
        details={name: count for name, count in details.items() if count} or None,
        cost=Decimal(0) if free else _cost(usage),
        tier=None if tier in _STANDARD_TIERS else tier,
    )


def _first(counts: Json, *names: str) -> int:
    for name in names:
        if count := counts.get(name):
            return int(count)
    return 0


def _cost(usage: Json) -> Decimal | None:
    cost = usage.get("cost", usage.get("estimated_cost"))
    if isinstance(cost, dict):  # Perplexity
        cost = cost.get("total_cost")
    if isinstance(cost, int | float):
        # With your own key at OpenRouter, `cost` is only its fee.
        upstream = usage.get("is_byok") and (usage.get("cost_details") or {}).get("upstream_inference_cost")
        return Decimal(str(cost)) + Decimal(str(upstream or 0))
    ticks = usage.get("cost_in_usd_ticks")  # xAI
    return Decimal(ticks).scaleb(-10) if isinstance(ticks, int) else None


def is_free(server: Server, headers: Mapping[str, str], reply: Mapping[str, Any]) -> bool:
    """Whether an engine on this machine made the reply. A loopback address alone may be a paid proxy."""
    if not server.address.loopback or server.is_hosted or server.model.endswith((":cloud", "-cloud")):
        return False
    mark = str(reply.get("system_fingerprint"))
    return (
        headers.get("server") == "llama.cpp"
        or mark.startswith(("fp_ollama", "vllm"))
        or mark == reply.get("model")  # LM Studio
        or "kv_transfer_params" in reply  # vLLM
        or ("completed_at" in reply and bool(re.fullmatch(r"resp_\d{1,6}", str(reply.get("id")))))  # Ollama
    )
