"""The files on this machine that are to be uploaded."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from modelhook import InputError, Media

MAX_DOCUMENT_BYTES = 100 * 1024**2


@dataclass(frozen=True)
class LocalFile:
    path: Path
    name: str
    mime_type: str

    def open(self) -> Any:
        """The SDK gets an open file, since it puts a path's name in a header, which must be ASCII."""
        return _open(self.path)

    def checksum(self, settings: object) -> str:
        """Of the content and the settings that it is indexed with."""
        with self.open() as stream:
            return hashlib.file_digest(stream, lambda: hashlib.sha256(ascii(settings).encode())).hexdigest()


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of what to upload, not {type(path).__name__}.")
    return Path(path).expanduser()


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def inspect_file(
    path: Path, limit: int, *, name: str | None = None, mime_type: str | None = None
) -> LocalFile:
    """Refuses what cannot be uploaded."""
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    with _open(path) as stream:
        head, size = stream.read(8192), stream.seek(0, os.SEEK_END)
    if not size:
        raise InputError(f"{path} is empty.")
    if size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 1024**2} MiB.")
    try:
        mime_type = Media.from_bytes(head, mime_type, name=path.name).mime_type
    except InputError:
        if b"\0" in head:
            raise
        mime_type = "text/plain"
    name = (name or path.name).encode(errors="replace").decode()
    return LocalFile(path, name, mime_type)


def find_documents(path: Path) -> tuple[list[LocalFile], dict[str, str]]:
    """A file, or the files under a folder; and those that were left out, each with the reason."""
    if not path.is_dir():
        return [_document(path, path.name)], {}
    found: list[LocalFile] = []
    skipped: dict[str, str] = {}
    root = path.resolve()

    def skip(entry: Path, reason: object) -> None:
        skipped[entry.relative_to(path).as_posix()] = str(reason)

    for folder, folders, files in os.walk(path, onerror=lambda error: skip(Path(error.filename), error)):
        folders.sort()
        for entry in [Path(folder, name) for name in (*sorted(files), *folders)]:
            if entry.name.startswith("."):  # such as .env and .git
                skip(entry, "It is hidden.")
            elif entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(root):
                skip(entry, "It is a link that leads out of the folder.")
            elif not entry.is_dir():
                try:
                    found.append(_document(entry, entry.relative_to(path).as_posix()))
                except InputError as error:
                    skip(entry, error)
        folders[:] = [name for name in folders if not name.startswith(".")]
    if not found:
        reasons = "".join(f" {name}: {reason}" for name, reason in list(skipped.items())[:3])
        raise InputError(f"{path} has no file that can be uploaded.{reasons}")
    return found, skipped


def _document(path: Path, name: str) -> LocalFile:
    file = inspect_file(path, MAX_DOCUMENT_BYTES, name=name)
    if file.mime_type.startswith(("audio/", "video/")):
        raise InputError(f"{path} is {file.mime_type}, and File Search takes no audio or video.")
    return file
