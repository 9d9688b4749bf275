"""Standard input, and what `-a` names."""

import os
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

from modelhook import InputError, Media, load_attachments

from .._files import read_limited, size_limit
from .._terminal.text import note

_QUIET_SECONDS = 3
_STDIN = "Standard input"


def piped_text() -> str:
    """Standard input without its last line ends, unless it is a terminal."""
    if sys.stdin.isatty():
        return ""
    # A slow command and a pipe that nobody will write to look alike, so all that can be done is to say so.
    waiting = "Waiting for standard input to end. If none is meant, add < /dev/null."
    hint = threading.Timer(_QUIET_SECONDS, note, [waiting])
    hint.start()
    try:
        return input_text(read_limited(sys.stdin.buffer, _STDIN, size_limit()))
    finally:
        hint.cancel()


def input_text(data: bytes) -> str:
    if (text := _as_text(data)) is None:
        raise InputError("Standard input is not UTF-8 text. Convert it or, if it is media, pass -a -.")
    return text.rstrip("\r\n")


def attachments(source: str) -> list[Media]:
    if source == "-":
        return [_media(read_limited(sys.stdin.buffer, _STDIN, size_limit()), "standard input")]
    if names_loader(source) and not os.path.exists(source):
        return load_attachments(source)
    return [file_or_url(source)]


def names_loader(source: str) -> bool:
    """One letter before the colon is a Windows drive."""
    return bool(re.match(r"[A-Za-z][\w-]+:", source)) and not is_url(source)


def is_url(source: str) -> bool:
    return bool(re.match(r"(?i)(https?|gs)://", source))


def file_or_url(source: str) -> Media:
    if is_url(source):
        return Media.from_url(source)
    try:
        with Path(source).expanduser().open("rb") as file:
            return _media(read_limited(file, source, size_limit()), Path(source).name)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', error)}.") from None


def _media(data: bytes, name: str) -> Media:
    """Text is plain text whatever its file is called, so that any model can read it."""
    if _as_text(data):
        return Media("text/plain", data, name=name)
    media = Media.from_bytes(data, name=name)
    return Media("text/plain", media.read_text().encode(), name=name) if media.is_text else media


def _as_text(data: bytes) -> str | None:
    if b"\0" not in data and not data.startswith(b"%PDF-"):
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    return None
