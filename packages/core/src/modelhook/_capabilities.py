"""What a model can do."""

from __future__ import annotations

from fnmatch import fnmatchcase

from ._config import _Options


class Capabilities(_Options):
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

    def overridden_by(self, other: Capabilities | None) -> Capabilities:
        """These capabilities, except for the fields that were set explicitly on `other`."""
        if other is None or not other.model_fields_set:
            return self
        return self.model_copy(update={name: getattr(other, name) for name in other.model_fields_set})


def accepts(declared: bool | tuple[str, ...], mime_type: str) -> bool:
    if isinstance(declared, bool):
        return declared
    if not mime_type:  # a URL that does not show its type is the provider's to judge
        return bool(declared)
    return any(fnmatchcase(mime_type.partition(";")[0].lower(), pattern) for pattern in declared)
