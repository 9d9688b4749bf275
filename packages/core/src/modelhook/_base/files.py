"""Reads a file that may be too large, or endless."""

import os
from functools import partial
from itertools import islice
from pathlib import Path

from .errors import InputError


def read_file(path: str | os.PathLike[str], most_gib: int) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            if size := os.fstat(file.fileno()).st_size:
                data = file.read() if size <= most_gib << 30 else b""
            else:  # a pipe or a device does not tell its size
                data = b"".join(islice(iter(partial(file.read, 1 << 20), b""), (most_gib << 10) + 1))
    except MemoryError:
        raise InputError(f"{path} is too large for the memory that is free.") from None
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if max(size, len(data)) > most_gib << 30:
        raise InputError(f"{path} is larger than the limit of {most_gib} GiB.")
    return data
