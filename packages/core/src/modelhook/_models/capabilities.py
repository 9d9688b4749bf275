"""What a model can do."""

from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, StrictBool, TypeAdapter, ValidationError

from .._base.errors import ConfigError
from .._base.names import did_you_mean
from .._base.validation import describe
from .config import Modality


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """A model as its plugin offers it. The core refuses a request for anything that is not declared."""

    takes_text: StrictBool = True
    """Takes text. Turn it off for a model that takes only media."""
    needs_media: StrictBool = False
    """Works only on an attachment, as a transcription model does."""
    gives: tuple[Modality, ...] = ("text",)
    """What its replies are made of: any of "text", "image", "audio" and "video"."""
    context_window: Annotated[int, Field(gt=0, strict=True)] | None = None
    """The most tokens that a request and its reply may hold together, or None if that is not known."""
    multiturn: StrictBool = False
    """Takes earlier turns."""
    system_role: StrictBool = False
    """Takes system messages."""
    media: StrictBool | tuple[str, ...] = False
    """Takes attachments: of any type, or of those that match patterns such as "image/*"."""
    media_urls: StrictBool = False
    """Fetches media from a URL itself."""
    tools: StrictBool = False
    """Calls functions."""
    tool_choice: StrictBool = False
    """Honours a forced `tool_choice`."""
    tool_media: StrictBool | tuple[str, ...] = False
    """Takes media inside a tool result. Otherwise it follows in a user message."""
    output_schema: StrictBool = False
    """Answers in JSON that follows a schema."""
    tools_with_output: StrictBool = False
    """Takes tools and a schema in one request. Otherwise tools run first and the answer is then formatted."""
    server_tools: StrictBool = False
    """Runs its provider's built-in tools."""
    server_with_custom_tools: StrictBool = False
    """Takes built-in tools and functions in one request."""
    embed: StrictBool = False
    """Turns text into vectors."""
    embed_media: StrictBool | tuple[str, ...] = False
    """Turns media into vectors too: of any type, or of those that match the patterns."""
    rerank: StrictBool = False
    """Scores documents against a query."""
    live: StrictBool = False
    """Holds live sessions."""
    free: StrictBool = False
    """Costs nothing to call, as on your own machine."""
    reports_cost: StrictBool = False
    """Says what each request cost, in `Usage.cost`."""

    if not TYPE_CHECKING:

        def __init__(self, **declared):
            # Only what is declared is stored, so `vars` tells it from the defaults.
            vars(self).update({name: _checked(name, value) for name, value in declared.items()})

    def overridden_by(self, other: "Capabilities | None") -> Self:
        """These capabilities, except for the fields that were set explicitly on `other`.

        Use it to make a changed copy. `dataclasses.replace` would set every field, and so override a probe.
        """
        if not (other and vars(other)):
            return self
        merged = object.__new__(type(self))  # both have been checked
        vars(merged).update(vars(self), **vars(other))
        return merged


_TYPES: dict[str, Any] = {each.name: each.type for each in fields(Capabilities)}
_adapter_for = cache(TypeAdapter)


def _checked(name: str, value: object) -> Any:
    if name not in _TYPES:
        raise ConfigError(
            f"Unknown capability {name!r}.{did_you_mean(name, _TYPES)} Known: {', '.join(_TYPES)}."
        )
    try:
        return _adapter_for(_TYPES[name]).validate_python(value)
    except ValidationError as error:
        raise ConfigError(f"Bad capability {name}: {describe(error)}.") from None


def accepts(declared: bool | tuple[str, ...], mime_type: str) -> bool:
    if isinstance(declared, bool):
        return declared
    if not mime_type:  # a URL that does not show its type is the provider's to judge
        return bool(declared)
    return any(fnmatchcase(mime_type.partition(";")[0].lower(), pattern) for pattern in declared)
