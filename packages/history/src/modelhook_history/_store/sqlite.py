"""What is particular to SQLite."""

import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from peewee import SQL
from playhouse.pool import PooledSqliteDatabase  # type: ignore[import-untyped]

from .._errors import HistoryError
from .connections import WAIT_SECONDS, Database, Mode

_JOURNAL_BYTES = 16 << 20


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = str(path)
        self._failed_at = 0  # the journal's size when it last could not be emptied
        super().__init__()

    def new_pool(self) -> Any:
        pragmas = {"busy_timeout": WAIT_SECONDS * 1000, "secure_delete": "on", "wal_autocheckpoint": 0}
        return PooledSqliteDatabase(self.name, max_connections=None, pragmas=pragmas, check_same_thread=False)

    def exists(self) -> bool:
        return os.path.lexists(self._path)

    def prepare(self) -> None:
        """SQLite gives its journal files the mode of the database."""
        if sqlite3.sqlite_version_info < (3, 35):
            raise HistoryError(f"A history needs SQLite 3.35, and Python has {sqlite3.sqlite_version}.")
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)
        if not self._path.is_file():
            raise HistoryError(f"The history in {self.name} cannot be used: it is not a file.")
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                if (mode := stat.S_IMODE(os.stat(self.name + suffix).st_mode)) & 0o077:
                    os.chmod(self.name + suffix, mode & 0o700)

    def begin(self, pool: Any, mode: Mode) -> None:
        if mode != "read":
            pool.execute_sql(f"PRAGMA synchronous = {'NORMAL' if mode == 'log' else 'FULL'}")
        pool.begin(None if mode == "read" else "IMMEDIATE")

    def written(self, pool: Any) -> None:
        """SQLite's own checkpoints never catch up with several busy writers, and the journal would grow."""
        with suppress(*self.errors):
            size = os.stat(f"{self.name}-wal").st_size
            if size < self._failed_at:
                self._failed_at = 0
            if size > self._failed_at + _JOURNAL_BYTES:
                self._failed_at = 0 if _empty_journal(pool) else size

    @contextmanager
    def creating(self, pool: Any) -> Iterator[None]:
        with self._file_lock("schema", WAIT_SECONDS):
            pool.execute_sql("PRAGMA journal_mode = WAL")
            with pool.atomic("IMMEDIATE"):
                yield

    def create_search(self, pool: Any) -> None:
        pool.execute_sql(
            "CREATE VIRTUAL TABLE modelhook_search "
            "USING fts5(words, tokenize=ascii, detail=none, columnsize=0)"
        )

    def matching(self, words: Sequence[tuple[str, bool]]) -> Any:
        return SQL("modelhook_search MATCH ?", [" ".join(f'"{word}"{"*" * start}' for word, start in words)])

    def wipe(self) -> None:
        with self.connected() as pool:
            pool.execute_sql("INSERT INTO modelhook_search(modelhook_search) VALUES ('rebuild')")
            pool.execute_sql("VACUUM")
            give_up = time.monotonic() + WAIT_SECONDS
            while not (emptied := _empty_journal(pool)) and time.monotonic() < give_up:
                time.sleep(0.05)
            if not emptied:
                raise HistoryError(
                    f"The rows are deleted, but another program is reading {self.name}, so their text is "
                    "still in its files. Close that program, and the next delete removes it."
                )

    def lock(self, key: str, seconds: float) -> Callable[[], None] | None:
        with self.reporting():
            lock = self._file_lock(key, seconds)
            try:
                lock.acquire(poll_interval=0.01)
            except TimeoutError:
                return None

        def unlock() -> None:
            with suppress(OSError):  # filelock notices if a file goes while it waits
                os.unlink(lock.lock_file)
            lock.release()

        return unlock

    def _file_lock(self, key: str, seconds: float) -> Any:
        from filelock import FileLock

        (folder := Path(f"{self.name}-locks")).mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(folder / key, timeout=seconds, mode=0o600, thread_local=False)


def _empty_journal(pool: Any) -> bool:
    """Waits a second at most for other connections, since writers wait meanwhile."""
    pool.execute_sql("PRAGMA busy_timeout = 1000")
    try:
        return not pool.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    finally:
        pool.execute_sql(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")
