"""Saves the media that a model makes."""

import io
import mimetypes
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import count, groupby
from pathlib import Path

from modelhook import Media, Part

_SUFFIXES = {"audio/wav": ".wav", "image/webp": ".webp", "text/plain": ".txt"}


def save_media(parts: Iterable[Part], folder: Path, stem: str, first: int = 1) -> list[str]:
    """Saves each medium under a name that is free, and returns the paths. A URL stays a URL.

    Names are numbered from `first`, where 0 stands for no number.
    """
    saved: list[str] = []
    for mime_type, run in groupby((each for each in parts if isinstance(each, Media)), lambda m: m.mime_type):
        media = list(run)
        saved += [each.url for each in media if each.url]
        contents = [each.data for each in media if each.data]
        kind = mime_type.partition(";")[0].strip().lower()
        if contents and kind in ("audio/pcm", "audio/l16"):  # speech comes in pieces
            kind, contents = "audio/wav", [_wav(b"".join(contents), mime_type)]
        suffix = _SUFFIXES.get(kind) or mimetypes.guess_extension(kind) or ".bin"
        saved += [str(_keep(folder, stem, first, suffix, content)) for content in contents]
    return saved


def _keep(folder: Path, stem: str, first: int, suffix: str, content: bytes) -> Path:
    try:
        return _write_new(folder, stem, first, suffix, content)
    except OSError:  # it was paid for, and the caller reports where it went
        return _write_new(Path(tempfile.mkdtemp(prefix="modelhook-")), stem, first, suffix, content)


def _write_new(folder: Path, stem: str, first: int, suffix: str, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(first):
        path = folder / (f"{stem}-{number}{suffix}" if number else stem + suffix)
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
            break
    return path


def _wav(samples: bytes, mime_type: str) -> bytes:
    """Models speak in 16-bit little-endian samples, also where they call them L16."""
    import wave

    settings = dict(re.findall(r"(\w+)=(\d+)", mime_type.lower()))
    made = io.BytesIO()
    with wave.open(made, "wb") as file:
        file.setnchannels(int(settings.get("channels", 1)))
        file.setsampwidth(2)
        file.setframerate(int(settings.get("rate", 24000)))
        file.writeframes(samples)
    return made.getvalue()
