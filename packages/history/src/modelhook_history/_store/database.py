"""Finds the database at a location. A process has one object for each."""

import atexit
import os
from pathlib import Path

from .connections import Database

__all__ = ["Database", "database_at"]

_opened: dict[Path | str, Database] = {}
_paused: list[Database] = []


def database_at(location: Path | str) -> Database:
    if location not in _opened:
        if isinstance(location, Path):
            from .sqlite import Sqlite

            real = Path(os.path.realpath(location))  # two names for one file share its locks
            _opened.setdefault(location, _opened.setdefault(real, Sqlite(real)))
        else:
            from .postgres import Postgres

            _opened.setdefault(location, Postgres(location))
    return _opened[location]


@atexit.register
def _close_all() -> None:
    for each in list(_opened.values()):
        each.close()


def _before_fork() -> None:
    """A connection that crosses a fork can corrupt an SQLite file, so none is left open."""
    for each in dict.fromkeys(list(_opened.values())):
        each.pause()
        _paused.append(each)


def _in_parent() -> None:
    while _paused:
        _paused.pop().resume()


def _in_child() -> None:
    while _paused:
        _paused.pop().start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
