"""The option think, and reasoning that the server leaves in the answer. It does no I/O."""

import re
from typing import Any

from modelhook import Adjustment, ConfigError, MalformedReplyError, UnsupportedError
from modelhook.adapters import ThinkingSplitter

from ._known import Known

_USUAL_LEVELS = ("low", "medium", "high", "max")
_ALWAYS = Adjustment("think", "Left out think=False, since the model cannot stop thinking.")
_MUSINGS = (
    *("the user", "we need", "we are ", "we have ", "i need to", "let me think", "let me see", "let's think"),
    *("hmm", "thinking process", "首先，用户", "好的，用户", "嗯，"),
    *(
        f"{word}, {then}"
        for word in ("okay", "ok", "alright", "first", "so")
        for then in ("the user", "let me", "let's", "so ", "i need")
    ),
)
_PLAINLY_MUSES = re.compile(r"\s*(\w+, the user\b|thinking process|\w+，用户)", re.IGNORECASE)


def check_think(body: dict[str, Any], known: Known) -> list[Adjustment]:
    """Refuses a value that the server would replace with its default."""
    think, values, name = body.get("think"), known.think_values, f"ollama/{body['model']}"
    if think is False and values and False not in values:
        del body["think"]  # so that the server keeps the reasoning apart
        return [_ALWAYS]
    if isinstance(think, str) and think not in (values or _USUAL_LEVELS) and values != [False]:
        allowed = ", ".join(map(repr, values or (True, False, *_USUAL_LEVELS)))
        raise ConfigError(f"{name} has no think level {think!r}. It takes {allowed}.")
    if think and not (any(values) if values else "thinking" in known.features):
        raise UnsupportedError(f"{name} cannot think. Leave out the option think.")
    return []


def splitter_for(body: dict[str, Any], known: Known) -> ThinkingSplitter:
    """Holds a reply for as long as it may be reasoning with no opening tag."""
    if _is_json(body, known):
        return ThinkingSplitter()
    thinks, told_not_to = "thinking" in known.features, body.get("think") is False
    if not body["stream"]:  # nothing is delayed by looking
        return ThinkingSplitter(known.opens_thinking or thinks or told_not_to)
    if known.has_think_switch and (thinks or told_not_to):
        return ThinkingSplitter(openings=_MUSINGS if told_not_to else ())
    return ThinkingSplitter(known.opens_thinking or (thinks and told_not_to))


def is_reasoning(body: dict[str, Any], known: Known, content: str) -> bool:
    """Whether a reply that was cut off before any closing tag was still reasoning."""
    if _is_json(body, known) or not content:
        return False
    if body.get("think") is False and known.has_think_switch:
        return bool(_PLAINLY_MUSES.match(content))
    return known.opens_thinking or ("thinking" in known.features and bool(_PLAINLY_MUSES.match(content)))


def check_switch(body: dict[str, Any], known: Known, content: str) -> None:
    """Takes note of a model that reasoned though it was told not to, so that its later streams are held."""
    before, closed, _ = content.partition("</think>")
    if not closed or not before.strip() or re.search(r"<think>|[`'\"]\Z", before):
        return
    if _is_json(body, known) or any("think>" in message["content"] for message in body["messages"]):
        return  # it only speaks of the tag
    watched = splitter_for(body, known)
    known.has_think_switch, known.opens_thinking = False, True
    if watched.feed(before):
        raise MalformedReplyError(
            f"ollama/{body['model']} reasoned despite think=False, and that text was given as its answer. "
            "Send the request again: its reasoning is now kept apart."
        )


def _is_json(body: dict[str, Any], known: Known) -> bool:
    return "format" in body and known.enforces_format
