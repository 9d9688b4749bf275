"""Adds up one request, if every part of it has a price."""

from decimal import Decimal

import genai_prices

from modelhook import Usage

from ._lists import Prices

_MEDIA = ("audio", "image", "video")
# For each key of `Usage.details`: the library's name for it, and the rate without which it is not known.
_DETAILS: dict[str, tuple[str, str | None]] = {
    "web_searches": ("web_searches", "web_searches_kcount"),
    "file_searches": ("storage_searches", "storage_searches_kcount"),
    "cache_write_1h_tokens": ("cache_write_1h_tokens", "cache_write_1h_mtok"),
    **{f"cached_{kind}_tokens": (f"cache_{kind}_read_tokens", None) for kind in _MEDIA},
    **{f"output_{kind}_tokens": (f"output_{kind}_tokens", f"output_{kind}_mtok") for kind in _MEDIA},
    "input_audio_tokens": ("input_audio_tokens", "input_audio_mtok"),
    "input_image_tokens": ("input_image_tokens", None),
    "input_video_tokens": ("input_video_tokens", None),
}
_UNCOUNTED = ("_hours", "_mchars", "_gpixels", "_citation_mtok")
# Where two counts may overlap, the library wants to be told that they do not.
_OVERLAPS = {
    key: 0
    for kind in _MEDIA
    for key in (
        *(f"cache_{kind}_{use}_tokens" for use in ("read", "write", "write_1h")),
        f"output_{kind}_reasoning_tokens",
    )
}


def total(usage: Usage, prices: Prices) -> Decimal | None:
    rates = {key for key, rate in vars(prices.rates).items() if rate is not None}
    needed = {"input_mtok", "output_mtok"} if usage.output_tokens else {"input_mtok"}
    if usage.cache_write_tokens:  # a server counts them apart only if they cost more than plain input
        needed.add("cache_write_mtok")
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "output_reasoning_tokens": usage.thinking_tokens,
        "cache_read_tokens": usage.cached_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
    }
    for detail, count in (usage.details or {}).items():
        if not count:
            continue
        if detail not in _DETAILS:
            return None
        unit, rate = _DETAILS[detail]
        counts[unit] = count
        is_media = detail.split("_")[1] in _MEDIA
        if is_media:
            counts = _OVERLAPS | counts
        if rate and not (is_media and prices.media_as_text):
            needed.add(rate)
    if needed - rates or any(key.endswith(_UNCOUNTED) for key in rates):
        return None
    try:
        return prices.rates.calc_price(genai_prices.Usage(**counts))["total_price"]
    except ValueError:  # the counts contradict each other
        return None
