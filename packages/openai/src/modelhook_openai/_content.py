"""Media, arguments and citations, which both protocols carry alike."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from modelhook import (
    Adjustment,
    Citation,
    InputError,
    MalformedReplyError,
    Media,
    Message,
    ReplyError,
    Text,
    http,
    parse_json,
)

from ._config import Json

FOREIGN = Adjustment(
    "foreign_history", "Left out thinking or opaque data that this server does not take back."
)
_MOVED = Adjustment("model_media", "Sent the media of a model turn in a user message after it.")


def url_of(media: Media) -> str | http.Base64:
    return media.url or http.Base64(media.data or b"", f"data:{media.mime_type};base64,")


def is_image(media: Media) -> bool:
    """A URL that does not show its type counts as one."""
    return not media.mime_type or media.mime_type.lower().startswith("image/")


def file_name(media: Media) -> str:
    """OpenAI tells a file's type by its name."""
    name = media.name or "document"
    return (
        f"{name}.pdf" if media.mime_type == "application/pdf" and not name.lower().endswith(".pdf") else name
    )


def image_at(url: str) -> Media:
    if not url.startswith("data:"):
        return Media.from_url(url)
    head, _, data = url.partition(",")
    return Media.from_bytes(b64decode(data), head[5:].partition(";")[0] or None)


def speech_in(encoded: str, whole: bool) -> Media:
    """A whole reply may be a sound file. Anything else is raw samples, the only form that is streamed."""
    data = b64decode(encoded)
    if whole:
        with suppress(InputError):
            return Media.from_bytes(data)
    return Media("audio/pcm;rate=24000", data)


def with_media_moved(messages: Sequence[Message], notes: list[Adjustment]) -> Iterator[Message]:
    """Neither protocol takes media in a model's turn, so it follows that turn and its tool results."""
    waiting: list[Media] = []
    for message in messages:
        if waiting and message.role != "tool":
            yield Message.user("The media that you made:", waiting)
            waiting = []
        if message.role == "model" and (waiting := message.media):
            notes.append(_MOVED)
            rest = [part for part in message.parts if type(part) is not Media]
            message = replace(message, parts=tuple(rest or [Text("(media)")]))
        yield message
    if waiting:
        yield Message.user("The media that you made:", waiting)


def read_arguments(name: str, given: Any, *, cut: bool) -> Json:
    """Takes an object, its JSON, that JSON encoded again, or any word for no arguments."""
    try:
        value = parse_json(given) if isinstance(given, str) and (cut or given.strip()) else given
        if isinstance(value, str):
            value = parse_json(value.strip() or "{}")
    except (ValueError, RecursionError):
        if cut:
            message = f"The call to {name} was cut off by the length limit. Raise max_output_tokens."
            raise ReplyError(message, reason="length") from None
        raise MalformedReplyError(f"The arguments of {name} are not valid JSON.") from None
    if value is None or value == []:
        return {}
    if not isinstance(value, dict):
        raise MalformedReplyError(f"The arguments of {name} are not an object.")
    return value


def step_arguments(given: Any) -> Json:
    """Those of a built-in tool, which has run whatever they are."""
    if isinstance(given, str):
        with suppress(ValueError):
            given = parse_json(given)
    return given if isinstance(given, dict) else {"input": given} if given else {}


def read_citation(note: Json, offset: int, length: int) -> Citation | None:
    """An annotation on a text of `length` characters that starts at `offset` in the reply."""
    note = note.get("url_citation") or note
    first, last = note.get("start_index") or 0, note.get("end_index") or 0
    start = end = None
    if 0 <= first < last <= length:
        start, end = offset + first, offset + last
    elif 0 < (note.get("index") or 0) <= length:  # a file is cited at a point
        start = end = offset + note["index"]
    if url := note.get("url"):
        return Citation("web", note.get("title") or None, url, start, end, note.get("content") or None)
    if file := note.get("file_id"):
        container = {"container_id": note["container_id"]} if note.get("container_id") else None
        return Citation("file", note.get("filename"), None, start, end, id=file, metadata=container)
    return None
