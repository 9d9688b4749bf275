"""A SQLite FTS5 index that follows the files under some paths."""

import asyncio
import logging
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from modelhook import ConfigError

from ._job import Job
from ._reader import Kind, Reader, Unreadable
from ._scan import Scanner, Stamp
from ._words import passages, query_phrases, terms

_log = logging.getLogger("modelhook_local")

_KINDS: dict[str, Kind] = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".csv", ".tsv"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".pdf": "pdf",
}
_MAX_FILE_BYTES = 100 * 1024**2
_MAX_CHARACTERS = 20_000_000
_PARSE_SECONDS = 120
_MOST_TERMS = 64
_CLOCK_TICK_NS = 20_000_000
_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)  # in case it was swapped meanwhile
_FORMAT = 0x6D686C02  # change it with the tables or the terms
_TABLES = (
    "CREATE TABLE files (path BLOB PRIMARY KEY, size, modified, changed, problem)",
    "CREATE TABLE passages (id INTEGER PRIMARY KEY, path BLOB, page, text)",
    "CREATE INDEX passages_by_path ON passages (path)",
    "CREATE VIRTUAL TABLE terms USING fts5(words, tokenize='porter ascii')",
    f"PRAGMA application_id = {_FORMAT}",
)


class Index:
    def __init__(self, roots: Sequence[Path], file: Path | None) -> None:
        self._roots = roots
        self._scanner = Scanner(roots)
        self._file = file
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._version: object = None  # changes when another connection writes
        self._stamps: dict[str, Stamp] = {}
        self._unreadable: dict[str, str] = {}
        self._reported: dict[str, str] = {}

    def search(
        self, query: str, limit: int, job: Job
    ) -> tuple[list[tuple[str, int | None, str]], dict[str, str]]:
        """The best passages as (path, page, text), and why each file that was left out was."""
        with self._lock, self._transaction(job) as db:
            skipped = self._refresh(db, job)
            telling, every = query_phrases(query)
            ids = _best(db, telling, limit, job) or _best(db, every, limit, job)
            select = "SELECT path, page, text FROM passages WHERE id = ?"
            rows = [db.execute(select, (id,)).fetchone() for id in ids]
            return [(os.fsdecode(path), page, text) for path, page, text in rows], skipped

    @contextmanager
    def _transaction(self, job: Job) -> Iterator[sqlite3.Connection]:
        try:
            db = self._db = self._db or self._connect()
            while not _begin(db):
                job.check()
            try:
                self._load(db)
                yield db
                db.commit()
            except asyncio.CancelledError:  # it comes between files, so those that were finished are kept
                db.commit()
                raise
            finally:
                if db.in_transaction:
                    self._version = None
                    db.rollback()
        except (sqlite3.Error, OSError) as error:
            self._version = None
            raise ConfigError(f"Cannot use the index {self._file or 'in memory'}: {error}.") from error

    def _connect(self) -> sqlite3.Connection:
        if self._file is not None:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self._file.exists() or not self._file.stat().st_size:
                self._file.touch(0o600)
                self._file.chmod(0o600)
        db = sqlite3.connect(
            self._file or ":memory:", timeout=0.1, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, db.close).atexit = False
        return db

    def _load(self, db: sqlite3.Connection) -> None:
        version = db.execute("PRAGMA data_version").fetchone()
        if version == self._version:
            return
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _TABLES:
                db.execute(statement)
        if db.execute("PRAGMA application_id").fetchone() != (_FORMAT,):
            raise ConfigError(f"{self._file} is not an index of this release. Give index= a new path.")
        rows = db.execute("SELECT * FROM files").fetchall()
        self._stamps = {os.fsdecode(row[0]): row[1:4] for row in rows}
        self._unreadable = {os.fsdecode(row[0]): row[4] for row in rows if row[4]}
        self._version = version

    def _refresh(self, db: sqlite3.Connection, job: Job) -> dict[str, str]:
        found, skipped = self._scanner.scan(job)
        for own in (f"{self._file}", f"{self._file}-journal"):
            found.pop(own, None)
        with Reader(job, _PARSE_SECONDS, _MAX_CHARACTERS) as reader:
            for path in sorted({path for path, _ in self._stamps.items() ^ found.items()}):
                job.check()
                if path in self._stamps:
                    self._remove(db, path)
                if path in found:
                    self._add(db, path, found[path], reader)
        skipped |= self._unreadable
        if skipped != self._reported:
            if new := sorted(skipped.items() - self._reported.items()):
                _log.warning("FileSearch left out %d files, such as %r: %s See refresh().", len(new), *new[0])
            self._reported = dict(skipped)
        return skipped

    def _remove(self, db: sqlite3.Connection, path: str) -> None:
        key = (os.fsencode(path),)
        db.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", key)
        db.execute("DELETE FROM passages WHERE path = ?", key)
        db.execute("DELETE FROM files WHERE path = ?", key)
        del self._stamps[path]
        self._unreadable.pop(path, None)

    def _add(self, db: sqlite3.Connection, path: str, stamp: Stamp, reader: Reader) -> None:
        file, key = Path(path), os.fsencode(path)
        # A second write in the same tick of the clock would not move the file's times.
        is_settled = all(abs(time.time_ns() - each) > _CLOCK_TICK_NS for each in stamp[1:])
        pages: list[tuple[int | None, str]] = []
        try:
            pages = _pages(file, stamp[0], file in self._roots, reader)
        except Unreadable as problem:
            self._unreadable[path] = str(problem)
        except OSError as error:
            self._unreadable[path] = f"{error.strerror}."
            is_settled = False  # a lock or a network fault may pass
        root = next(filter(file.is_relative_to, self._roots))
        name = terms(" ".join([*file.relative_to(root).parts[:-1], file.stem]))
        for page, text in pages:
            for passage in passages(text):
                row = db.execute(
                    "INSERT INTO passages VALUES (NULL, ?, ?, ?)", (key, page, passage)
                ).lastrowid
                words = " ".join(name + terms(passage))
                db.execute("INSERT INTO terms (rowid, words) VALUES (?, ?)", (row, words))
        stamp = self._stamps[path] = stamp if is_settled else (-1, -1, -1)
        db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", (key, *stamp, self._unreadable.get(path)))


