"""Takes keys out of what is shown or stored."""

import json
import re
from typing import Any, TypeVar, cast
from urllib.parse import quote

T = TypeVar("T")


def scrub(value: T, *secrets: str | None) -> T:
    """A copy of a text or of JSON data, with `[key]` in place of each secret.

    A secret is also found as JSON or a URL would spell it. One of under 8 characters, such as the "x" that a
    local server takes, is found only as a whole word, so that the rest stays readable.
    """
    spellings = {
        spelling
        for secret in secrets
        if secret
        for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
    }
    if not spellings:
        return value
    pattern = re.compile("|".join(map(_pattern, sorted(spellings, key=len, reverse=True))))

    def clean(item: Any) -> Any:
        if isinstance(item, str):
            return pattern.sub("[key]", item)
        if isinstance(item, dict):
            return {clean(key): clean(each) for key, each in item.items()}
        return type(item)(map(clean, item)) if type(item) in (list, tuple) else item

    return cast(T, clean(value))


def _pattern(secret: str) -> str:
    return re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
