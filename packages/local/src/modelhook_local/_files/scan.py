"""Keeps track of the files under some paths."""

import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from operator import attrgetter
from pathlib import Path

from .._cancellation import Cancellation
from .watch import Watch

Stamp = tuple[int, int, int]
"""Size, modification time and change time. Together they show that a file has changed."""

_HAS_HIDDEN_FLAG = sys.platform in ("win32", "darwin")
_stamp = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")
_WORTH_WATCHING = 1000  # fewer files take a few milliseconds to look at, and watches are rationed
_CHECKED_IN_TURN = 1000


class Scanner:
    """No link is followed: what one leads to is either found anyway, or is hidden or outside."""

    def __init__(self, roots: Sequence[Path], ignored: Collection[str]) -> None:
        self.files: dict[str, Stamp] = {}
        self.problems: dict[str, str] = {}
        """The reason for each path that could not be entered."""
        self._roots = roots
        self._ignored = ignored
        self._watch: Watch | None = None
        self._unwatched: set[str] = set()
        """Files that can change with no event in a folder of ours: those named, and those with two names."""
        self._unchecked: list[str] = []
        """The files whose turn to be checked for a write with no event is still to come."""

    def update(self, cancellation: Cancellation, *, thorough: bool) -> set[str] | None:
        """Brings `files` up to date. Returns the paths that may have changed, or None if any may have."""
        watch, self._watch = self._watch, None
        if watch and not thorough and (paths := watch.changes()) is not None:
            paths |= self._unwatched | self._changed_unseen()
            if all(map(self._look_again, paths)):
                self._watch = watch
                return paths
        del watch
        self.files = dict(islice(self._walk(None, cancellation), _WORTH_WATCHING))
        if len(self.files) == _WORTH_WATCHING:
            watch = Watch.start(self._roots)
            self.files = dict(self._walk(watch, cancellation))
            self._watch = watch
        return None

    def is_current(self, paths: Iterable[str]) -> bool:
        return not self._watch or all(map(self._is_same, paths))

    def _changed_unseen(self) -> set[str]:
        """A write through a memory map, or through a hard link made since the last walk, has no event."""
        unchecked = self._unchecked = self._unchecked or list(self.files)
        turn = [unchecked.pop() for _ in range(min(len(unchecked), _CHECKED_IN_TURN))]
        return {path for path in turn if path in self.files and not self._is_same(path)}

    def _is_same(self, path: str) -> bool:
        try:
            return _stamp(os.lstat(path)) == self.files.get(path)
        except OSError:
            return False

    def _look_again(self, path: str) -> bool:
        """False if it is more than a plain file that came, went or changed."""
        if path in self._ignored:
            return True
        self.files.pop(path, None)
        self._unwatched.discard(path)
        try:
            info = os.lstat(path)
        except OSError as error:
            is_root = Path(path) in self._roots
            return isinstance(error, FileNotFoundError) and not is_root and path not in self.problems
        if info.st_nlink > 1 or Path(path) in self._roots:
            self._unwatched.add(path)
        self.files[path] = _stamp(info)
        return stat.S_ISREG(info.st_mode) and path not in self.problems

    def _walk(self, watch: Watch | None, cancellation: Cancellation) -> Iterator[tuple[str, Stamp]]:
        self.problems, self._unwatched = {}, set()
        paths = list(map(str, self._roots))
        roots = set(paths)
        while paths:
            cancellation.check()
            path = paths.pop()
            try:
                if path in roots and os.path.isfile(path):
                    self._unwatched.add(path)
                    yield path, _stamp(os.stat(path))
                    continue
                if watch:
                    watch.add(path)
                for inner, info in self._list(path):
                    if stat.S_ISREG(info.st_mode):
                        if info.st_nlink > 1:
                            self._unwatched.add(inner)
                        yield inner, _stamp(info)
                    elif stat.S_ISDIR(info.st_mode) and not _is_junction(inner):
                        paths.append(inner)
                    elif not any(map(Path(os.path.realpath(inner)).is_relative_to, self._roots)):
                        self.problems[inner] = "It is a link that leaves the folder."
            except OSError as error:
                self._note(path, error)

    def _list(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        prefix = os.path.join(folder, "")
        with ExitStack() as stack:
            source: str | int = folder
            if sys.platform != "win32":  # so that the system need not walk the whole path for each file
                source = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, source)
            for entry in stack.enter_context(os.scandir(source)):
                if (name := entry.name)[0] != "." and (path := prefix + name) not in self._ignored:
                    try:
                        info = entry.stat(follow_symlinks=False)
                    except OSError as error:
                        self._note(path, error)
                        continue
                    if not (_HAS_HIDDEN_FLAG and _is_hidden(info)):
                        yield path, info

    def _note(self, path: str, error: OSError) -> None:
        self.problems[path] = f"{error.strerror}."
        if not isinstance(error, PermissionError):  # it may pass with no event
            self._unwatched.add(path)


def _is_hidden(info: os.stat_result) -> bool:
    attributes, flags = getattr(info, "st_file_attributes", 0), getattr(info, "st_flags", 0)
    return bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN or flags & stat.UF_HIDDEN)


def _is_junction(path: str) -> bool:
    """Windows has links to folders that call themselves folders."""
    return sys.platform == "win32" and Path(path).resolve() != Path(path)
