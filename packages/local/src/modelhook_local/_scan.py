"""Finds the files under some paths. It runs before every query, so it does little for each file."""

import os
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from ._job import Job

Stamp = tuple[int, int, int]
"""Size, modification time and change time. Together they show that a file has changed."""

_HAS_HIDDEN_FLAG = sys.platform in ("win32", "darwin")


def scan(roots: Sequence[Path], job: Job) -> tuple[dict[str, Stamp], dict[str, str]]:
    """The regular files, and the reason for each path that could not be entered.

    No link is followed: what one leads to is either found anyway, or is hidden or outside.
    """
    files: dict[str, Stamp] = {}
    problems: dict[str, str] = {}
    folders = list(map(str, roots))
    while folders:
        job.check()
        folder = folders.pop()
        try:
            if os.path.isfile(folder):
                info = os.stat(folder)
                files[folder] = info.st_size, info.st_mtime_ns, info.st_ctime_ns
                continue
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name[0] == ".":
                        continue
                    try:
                        info = entry.stat(follow_symlinks=False)
                    except OSError as error:
                        problems[entry.path] = f"{error.strerror}."
                        continue
                    if _HAS_HIDDEN_FLAG and _is_hidden(info):
                        continue
                    if stat.S_ISREG(info.st_mode):
                        files[entry.path] = info.st_size, info.st_mtime_ns, info.st_ctime_ns
                    elif stat.S_ISDIR(info.st_mode) and not _is_junction(info):
                        folders.append(entry.path)
                    elif not any(map(Path(os.path.realpath(entry.path)).is_relative_to, roots)):
                        problems[entry.path] = "It is a link that leaves the folder."
        except OSError as error:
            problems[folder] = f"{error.strerror}."
    return files, problems


def _is_hidden(info: os.stat_result) -> bool:
    attributes, flags = getattr(info, "st_file_attributes", 0), getattr(info, "st_flags", 0)
    return bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN or flags & stat.UF_HIDDEN)


def _is_junction(info: os.stat_result) -> bool:
    return getattr(info, "st_reparse_tag", 0) == getattr(stat, "IO_REPARSE_TAG_MOUNT_POINT", None)
