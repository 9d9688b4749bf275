"""Finds the files under some paths. It runs before every query, so it does little for each file."""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from ._job import Job

Stamp = tuple[int, int, int]
"""Size, modification time and change time. Together they show that a file has changed."""
Listing = list[tuple[str, tuple[int, int, int, int]]]
"""Each name in a folder, with its mode and then its stamp."""

_HAS_HIDDEN_FLAG = sys.platform in ("win32", "darwin")
_mode_and_stamp = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns")


@dataclass
class _Folder:
    """A listing, sorted by kind into full paths."""

    listing: Listing
    files: dict[str, Stamp] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


class Scanner:
    """Looks at every file each time, but sorts a folder's listing again only if it differs."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._seen: dict[str, _Folder] = {}
        self._groups: list[dict[str, Stamp]] = []
        self._files: dict[str, Stamp] = {}

    def scan(self, job: Job) -> tuple[dict[str, Stamp], dict[str, str]]:
        """The regular files, and the reason for each path that could not be entered.

        No link is followed: what one leads to is either found anyway, or is hidden or outside.
        """
        groups: list[dict[str, Stamp]] = []
        problems: dict[str, str] = {}
        before, self._seen = self._seen, {}
        paths = list(map(str, self._roots))
        roots = set(paths)
        while paths:
            job.check()
            path = paths.pop()
            try:
                if path in roots and os.path.isfile(path):
                    groups.append({path: _mode_and_stamp(os.stat(path))[1:]})
                    continue
                listing = _list(path, problems)
            except OSError as error:
                problems[path] = f"{error.strerror}."
                continue
            folder = before.get(path)
            if folder is None or folder.listing != listing:
                folder = _sort(path, listing)
            self._seen[path] = folder
            groups.append(folder.files)
            paths += folder.folders
            for other in folder.others:
                if not any(map(Path(os.path.realpath(other)).is_relative_to, self._roots)):
                    problems[other] = "It is a link that leaves the folder."
        if groups != self._groups:  # quick, since an unchanged folder gives the very same object
            self._files = {path: stamp for group in groups for path, stamp in group.items()}
            self._groups = groups
        return self._files, problems


def _list(path: str, problems: dict[str, str]) -> Listing:
    listing: Listing = []
    with ExitStack() as stack:
        source: str | int = path
        if sys.platform != "win32":  # so that the system need not walk the whole path for each file
            source = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, source)
        for entry in stack.enter_context(os.scandir(source)):
            if (name := entry.name)[0] != ".":
                try:
                    info = entry.stat(follow_symlinks=False)
                except OSError as error:
                    problems[os.path.join(path, name)] = f"{error.strerror}."
                    continue
                if not (_HAS_HIDDEN_FLAG and _is_hidden(info)):
                    listing.append((name, _mode_and_stamp(info)))
    return listing


def _sort(path: str, listing: Listing) -> _Folder:
    folder = _Folder(listing)
    prefix = os.path.join(path, "")
    for name, facts in listing:
        if stat.S_ISREG(facts[0]):
            folder.files[prefix + name] = facts[1:]
        elif stat.S_ISDIR(facts[0]) and not _is_junction(prefix + name):
            folder.folders.append(prefix + name)
        else:
            folder.others.append(prefix + name)
    return folder


def _is_hidden(info: os.stat_result) -> bool:
    attributes, flags = getattr(info, "st_file_attributes", 0), getattr(info, "st_flags", 0)
    return bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN or flags & stat.UF_HIDDEN)


def _is_junction(path: str) -> bool:
    """Windows has links to folders that call themselves folders."""
    return sys.platform == "win32" and Path(path).resolve() != Path(path)
