"""Writes files so that a crash or a second run loses nothing."""

import io
import mimetypes
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, groupby
from pathlib import Path

from modelhook._base.errors import InputError
from modelhook._content.parts import Media, Part

_SUFFIXES = {"audio/wav": ".wav", "image/webp": ".webp", "text/plain": ".txt"}


@contextmanager
def claimed(name: str) -> Iterator[Path]:
    """The file's real path, which no other run may claim meanwhile. A process that dies lets go of it."""
    import filelock

    path = Path(name).resolve()
    if name == "-" or (os.path.exists(name) and not (os.path.isfile(name) and os.access(name, os.W_OK))):
        raise InputError(f"{name} is not a regular file that can be written. Name another.")
    if not path.parent.is_dir():
        raise InputError(f"The folder of {name} does not exist. Create it.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"The folder of {name} cannot be written. Name a file in another.")
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is writing {name}. Wait for it, or name another file.") from None
    try:
        yield path
    finally:
        with suppress(OSError):  # while it is held, so that no other run has it. Windows does so on release
            os.unlink(lock.lock_file)
        lock.release()


def replace(path: Path, content: Iterable[bytes]) -> None:
    """Gives a claimed file new content, all or nothing. A new file is private to the user."""
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save_media(parts: Iterable[Part], folder: Path, stem: str) -> list[str]:
    """Saves each medium under a name that is free, and returns the paths. A URL stays a URL."""
    saved: list[str] = []
    for mime_type, run in groupby((each for each in parts if isinstance(each, Media)), lambda m: m.mime_type):
        media = list(run)
        saved += [each.url for each in media if each.url]
        contents = [each.data for each in media if each.data]
        kind = mime_type.partition(";")[0].strip().lower()
        if contents and kind in ("audio/pcm", "audio/l16"):  # speech comes in pieces
            kind, contents = "audio/wav", [_wav(b"".join(contents), mime_type)]
        suffix = _SUFFIXES.get(kind) or mimetypes.guess_extension(kind) or ".bin"
        saved += [str(_keep(folder, stem, suffix, content)) for content in contents]
    return saved


def _keep(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    try:
        return _write_new(folder, stem, suffix, content)
    except OSError:  # it was paid for, and the caller reports where it went
        return _write_new(Path(tempfile.mkdtemp(prefix="modelhook-")), stem, suffix, content)


def _write_new(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = folder / f"{stem}-{number}{suffix}"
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
