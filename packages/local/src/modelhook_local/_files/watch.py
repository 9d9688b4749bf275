"""Learns from Linux which files have changed.

The kernel queues an event before the write that caused it returns, so reading the queue misses nothing.
A watcher with a thread of its own, as other systems need, would report a change only some time after it.
"""

import os
import sys
import weakref
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

# On any other, such as NFS or a virtual machine's shared folder, a file can change unseen by this kernel.
_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "squashfs", "tmpfs", "xfs", "zfs"}


class Watch:
    @classmethod
    def start(cls, roots: Sequence[Path]) -> Self | None:
        """None where not every change would be reported."""
        if sys.platform == "linux":
            with suppress(OSError):  # the system allows each user only so many
                if _LOCAL.issuperset(kind for _, kind in _mounts(roots)):
                    return cls(roots)
        return None

    def __init__(self, roots: Sequence[Path]) -> None:
        import inotify_simple  # type: ignore[import-untyped,import-not-found,unused-ignore]

        self._roots = roots
        self._ground = self._read_ground()
        self._flags = flags = inotify_simple.flags
        self._mask = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ATTRIB
        self._mask |= flags.MODIFY | flags.CLOSE_WRITE | flags.DELETE_SELF | flags.MOVE_SELF
        self._queue = inotify_simple.INotify()
        self._folders: defaultdict[int, set[str]] = defaultdict(set)
        self._whole = True
        weakref.finalize(self, self._queue.close).atexit = False

    def add(self, folder: str) -> None:
        """Call it before listing the folder."""
        try:
            self._folders[self._queue.add_watch(folder, self._mask)].add(folder)
        except (PermissionError, FileNotFoundError):
            self._whole &= Path(folder) not in self._roots  # else the folder above reports its mending
        except OSError:
            self._whole = False

    def changes(self) -> set[str] | None:
        """The paths that changed since the last call, or None if it was more than some files."""
        paths: set[str] = set()
        for event in self._queue.read(timeout=0):
            if event.name.startswith("."):
                continue
            if not event.name or event.mask & self._flags.ISDIR:  # an overflow has no name either
                return None
            paths.update(os.path.join(folder, event.name) for folder in self._folders[event.wd])
        return paths if self._whole and self._ground == self._read_ground() else None

    def _read_ground(self) -> object:
        """What changes with no event: a mount, or the renaming of a folder above a root."""
        with suppress(OSError):
            folders = [os.stat(root) for root in self._roots if not root.is_file()]
            return _mounts(self._roots), [(each.st_dev, each.st_ino) for each in folders]
        return object()


def _mounts(roots: Sequence[Path]) -> list[tuple[str, str]]:
    """The file systems that hold the roots or lie under them, each with its kind."""
    import psutil  # type: ignore[import-untyped,import-not-found,unused-ignore]

    kinds = {os.path.join(each.mountpoint, ""): each.fstype for each in psutil.disk_partitions(all=True)}
    points: list[str] = []
    for root in (os.path.join(each, "") for each in roots):
        points.append(max(filter(root.startswith, kinds), key=len, default=""))
        points += [point for point in kinds if point.startswith(root)]
    return [(point, kinds.get(point, "")) for point in points]
