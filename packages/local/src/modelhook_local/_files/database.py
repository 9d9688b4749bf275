"""The SQLite database behind an index, which several processes may share."""

import hashlib
import sqlite3
import weakref
from pathlib import Path

from modelhook import ConfigError

_FORMAT = 0x6D686C03  # change it with the tables, the terms or the way that files are read
_EARLIER_FORMAT = 0x6D686C02
_TABLES = (
    "CREATE TABLE files (path BLOB PRIMARY KEY, size, modified, changed, problem)",
    "CREATE TABLE passages (id INTEGER PRIMARY KEY, path BLOB, page, digest INTEGER, text)",
    "CREATE INDEX passages_by_path ON passages (path)",
    "CREATE INDEX passages_by_digest ON passages (digest)",
    "CREATE VIRTUAL TABLE terms USING fts5(words, tokenize='porter ascii')",
    "CREATE TABLE vectors (digest INTEGER, model, vector BLOB, UNIQUE (digest, model))",
    f"PRAGMA application_id = {_FORMAT}",
)


def digest_of(text: str) -> int:
    """Names a passage by its text, so that its vector outlives an edit or a move of its file."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def connect(file: Path | None, owner: object) -> sqlite3.Connection:
    """A connection that closes with its owner."""
    if file is not None:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not file.exists() or not file.stat().st_size:
            file.touch(0o600)
            file.chmod(0o600)
    db = sqlite3.connect(file or ":memory:", timeout=0.1, isolation_level=None, check_same_thread=False)
    weakref.finalize(owner, db.close).atexit = False
    return db


def begin(db: sqlite3.Connection) -> bool:
    """False while another process holds the index."""
    try:
        db.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
    return db.in_transaction


def save(db: sqlite3.Connection) -> None:
    """Commits the work so far, and goes on without letting another process in."""
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        db.commit()
        db.execute("BEGIN EXCLUSIVE")
    finally:
        db.execute("PRAGMA locking_mode = NORMAL")


def prepare(db: sqlite3.Connection, file: Path | None) -> None:
    """An index in the earlier format holds only what the files do, so it is built again from them."""
    (found,) = db.execute("PRAGMA application_id").fetchone()
    if found == _FORMAT:
        return
    if found == _EARLIER_FORMAT:
        for table in "files", "passages", "terms":
            db.execute(f"DROP TABLE {table}")
    elif db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise ConfigError(f"{file} is not an index of this release. Give index= a new path.")
    for statement in _TABLES:
        db.execute(statement)
