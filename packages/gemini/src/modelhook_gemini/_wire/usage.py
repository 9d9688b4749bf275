"""What a request is billed for. No I/O."""

from collections import Counter
from collections.abc import Iterable

from modelhook import Usage

from .encode import Wire

# Generation, Live and embeddings each have their own names for these lists.
_BY_MODALITY = {
    "promptTokensDetails": "input",
    "promptTokenDetails": "input",
    "toolUsePromptTokensDetails": "input",
    "candidatesTokensDetails": "output",
    "responseTokensDetails": "output",
    "cacheTokensDetails": "cached",
}
_TIERS = {
    "flex": "flex",
    "priority": "priority",
    "ON_DEMAND_FLEX": "flex",
    "ON_DEMAND_PRIORITY": "priority",
    "ON_DEMAND_OFFPEAK": "offpeak",
    "PROVISIONED_THROUGHPUT": "provisioned",
}


def usage_of(metadata: Wire, searches: dict[str, int] | None = None) -> Usage:
    """The counts of a `usageMetadata`."""
    count = {name: n for name, n in metadata.items() if type(n) is int}.get
    thinking = count("thoughtsTokenCount", 0)
    details = dict(searches or ())
    for key in metadata.keys() & _BY_MODALITY.keys():
        for each in metadata[key] or ():
            if each.get("modality") in ("AUDIO", "IMAGE", "VIDEO") and type(each.get("tokenCount")) is int:
                name = f"{_BY_MODALITY[key]}_{each['modality'].lower()}_tokens"
                details[name] = details.get(name, 0) + each["tokenCount"]
    return Usage(
        count("promptTokenCount", 0) + count("toolUsePromptTokenCount", 0),
        count("candidatesTokenCount", count("responseTokenCount", 0)) + thinking,
        thinking,
        count("cachedContentTokenCount", 0),
        details=details or None,
        tier=_TIERS.get(metadata.get("trafficType", "")) or _TIERS.get(metadata.get("serviceTier", "")),
    )


def billed_searches(grounding: Wire, steps: Iterable[Wire], *, per_prompt: bool) -> dict[str, int]:
    """Each distinct query is billed, or before Gemini 3 each prompt that found a source.

    `steps` are the reply's `toolCall`s, the only sign of a search that a function call follows.
    """
    found = {kind for chunk in grounding.get("groundingChunks", ()) for kind in chunk}
    kind = "maps_searches" if "maps" in found and "web" not in found else "web_searches"
    queries = {(kind, query) for query in grounding.get("webSearchQueries", ())}
    queries |= {("web_searches", query) for query in grounding.get("imageSearchQueries", ())}
    for step in steps:
        if (tool := str(step.get("toolType"))).startswith(("GOOGLE_SEARCH", "GOOGLE_MAPS")):
            kind = "maps_searches" if tool == "GOOGLE_MAPS" else "web_searches"
            queries |= {(kind, query) for query in (step.get("args") or {}).get("queries", ())}
    counts = Counter(kind for kind, query in queries if query.strip())
    if "maps" in found:
        counts.setdefault("maps_searches", 1)
    return dict.fromkeys(counts if found else (), 1) if per_prompt else dict(counts)
