"""The records behind `History.shared`."""

import time
from collections.abc import Iterable
from typing import Any

from peewee import chunked

from modelhook import InputError

from .connections import Database, Session
from .tables import Expiring

_LONGEST_KEY = 500


def _key(key: str) -> bytes:
    if not isinstance(key, str) or len(key) > _LONGEST_KEY:
        raise InputError(f"A shared record's key is a str of at most {_LONGEST_KEY} characters.")
    return key.encode(errors="surrogatepass")


def put(database: Database, key: str, text: str, seconds: float, replace: bool) -> bool:
    if not isinstance(text, str) or not isinstance(seconds, int | float) or not seconds > 0:
        raise InputError("A shared record takes a str, and a number of seconds above 0.")
    now = time.time()
    row = {"key": _key(key), "expires_at": now + seconds, "data": text.encode(errors="surrogatepass")}
    query = Expiring.insert(row).on_conflict(
        conflict_target=[Expiring.key],
        preserve=[Expiring.expires_at, Expiring.data],
        where=None if replace else Expiring.expires_at <= now,
    )
    with database.transaction("log") as session:  # on its own, so that two writers cannot wait for each other
        session.change(Expiring.delete().where(Expiring.expires_at <= now))
    with database.transaction("log" if replace else "write") as session:
        return bool(session.column(query.returning(Expiring.key)))


def get_many(database: Database, keys: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    with database.transaction("read") as session:
        for batch in chunked(map(_key, keys), 5000):
            found |= _texts(session, Expiring.select().where(Expiring.key.in_(batch)))
    return found


def find(database: Database, prefix: str) -> dict[str, str]:
    first = _key(prefix)
    with database.transaction("read") as session:
        return _texts(session, Expiring.select().where(Expiring.key.between(first, first + b"\xff")))


def take(database: Database, key: str) -> str | None:
    query = Expiring.delete().where(Expiring.key == _key(key)).returning(Expiring.key, Expiring.data)
    with database.transaction("write") as session:
        return _texts(session, query).get(key)


def _texts(session: Session, query: Any) -> dict[str, str]:
    rows = session.rows(query.where(Expiring.expires_at > time.time()))
    return {_text(row["key"]): _text(row["data"]) for row in rows}


def _text(data: bytes) -> str:
    return bytes(data).decode(errors="surrogatepass")
