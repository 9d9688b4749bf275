"""An explicit cache, and how a request is told to be one that it serves."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

HELD = {"systemInstruction": "system message", "tools": "tools", "toolConfig": "tools or tool_choice"}
"""The fields of a request that Google refuses beside a cache, since the cache holds them."""


@dataclass(frozen=True)
class Cache:
    """The start of a conversation, kept at Google. Use it with `config={"cached_content": cache}`."""

    name: str
    """Its key, which the server picks: "cachedContents/..."."""
    model: str = ""
    """The only model that can use it, such as "gemini/gemini-3.8-flash"."""
    display_name: str = ""
    tokens: int = 0
    expires: datetime | None = None
    checksums: tuple[str, ...] = field(default=(), repr=False)
    """Of the system message and tools that it holds, which Google does not give back."""


def checksum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
