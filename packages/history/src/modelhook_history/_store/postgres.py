"""What is particular to PostgreSQL."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import peewee
from playhouse.pool import PooledPostgresqlDatabase  # type: ignore[import-untyped]

from modelhook import ConfigError

from .._errors import HistoryError
from . import tables
from .connections import WAIT_SECONDS, Database, Mode

try:
    import psycopg
except ImportError:
    raise ConfigError('A history in PostgreSQL needs its driver: pip install "psycopg[binary]"') from None

_WRITERS = 0x6D6F64656C686B  # an advisory lock that writers share, and that a deletion takes alone
_SHARE = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock_shared({_WRITERS})"
_BEGIN = {
    "read": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "log": f"{_SHARE}; SET LOCAL synchronous_commit = off",
    "write": _SHARE,
    "delete": _SHARE.replace("_shared", ""),
}
# With these, the server frees the locks of a machine that has vanished within half a minute.
_SETTINGS = f"""
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 25000; SET jit = off; SET lock_timeout = {WAIT_SECONDS * 1000}
"""
_PASSWORD = re.compile(r"(?<=://)[^:/]*:(.*)@|password=([^&]*)")


class _Pool(PooledPostgresqlDatabase):  # type: ignore[misc]
    def _initialize_connection(self, conn: Any) -> None:
        if conn.prepare_threshold != 2:  # the pool calls this each time it lends one
            conn.execute(_SETTINGS)
            conn.prepare_threshold = 2


class Postgres(Database):
    errors = (*Database.errors, psycopg.Error)

    def __init__(self, url: str) -> None:
        self._url = url
        self.name = re.sub(r"(?<=://).*@", "", url).partition("?")[0]
        self._locker: Any = None
        super().__init__()

    def start_afresh(self) -> None:
        super().start_afresh()
        if self._locker is not None and not self._locker.closed:  # a child must not keep its parent's locks
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), self._locker.fileno(), inheritable=False)
            self._locker.close()
        self._locker = None
        self._locking = threading.Lock()
        self._held: set[int] = set()

    def _options(self) -> dict[str, Any]:
        return {} if "connect_timeout=" in self._url else {"connect_timeout": 5}

    def new_pool(self) -> Any:
        return _Pool(self._url, max_connections=None, prefer_psycopg3=True, **self._options())

    def describe(self, error: Exception) -> str:
        text = super().describe(error)
        for found in _PASSWORD.finditer(self._url):
            password = found[1] or found[2] or ""
            for part in filter(None, [password, unquote(password), *re.split("[@/]", password)]):
                text = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "[key]", text)
        return text

    def begin(self, pool: Any, mode: Mode) -> None:
        try:
            pool.cursor().execute(_BEGIN[mode], prepare=False)
        except psycopg.OperationalError:
            if not pool.connection().broken:
                raise
            pool.manual_close()  # the server has restarted since
            pool.close_idle()
            pool.cursor().execute(_BEGIN[mode], prepare=False)

    @contextmanager
    def creating(self, pool: Any) -> Iterator[None]:
        self.begin(pool, "delete")
        yield
        pool.commit()

    def create_table(self, pool: Any, table: Any) -> None:
        manager: Any = peewee.SchemaManager(table, pool)
        sql, _ = manager._create_table().query()
        pool.execute_sql(sql.removesuffix(" WITHOUT ROWID"))
        manager.create_indexes()

    def create_search(self, pool: Any) -> None:
        pool.execute_sql("CREATE TABLE modelhook_search (rowid BIGINT PRIMARY KEY, words TSVECTOR NOT NULL)")
        pool.execute_sql("CREATE INDEX modelhook_search_words ON modelhook_search USING GIN (words)")

    def matching(self, words: Sequence[tuple[str, bool]]) -> Any:
        query = " & ".join(f"'{word}'{':*' * start}" for word, start in words)
        return peewee.SQL("words @@ %s::tsquery", [query])

    def wipe(self) -> None:
        with self.connected() as pool:  # an error closes the connection, which frees the lock
            pool.execute_sql(f"SELECT pg_advisory_lock({_WRITERS})")
            for table in (*tables.TABLES, tables.Search):
                name = table._meta.table_name
                asking = f"SELECT pg_relation_filenode('{name}')"
                file = pool.execute_sql(asking).fetchone()
                pool.execute_sql(f"VACUUM (FULL, ANALYZE) {name}")
                if pool.execute_sql(asking).fetchone() == file:  # it skips another role's table with no error
                    raise HistoryError(
                        f"The rows are deleted, but their text is still in the files of {self.name}. "
                        "Delete again as the role that owns the tables."
                    )
            pool.execute_sql(f"SELECT pg_advisory_unlock({_WRITERS})")

    def lock(self, key: str, seconds: float) -> Callable[[], None] | None:
        """One connection holds all of this process's locks, so a thousand conversations need no more."""
        number, give_up = int(key[:15], 16), time.monotonic() + seconds
        with self.reporting():
            while not self._try(number):
                if time.monotonic() >= give_up:
                    return None
                time.sleep(0.01)

        def unlock() -> None:
            with self._locking, suppress(psycopg.Error):  # a lost connection has freed it already
                self._held.discard(number)
                if self._locker is not None:
                    self._locker.execute("SELECT pg_advisory_unlock(%s)", [number])

        return unlock

    def _try(self, number: int) -> bool:
        with self._locking:
            if number in self._held:
                return False
            try:
                got = self._ask_for(number)
            except psycopg.OperationalError:
                got = self._ask_for(number)
            if got:
                self._held.add(number)
            return got

    def _ask_for(self, number: int) -> bool:
        if self._locker is None or self._locker.closed:
            self._locker = psycopg.connect(self._url, autocommit=True, **self._options())
            self._locker.execute(_SETTINGS)
            for each in self._held:
                self._locker.execute("SELECT pg_try_advisory_lock(%s)", [each])
        return bool(self._locker.execute("SELECT pg_try_advisory_lock(%s)", [number]).fetchone()[0])

    def close(self) -> None:
        super().close()
        with self._locking:
            if self._locker is not None and not self._held:
                self._locker.close()
