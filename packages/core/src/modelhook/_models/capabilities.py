"""What a model can do."""

from __future__ import annotations

from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from .._base.errors import ConfigError
from .._base.names import did_you_mean


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """A model as its plugin offers it. The core refuses a request for anything that is not declared."""

    multiturn: bool = False
    """Takes earlier turns."""
    system_role: bool = False
    """Takes system messages."""
    media: bool | tuple[str, ...] = False
    """Takes attachments: of any type, or of those that match patterns such as "image/*"."""
    media_urls: bool = False
    """Fetches media from a URL itself."""
    tools: bool = False
    """Calls functions."""
    tool_choice: bool = False
    """Honours a forced `tool_choice`."""
    tool_media: bool | tuple[str, ...] = False
    """Takes media inside a tool result. Otherwise it follows in a user message."""
    output_schema: bool = False
    """Answers in JSON that follows a schema."""
    tools_with_output: bool = False
    """Takes tools and a schema in one request. Otherwise tools run first and the answer is then formatted."""
    server_tools: bool = False
    """Runs its provider's built-in tools."""
    server_with_custom_tools: bool = False
    """Takes built-in tools and functions in one request."""
    embed: bool = False
    """Turns text into vectors."""
    live: bool = False
    """Holds live sessions."""
    free: bool = False
    """Costs nothing to call, as on your own machine."""

    if not TYPE_CHECKING:
        __pydantic_config__ = {"extra": "forbid"}

        def __init__(self, **declared):
            # Only what is declared is stored, so `vars` tells it from the defaults.
            vars(self).update({name: _checked(name, value) for name, value in declared.items()})

    def overridden_by(self, other: Capabilities | None) -> Capabilities:
        """These capabilities, except for the fields that were set explicitly on `other`.

        Use it to make a changed copy. `dataclasses.replace` would set every field, and so override a probe.
        """
        return Capabilities(**vars(self) | vars(other)) if other and vars(other) else self


_NAMES = [each.name for each in fields(Capabilities)]


def _checked(name: str, value: object) -> bool | tuple[str, ...]:
    if name not in _NAMES:
        raise ConfigError(
            f"Unknown capability {name!r}.{did_you_mean(name, _NAMES)} Known: {', '.join(_NAMES)}."
        )
    if isinstance(value, bool):
        return value
    if name not in ("media", "tool_media"):
        raise ConfigError(f"The capability {name} is True or False, not {value!r}.")
    if not isinstance(value, tuple | list | set | frozenset) or not all(type(each) is str for each in value):
        raise ConfigError(
            f"The capability {name} is True, False or a list such as ['image/*'], not {value!r}."
        )
    return tuple(value)


def accepts(declared: bool | tuple[str, ...], mime_type: str) -> bool:
    if isinstance(declared, bool):
        return declared
    if not mime_type:  # a URL that does not show its type is the provider's to judge
        return bool(declared)
    return any(fnmatchcase(mime_type.partition(";")[0].lower(), pattern) for pattern in declared)
