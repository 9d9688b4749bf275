"""Reads files within a limit, and writes them so that a crash or a second run loses nothing."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from modelhook import InputError

_MIB = 1024**2


def size_limit(most: int = 2048 * _MIB, copies: int = 10) -> int:
    """The bytes of which memory holds this many copies, since a file is decoded, encoded and saved."""
    memory = most * copies
    with suppress(ImportError, ValueError, OSError):  # Windows
        import resource

        memory = min(memory, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        if (allowed := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            memory = min(memory, allowed)
    return memory // copies // _MIB * _MIB


def read_limited(file: BinaryIO, name: object, limit: int) -> bytes:
    """All of a file or pipe. A file that is too large is refused unread."""
    size = 0
    with suppress(OSError):
        size = os.fstat(file.fileno()).st_size
    if size > limit or len(data := file.read(limit + 1)) > limit:
        raise InputError(f"{name} is larger than the limit of {limit // _MIB:,} MiB.")
    return data


def is_own_stream(name: str) -> bool:
    """Whether standard output or error goes there, as with /dev/stdout."""
    for descriptor in 1, 2:
        with suppress(OSError):
            if os.path.samestat(os.stat(name), os.fstat(descriptor)):
                return True
    return name == "-"


@contextmanager
def claimed(name: str, wait: float = 0) -> Iterator[Path]:
    """The file's real path, which no other run may claim meanwhile. A process that dies lets go of it."""
    import filelock

    path = Path(name).resolve()
    if is_own_stream(name) or (
        os.path.exists(name) and not (os.path.isfile(name) and os.access(name, os.W_OK))
    ):
        raise InputError(f"{name} is not a regular file that can be written. Name another.")
    if not path.parent.is_dir():
        raise InputError(f"The folder of {name} does not exist. Create it.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"The folder of {name} cannot be written. Name a file in another.")
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=wait)
    except filelock.Timeout:
        raise InputError(f"Another run is writing {name}. Wait for it, or name another file.") from None
    try:
        yield path
    finally:
        with suppress(OSError):  # while it is held, so that no other run has it. Windows does so on release
            os.unlink(lock.lock_file)
        lock.release()


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Gives a claimed file new content, all or nothing. A new file gets `mode`, less the umask."""
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace(path: Path, content: Iterable[bytes]) -> None:
    with replacing(path) as file:
        file.writelines(content)
