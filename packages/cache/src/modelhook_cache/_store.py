"""Text by key, in SQLite, with an expiry and a bounded size."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from modelhook import ConfigError

_APPLICATION_ID = 0x6D686361
_WAIT_SECONDS = 10
_TABLES = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS replies (key BLOB NOT NULL UNIQUE, made REAL, expires REAL, reply TEXT);
CREATE INDEX IF NOT EXISTS by_expiry ON replies (expires);
PRAGMA application_id = {_APPLICATION_ID};
COMMIT;
"""
_SIZE = """SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_CONTENT = "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
_EMPTY_BYTES = 32 * 1024
LEAST_BYTES = 2 * _EMPTY_BYTES


class Store:
    def __init__(self, path: Path | None, seconds: float, max_bytes: int) -> None:
        self.path, self._seconds, self._max_bytes = path, seconds, max_bytes
        self._memory: dict[int, tuple[threading.Lock, sqlite3.Connection]] = {}  # by process, for forks

    def __reduce__(self) -> tuple[object, ...]:
        return Store, (self.path, self._seconds, self._max_bytes)

    def get(self, key: bytes) -> str | None:
        """Of the writer's expiry and this store's, the earlier counts."""
        if self.path and not self.path.exists():
            return None
        with self._open() as db:
            found = db.execute(
                "SELECT reply FROM replies "
                "WHERE key = :key AND expires > :now AND :now - made BETWEEN 0 AND :seconds",
                {"key": key, "now": time.time(), "seconds": self._seconds},
            ).fetchone()
            return str(found[0]) if found else None

    def put(self, key: bytes, text: str) -> None:
        if len(text) > (self._max_bytes - _EMPTY_BYTES) * 0.99:  # it would push out all else, then itself
            return
        with self._open() as db, db:
            db.execute("DELETE FROM replies WHERE expires <= ?", (now := time.time(),))
            db.execute("REPLACE INTO replies VALUES (?, ?, ?, ?)", (key, now, now + self._seconds, text))
            oldest = "DELETE FROM replies WHERE rowid = (SELECT min(rowid) FROM replies)"
            while db.execute(_SIZE).fetchone()[0] > self._max_bytes and db.execute(oldest).rowcount:
                pass

    def delete(self, key: bytes | None = None) -> None:
        """Removes one entry, or all."""
        if self.path is None or self.path.exists():
            with self._open() as db, db:
                db.execute(
                    *(("DELETE FROM replies WHERE key = ?", (key,)) if key else ("DELETE FROM replies", ()))
                )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """A file is opened for each use, so that it may be shared with a fork or deleted at any time."""
        if self.path is not None:
            with closing(_connect(self.path)) as db:
                yield db
            return
        if (process := os.getpid()) not in self._memory:
            db = sqlite3.connect(":memory:", check_same_thread=False)
            weakref.finalize(self, db.close)
            self._memory.setdefault(process, (threading.Lock(), db.executescript(_TABLES).connection))
        lock, db = self._memory[process]
        with lock:
            yield db


def _connect(path: Path) -> sqlite3.Connection:
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
    status = path.stat()
    if os.name == "posix" and status.st_uid != os.geteuid():
        raise ConfigError(f"{path} belongs to another user, who could put replies in it. Name another file.")
    refusal = ConfigError(f"{path} is not a cache of modelhook's. Name another file, or delete this one.")
    if not path.is_file():
        raise refusal
    db = sqlite3.connect(path, timeout=_WAIT_SECONDS)
    try:
        db.executescript(
            "PRAGMA trusted_schema = OFF; PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL"
        )
        mark, tables = db.execute(_CONTENT).fetchone()
        if mark != _APPLICATION_ID and (tables or status.st_size == 1):  # SQLite takes one byte for no bytes
            raise refusal
        if status.st_mode & 0o077:
            path.chmod(0o600)
        if not tables:
            db.executescript(_TABLES)
    except BaseException as error:
        db.close()
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise refusal from None
        raise
    return db
