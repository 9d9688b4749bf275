"""Removes calls and conversations, with every piece that nothing else needs."""

import json
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from peewee import chunked, fn

from modelhook import InputError

from .._records import Filters
from . import calls, conversations
from .connections import Database, Row, Session
from .tables import Calls, Conversations, Links, Messages, Pieces, Search, Spending

_AT_ONCE = 5000
_COLUMNS = Calls.id, Calls.number, Calls.head


def delete_calls(
    database: Database, ids: Sequence[str], everything: bool, later: bool | None, filters: Filters
) -> int:
    query, _ = calls.matching(database, filters, *_COLUMNS)
    filtered = any(each not in (None, {}) for each in filters.values())
    if bool(ids) + filtered + everything != 1:
        raise InputError("Choose the calls to delete in one way: by id, by filters, or all of them.")
    with database.deleting() as session:
        chosen = [calls.find(session, id) for id in ids] if ids else session.rows(query)
        if later or (later is None and (ids or filters.get("text"))):
            following = _following(session, chosen)
            if following and not later:
                raise InputError(
                    f"Later calls in the same conversation hold this text too ({len(following)}), so nothing "
                    "was deleted. Pass later=True (--later) to delete them as well, or later=False "
                    "(--keep-later) to keep them."
                )
            chosen += following
        return _remove(session, chosen)


def delete_conversation(database: Database, id: str) -> bool:
    conversations.check_id(id)
    if not database.exists():
        return False
    query, _ = calls.matching(database, {"metadata": {"conversation": id}}, *_COLUMNS)
    with conversations.locked(database, id), database.deleting() as session:
        found = session.change(Conversations.delete().where(Conversations.id == id))
        session.change(Messages.delete().where(Messages.conversation == id))
        _release(session, [conversations.key_of(id)])
        _remove(session, session.rows(query))
    return bool(found)


def _following(session: Session, chosen: Sequence[Row]) -> list[Row]:
    """The other calls whose conversations go on from where one of these ended."""
    heads = {row["head"] for row in chosen if row["head"]}
    if heads:
        later = Calls.select(Calls.head).where(Calls.number > min(row["number"] for row in chosen))
        heads |= _Dialogues(session, [*heads, *session.column(later)]).ending_as(heads)
    found: dict[str, Row] = {}
    for batch in chunked(heads, _AT_ONCE):
        first: Any = Links.select(Links.owner).where(Links.piece.in_(batch))
        after = first.cte("later", recursive=True, columns=["id"])
        more = Links.alias()
        after = after.union(more.select(more.owner).join(after, on=more.piece == after.c.id))
        query = Calls.select(*_COLUMNS).join(after, on=Calls.head == after.c.id).with_cte(after)
        found |= {row["id"]: row for row in session.rows(query)}
    ids = {row["id"] for row in chosen}
    return [row for id, row in found.items() if id not in ids]


class _Dialogues:
    """Conversations as their prompts and answers, which a new system message or a client leaves alone."""

    def __init__(self, session: Session, heads: Sequence[str | None]) -> None:
        self._pieces: dict[str, tuple[str, int | None]] = {}  # the piece before each, and what it says
        while unread := {id for id in heads if id and id not in self._pieces}:
            for batch in chunked(unread, 100):
                for row in session.rows(Pieces.select().where(Pieces.id.in_(batch))):
                    before, _, text = bytes(row["data"]).partition(b"\n")
                    self._pieces[row["id"]] = before.decode(), _gist(json.loads(text)["messages"][0])
            heads = [self._pieces[id][0] for id in unread]

    def ending_as(self, heads: set[str]) -> set[str]:
        """The pieces up to which a conversation is one of these, with or without its oldest messages."""
        by_last = defaultdict(list)
        for head in heads:
            by_last[tuple(islice(self._back_from(head), 2))].append(head)
        return {
            id
            for id, (_, gist) in self._pieces.items()
            if gist and id not in heads
            for head in by_last.get(tuple(islice(self._back_from(id), 2)), ())
            if all(map(operator.eq, self._back_from(id), chain(self._back_from(head), [None])))
        }

    def _back_from(self, id: str) -> Iterator[int]:
        while id:
            id, gist = self._pieces[id]
            if gist:
                yield gist


def _gist(message: Row) -> int | None:
    parts = message["parts"]
    if message["role"] == "user":
        return hash(json.dumps(parts))
    if message["role"] != "model" or any(part["kind"] == "tool_call" for part in parts):
        return None
    return hash("".join(part["text"] for part in parts if part["kind"] == "text").strip())


def _remove(session: Session, chosen: Sequence[Row]) -> int:
    numbers = {row["number"] for row in chosen}
    for batch in chunked(numbers, _AT_ONCE):
        for column in (Calls.number, Search.rowid, Spending.call):
            session.change(column.model.delete().where(column.in_(batch)))
    _release(session, [row["id"] for row in chosen])
    return len(numbers)


def _release(session: Session, owners: Iterable[str]) -> None:
    linked = fn.EXISTS(Links.select(Links.piece).where(Links.piece == Pieces.id))
    while owners:
        freed = set()
        for batch in chunked(owners, _AT_ONCE):
            freed.update(session.column(Links.delete().where(Links.owner.in_(batch)).returning(Links.piece)))
        owners = [
            id
            for batch in chunked(freed, _AT_ONCE)
            for id in session.column(
                Pieces.delete().where(Pieces.id.in_(batch), ~linked).returning(Pieces.id)
            )
        ]
