"""An index that follows the files under some paths."""

from __future__ import annotations

import asyncio
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modelhook import ConfigError, ModelhookError

from .._cancellation import Cancellation
from .._reading.reader import Document, Kind, Reader, Unreadable
from .._words import passages, terms
from . import database, ranking
from .scan import Scanner, Stamp

if TYPE_CHECKING:
    from .vectors import Embedding, Vectors

_log = logging.getLogger("modelhook_local")

_KINDS: dict[str, Kind] = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".csv", ".tsv"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".pdf": "pdf",
}
_MAX_FILE_BYTES = 100 * 1024**2
_MAX_CHARACTERS = 20_000_000
_PARSE_SECONDS = 120
_CLOCK_TICK_NS = 20_000_000
_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)  # in case it was swapped meanwhile
_UNSETTLED = (-1, -1, -1)


class Passage(NamedTuple):
    path: str
    page: int | None
    text: str


class Index:
    def __init__(self, roots: Sequence[Path], file: Path | None) -> None:
        self.skipped: dict[str, str] = {}
        """Why each file that was left out, whole or in part, was."""
        self._roots = roots
        self._scanner = Scanner(roots, {f"{file}", f"{file}-journal"})
        self._file = file
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._version: object = None  # changes when another connection writes
        self._stamps: dict[str, Stamp] = {}
        self._unreadable: dict[str, str] = {}
        self._due: set[str] | None = None
        """The paths that the index may be behind on, or None if it may be on any."""
        self._vectors: Vectors | None = None

    def refresh(self, embedding: Embedding | None, cancellation: Cancellation) -> None:
        with self._lock, self._transaction(cancellation) as db:
            self._update(db, embedding, cancellation, thorough=True)

    def search(
        self, query: str, limit: int, embedding: Embedding | None, cancellation: Cancellation
    ) -> list[Passage]:
        vector = embedding.vectors([query])[0] if embedding else None
        with self._lock, self._transaction(cancellation) as db:
            for thorough in False, True:
                self._update(db, embedding, cancellation, thorough=thorough)
                if vector is None or self._vectors is None:
                    ids = ranking.by_words(db, query, limit, cancellation)
                else:
                    ids = ranking.by_words_and_meaning(db, query, vector, self._vectors, limit, cancellation)
                select = "SELECT path, page, text FROM passages WHERE id = ?"
                rows = [db.execute(select, (id,)).fetchone() for id in ids]
                found = [Passage(os.fsdecode(path), page, text) for path, page, text in rows]
                if self._scanner.is_current(each.path for each in found):
                    break
            return found

    @contextmanager
    def _transaction(self, cancellation: Cancellation) -> Iterator[sqlite3.Connection]:
        try:
            db = self._db = self._db or database.connect(self._file, self)
            while not database.begin(db):
                cancellation.check()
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
        except ModelhookError:  # the embedder's DeadlineError is an OSError too
            raise
        except (sqlite3.Error, OSError) as error:
            self._version = None
            raise ConfigError(f"Cannot use the index {self._file or 'in memory'}: {error}.") from error

    def _load(self, db: sqlite3.Connection) -> None:
        version = db.execute("PRAGMA data_version").fetchone()
        if version == self._version:
            return
        database.prepare(db, self._file)
        rows = db.execute("SELECT * FROM files").fetchall()
        self._stamps = {os.fsdecode(row[0]): row[1:4] for row in rows}
        self._unreadable = {os.fsdecode(row[0]): row[4] for row in rows if row[4]}
        self._due = None
        if self._vectors:
            self._vectors.due = None
        self._version = version

    def _update(
        self, db: sqlite3.Connection, embedding: Embedding | None, cancellation: Cancellation, thorough: bool
    ) -> None:
        self._read_changes(db, cancellation, thorough)
        skipped = self._scanner.problems | self._unreadable
        if skipped != self.skipped:
            if new := sorted(skipped.items() - self.skipped.items()):
                warning = "FileSearch left out %d files or parts of them, such as %r: %s See refresh()."
                _log.warning(warning, len(new), *new[0])
            self.skipped = skipped
        if embedding:
            from .vectors import Vectors

            if self._vectors is None or self._vectors.key != embedding.key:
                self._vectors = Vectors(embedding.key)
            self._vectors.update(db, embedding, cancellation)

    def _read_changes(self, db: sqlite3.Connection, cancellation: Cancellation, thorough: bool) -> None:
        due, self._due = self._due, None
        changed = self._scanner.update(cancellation, thorough=thorough)
        found, stamps = self._scanner.files, self._stamps
        if due is None or changed is None:
            due = set() if stamps == found else {path for path, _ in stamps.items() ^ found.items()}
        else:
            due = {path for path in due | changed if stamps.get(path) != found.get(path)}
        removed: set[int] = set()
        try:
            with Reader(cancellation, _PARSE_SECONDS, _MAX_CHARACTERS) as reader:
                for path in sorted(due):
                    cancellation.check()
                    if path in stamps:
                        removed |= self._remove(db, path)
                    if path in found:
                        self._add(db, path, found[path], reader)
        finally:
            unused = "DELETE FROM vectors WHERE digest = ? AND digest NOT IN (SELECT digest FROM passages)"
            db.executemany(unused, zip(removed))
        self._due = {path for path in due if stamps.get(path) == _UNSETTLED}

    def _remove(self, db: sqlite3.Connection, path: str) -> set[int]:
        """Returns the digests of the vectors that may have lost their use."""
        key = (os.fsencode(path),)
        digests = {digest for (digest,) in db.execute("SELECT digest FROM passages WHERE path = ?", key)}
        db.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", key)
        db.execute("DELETE FROM passages WHERE path = ?", key)
        db.execute("DELETE FROM files WHERE path = ?", key)
        del self._stamps[path]
        self._unreadable.pop(path, None)
        self._touch(digests)
        is_anothers = not any(map(Path(path).is_relative_to, self._roots)) and os.path.exists(path)
        return set() if is_anothers else digests  # a search that shares the index would pay for them again

    def _add(self, db: sqlite3.Connection, path: str, stamp: Stamp, reader: Reader) -> None:
        file, key = Path(path), os.fsencode(path)
        # A second write in the same tick of the clock would not move the file's times.
        is_settled = all(abs(time.time_ns() - each) > _CLOCK_TICK_NS for each in stamp[1:])
        try:
            document = _read(file, stamp[0], file in self._roots, reader)
        except Unreadable as problem:
            document = Document("", [], str(problem))
        except OSError as error:
            document = Document("", [], f"{error.strerror}.")
            is_settled = False  # a lock or a network fault may pass
        if document.flaw:
            self._unreadable[path] = document.flaw
        root = next(filter(file.is_relative_to, self._roots))
        name = terms(" ".join([*file.relative_to(root).parts[:-1], file.stem]))
        has_pages = file.suffix.lower() == ".pdf"
        for page, text in enumerate(document.pages, 1):
            for passage in passages(text):
                digest = database.digest_of(passage)
                values = (key, page if has_pages else None, digest, passage)
                row = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
                words = " ".join(name + terms(passage))
                db.execute("INSERT INTO terms (rowid, words) VALUES (?, ?)", (row, words))
                self._touch({digest})
        stamp = self._stamps[path] = stamp if is_settled else _UNSETTLED
        db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", (key, *stamp, self._unreadable.get(path)))

    def _touch(self, digests: set[int]) -> None:
        if self._vectors and self._vectors.due is not None:
            self._vectors.due |= digests


def _read(file: Path, size: int, was_named: bool, reader: Reader) -> Document:
    kind = _KINDS.get(file.suffix.lower(), "text" if was_named else None)
    if kind is None:
        raise Unreadable("Its suffix is not that of text, Markdown, HTML or PDF.")
    if size > _MAX_FILE_BYTES:
        raise Unreadable(f"It is larger than {_MAX_FILE_BYTES >> 20} MiB.")
    with open(file, "rb", opener=lambda path, flags: os.open(path, flags | _OPEN_FLAGS)) as stream:
        document = reader.read(stream.read(), kind)
    if sum(map(len, document.pages)) > _MAX_CHARACTERS:
        raise Unreadable(f"It has more than {_MAX_CHARACTERS:,} characters.")
    if kind == "html" and size and not document.pages[0]:
        raise Unreadable("It has no text. It may be made of pictures, or need JavaScript.")
    return document