def _begin(db: sqlite3.Connection) -> bool:
    """False while another process holds the index."""
    try:
        db.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
    return db.in_transaction


def _pages(file: Path, size: int, was_named: bool, reader: Reader) -> list[tuple[int | None, str]]:
    kind = _KINDS.get(file.suffix.lower(), "text" if was_named else None)
    if kind is None:
        raise Unreadable("Its suffix is not that of text, Markdown, HTML or PDF.")
    if size > _MAX_FILE_BYTES:
        raise Unreadable(f"It is larger than {_MAX_FILE_BYTES >> 20} MiB.")
    with open(file, "rb", opener=lambda path, flags: os.open(path, flags | _OPEN_FLAGS)) as stream:
        pages = reader.read(stream.read(), kind).pages
    if sum(map(len, pages)) > _MAX_CHARACTERS:
        raise Unreadable(f"It has more than {_MAX_CHARACTERS:,} characters.")
    return [(number if kind == "pdf" else None, text) for number, text in enumerate(pages, 1)]


def _best(db: sqlite3.Connection, words: list[str], limit: int, job: Job) -> list[int]:
    """The passages that BM25 ranks highest."""
    counts: dict[str, int] = {}
    for word in words:
        job.check()
        (counts[word],) = db.execute("SELECT count(*) FROM terms(?)", (word,)).fetchone()
    present = sorted(filter(counts.get, words), key=counts.__getitem__)[:_MOST_TERMS]
    # BM25 gives no weight to a term that most passages have, and those are the slow ones.
    (total,) = db.execute("SELECT count(*) FROM passages").fetchone()
    rare = [word for word in present if counts[word] * 2 < total]
    chosen = rare if rare and counts[rare[-1]] >= limit else present
    ranked = "SELECT rowid FROM terms(?) ORDER BY bm25(terms), rowid LIMIT ?"
    return [row for (row,) in db.execute(ranked, (" OR ".join(chosen), limit))] if chosen else []
