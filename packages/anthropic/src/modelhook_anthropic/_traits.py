"""What a model takes, going by its name. A Claude that is newer than these rules is taken for the newest."""

import re
from dataclasses import dataclass
from functools import lru_cache

from modelhook import Capabilities

_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?")
_NEWEST = (99, 0)
_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_ATTACHMENTS = (*_IMAGES, "application/pdf", "text/*")

# Servers that copy the protocol tend to skip the blocks that they do not know, without a word.
_COMMON = Capabilities(
    multiturn=True, system_role=True, media=_IMAGES, tools=True, tool_choice=True, output_schema=True
)

LONGEST_WHOLE_REPLY = 21_000
"""Tokens. A longer reply may take over ten minutes, so Anthropic wants it streamed."""


@dataclass(frozen=True)
class Traits:
    capabilities: Capabilities = _COMMON
    claude: bool = False
    max_tokens: int = 8192
    """The limit to send when the call sets none, since the API must have one."""
    enforces_schema: bool = False
    takes_sampling: bool = True
    thinks_adaptively: bool = False
    takes_budget: bool = True
    thinking_off: str | None = "disabled"
    """The type of thinking that turns it off, if any does."""
    code_execution: str = "code_execution_20250825"


@lru_cache(maxsize=256)
def traits_of(name: str) -> Traits:
    name = name.lower()
    if "claude" not in name:
        return Traits()
    found = _VERSION.search(name)
    version = (int(found[1]), int(found[2] or 0)) if found else _NEWEST
    haiku = "haiku" in name
    thinking_off: str | None = "disabled"
    if "sonnet" in name and version == (5, 5):
        thinking_off = "between_tools"
    elif "fable" in name or "mythos" in name or (version > (5, 0) and not haiku):
        thinking_off = None
    capabilities = Capabilities(
        media=_ATTACHMENTS,
        media_urls=True,
        tool_media=_ATTACHMENTS,
        tool_choice=version <= (5, 0) or haiku,
        tools_with_output=True,
        server_tools=True,
        server_with_custom_tools=True,
        context_window=1_000_000 if version >= (4, 6) else 200_000,
    )
    has_repl = version >= ((5, 0) if haiku else (4, 5))
    return Traits(
        _COMMON.overridden_by(capabilities),
        claude=True,
        max_tokens=LONGEST_WHOLE_REPLY if version >= (3, 7) else 4096,
        enforces_schema=version >= (4, 1),
        takes_sampling=version < (4, 7),
        thinks_adaptively=version >= (4, 6),
        takes_budget=version < (4, 7),
        thinking_off=thinking_off,
        code_execution="code_execution_20260120" if has_repl else "code_execution_20250825",
    )
