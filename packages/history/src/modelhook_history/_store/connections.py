"""Connections and transactions, and the little in which the two databases differ."""

import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Literal

import peewee

from .._errors import HistoryError
from . import tables

MOST_CONNECTIONS = 6
WAIT_SECONDS = 30
PROBE_SECONDS = 0.25  # how long a call waits for a lock, in case another process is only looking
_DELETING = "de1e7e"  # the key of a lock, which is in hex

Mode = Literal["read", "log", "write", "delete"]
"""A "write" is on the disk when it ends. A "log" outlives the process at once, and a power cut soon after."""
Row = dict[str, Any]


class Session:
    """One transaction."""

    def __init__(self, pool: Any, statements: dict[Any, str]) -> None:
        self._pool, self._statements = pool, statements

    def rows(self, query: Any) -> list[Row]:
        return list(query.dicts().execute(self._pool))

    def row(self, query: Any) -> Row | None:
        return next(iter(self.rows(query)), None)

    def column(self, query: Any) -> list[Any]:
        return [row[0] for row in self._pool.execute(query)]

    def change(self, query: Any) -> int:
        """Returns how many rows it changed."""
        return int(self._pool.execute(query).rowcount)

    def insert(self, table: Any, rows: Sequence[Row]) -> None:
        """Leaves out rows whose key is taken."""
        if rows:
            sql, names = self._insertion(table, rows[0])
            self._pool.cursor().executemany(sql, [[row[name] for name in names] for row in rows])

    def insert_one(self, table: Any, row: Row, returning: str) -> Any:
        """Returns None if the key is taken."""
        sql, names = self._insertion(table, row, returning)
        found = self._pool.cursor().execute(sql, [row[name] for name in names]).fetchall()
        return found[0][0] if found else None

    def _insertion(self, table: Any, row: Row, returning: str | None = None) -> tuple[str, list[str]]:
        """Building a statement takes longer than running it, so each is built once."""
        names = [name for name in table._meta.sorted_field_names if name in row]
        if (key := (table, returning, *names)) not in self._statements:
            query = table.insert_many([[None] * len(names)], fields=names)
            query = query.returning(*([getattr(table, returning)] if returning else []))
            query = query if table is tables.Search else query.on_conflict(action="nothing")
            self._statements[key] = query.bind(self._pool).sql()[0]
        return self._statements[key], names


class Database(ABC):
    name: str
    """What errors call it."""
    errors: tuple[type[Exception], ...] = (peewee.PeeweeException, sqlite3.Error, OSError)

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self._pool = self.new_pool()
        self._slots = threading.Semaphore(MOST_CONNECTIONS)
        self._paused = 0
        self._pausing = threading.Lock()
        self._ready = False
        self._statements: dict[Any, str] = {}

    @abstractmethod
    def new_pool(self) -> Any: ...

    @abstractmethod
    def begin(self, pool: Any, mode: Mode) -> None:
        """Starts a transaction. A "read" sees one moment, and a "delete" has no writer beside it."""

    @abstractmethod
    def creating(self, pool: Any) -> AbstractContextManager[object]:
        """The block in which one process at a time may make the tables."""

    @abstractmethod
    def create_search(self, pool: Any) -> None: ...

    @abstractmethod
    def matching(self, words: Sequence[tuple[str, bool]]) -> Any:
        """The condition that a row of `Search` has each word, or where marked a word that starts so."""

    @abstractmethod
    def wipe(self) -> None:
        """Leaves nothing of deleted rows in indexes and free space."""

    @abstractmethod
    def lock(self, key: str, seconds: float) -> Callable[[], None] | None:
        """Takes a lock that ends with this process. Returns what frees it, or None if it is held."""

    def exists(self) -> bool:
        return True

    def prepare(self) -> None:
        """Runs before the first connection."""
        return

    def written(self, pool: Any) -> None:
        """Runs after each write."""
        return

    def describe(self, error: Exception) -> str:
        return " ".join(str(error).split())

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            raise HistoryError(f"The history in {self.name} cannot be used: {self.describe(error)}") from None

    @contextmanager
    def connected(self) -> Iterator[Any]:
        with self._slots, self.reporting():
            if not self._ready:
                self.prepare()
            try:
                if not self._ready:
                    self._check_schema(self._pool)
                    self._ready = True
                yield self._pool
            except BaseException:
                with suppress(*self.errors):
                    self._pool.manual_close()  # which also ends its transaction
                raise
            finally:
                self._pool.close()

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Session]:
        if mode == "read" and not self._ready and not self.exists():
            yield from self._empty()
            return
        while True:  # a deletion takes as long as the history is large, so the wait for one has no limit
            give_up, begun = time.monotonic() + WAIT_SECONDS, False
            try:
                with self.connected() as pool:
                    self.begin(pool, mode)
                    begun = True
                    yield Session(pool, self._statements)
                    pool.commit()
                    if mode != "read":
                        self.written(pool)
                    return
            except HistoryError:
                if begun or mode == "delete" or time.monotonic() < give_up or not self.is_locked(_DELETING):
                    raise

    @contextmanager
    def deleting(self) -> Iterator[Session]:
        """A transaction after which nothing is left of the rows that it deleted."""
        if not self.exists():
            yield from self._empty()
            return
        while not (unlock := self.lock(_DELETING, WAIT_SECONDS)):
            pass
        try:
            with self.transaction("delete") as session:
                yield session
            self.wipe()
        finally:
            unlock()

    def is_locked(self, key: str) -> bool:
        if unlock := self.lock(key, 0):
            unlock()
        return unlock is None

    def _empty(self) -> Iterator[Session]:
        """Reading a history that does not exist leaves no file."""
        with (blank := peewee.SqliteDatabase(":memory:")).connection_context():
            self._create(blank)
            yield Session(blank, {})

    def _check_schema(self, pool: Any) -> None:
        if not pool.table_exists(tables.Schema):
            with self.creating(pool):
                if not pool.table_exists(tables.Schema):
                    self._create(pool)
        version = Session(pool, {}).column(tables.Schema.select(peewee.fn.MAX(tables.Schema.version)))[0]
        if version != tables.VERSION:
            raise HistoryError(
                f"The history in {self.name} has schema version {version}, and this release reads up to "
                f"version {tables.VERSION}. Upgrade modelhook-history."
            )

    def _create(self, pool: Any) -> None:
        for table in tables.TABLES:
            self.create_table(pool, table)
        self.create_search(pool)
        Session(pool, {}).insert(tables.Schema, [{"version": tables.VERSION}])

    def create_table(self, pool: Any, table: Any) -> None:
        manager: Any = peewee.SchemaManager(table, pool)
        manager.create_all()

    def close(self) -> None:
        self._pool.close_idle()
        self._ready = False

    def pause(self) -> None:
        """Waits for the transactions under way, and closes every connection."""
        self._pausing.acquire()
        while self._paused < MOST_CONNECTIONS and self._slots.acquire(timeout=WAIT_SECONDS):
            self._paused += 1
        self._pool.close_idle()

    def resume(self) -> None:
        paused, self._paused = self._paused, 0
        if paused:
            self._slots.release(paused)
        self._pausing.release()
