"""Reads stored conversations, and keeps the answers to their pending calls."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from modelhook import (
    Approve,
    Decline,
    InputError,
    Message,
    ToolCall,
    dump_json,
    load_messages,
    parse_json,
)

from .._errors import ConversationConflict
from .._records import Answer, Conversation, Pending
from .calls import check_limit
from .connections import PROBE_SECONDS, Database, Row, Session
from .pieces import Unpacker, digest
from .tables import Conversations, Messages

_LONGEST_ID = 200


@dataclass
class Copy:
    """What the database is known to hold of a conversation."""

    revision: str | None = None
    messages: list[Message] = field(default_factory=list)
    attempted: str | None = None
    """The revision of the last write that was tried."""


def check_id(id: str) -> None:
    if not isinstance(id, str) or not 0 < len(id) <= _LONGEST_ID or not id.isprintable():
        raise InputError(f"A conversation's id is a str of 1 to {_LONGEST_ID} printable characters.")


def key_of(id: str) -> str:
    """The name of a conversation's lock, and of its links."""
    return digest(id.encode())[:36]


def lock(database: Database, id: str) -> Callable[[], None]:
    if unlock := database.lock(key_of(id), PROBE_SECONDS):
        return unlock
    raise ConversationConflict(
        f"Another call is using the conversation {id!r}, in this process or another. Nothing was changed.",
        retryable=True,
    )


@contextmanager
def locked(database: Database, id: str) -> Iterator[None]:
    unlock = lock(database, id)
    try:
        yield
    finally:
        unlock()


def row_of(session: Session, id: str) -> Row | None:
    check_id(id)
    return session.row(Conversations.select().where(Conversations.id == id))


def copy_of(session: Session, row: Row | None) -> Copy:
    if row is None:
        return Copy()
    unpacker = Unpacker(session, key_of(row["id"]))
    query = Messages.select(Messages.message).where(Messages.conversation == row["id"])
    texts = session.column(query.order_by(Messages.position))
    return Copy(row["revision"], [unpacker.unpack(each)[0] for each in texts])


def load(database: Database, id: str) -> tuple[Copy, list[Message]]:
    """Also gives the messages to show. A running tool is stored as interrupted, which it is not yet."""
    with database.transaction("read") as session:
        copy = copy_of(session, row := row_of(session, id))
    if (
        row
        and copy.messages
        and copy.messages[-1].role == "tool"
        and _state(database, row).status == "running"
    ):
        return Copy(""), copy.messages[:-1]
    return copy, list(copy.messages)


def _state(database: Database, row: Row) -> Conversation:
    running = bool(row["holder"]) and database.is_locked(key_of(row["id"]))
    if row["holder"] and not running:  # it has died, or has just ended
        with database.transaction("read") as session:
            running = (row_of(session, row["id"]) or row)["revision"] != row["revision"]
    answers = answers_in(row)
    waiting = [] if running else calls_in(row)
    status: Any = (
        "running" if running else "waiting" if waiting else "done" if row["finished"] else "interrupted"
    )
    return Conversation(
        id=row["id"],
        model=row["model"],
        updated_at=datetime.fromtimestamp(row["updated_at"]).astimezone(),
        length=row["length"],
        status=status,
        pending=[Pending(conversation=row["id"], call=each, answer=answers.get(each.id)) for each in waiting],
    )


def find(database: Database, id: str) -> Conversation | None:
    with database.transaction("read") as session:
        row = row_of(session, id)
    return _state(database, row) if row else None


def listing(database: Database, limit: int, before: str | None) -> list[Conversation]:
    check_limit(limit)
    at, id = Conversations.updated_at, Conversations.id
    query = Conversations.select().order_by(at.desc(), id.desc()).limit(limit)
    with database.transaction("read") as session:
        if before is not None:
            if (last := row_of(session, before)) is None:
                raise InputError(f"There is no conversation {before!r}.")
            query = query.where(at <= last["updated_at"], (at < last["updated_at"]) | (id < before))
        rows = session.rows(query)
    return [_state(database, row) for row in rows]


def pending(database: Database, id: str | None) -> list[Pending]:
    if id is not None:
        return found.pending if (found := find(database, id)) else []
    query = Conversations.select().where(Conversations.waiting == 1).order_by(Conversations.updated_at)
    with database.transaction("read") as session:
        rows = session.rows(query)
    return [each for row in rows for each in _state(database, row).pending]


def answer(database: Database, id: str, call_id: str, given: Answer) -> None:
    check_id(id)
    if not isinstance(given, Answer):
        raise InputError(f"An answer is True, False, Approve or Decline, not {type(given).__name__}.")
    with locked(database, id), database.transaction("write") as session:
        row = row_of(session, id)
        if row is None or call_id not in [each.id for each in calls_in(row)]:
            raise ConversationConflict(f"No call {call_id!r} waits for approval in the conversation {id!r}.")
        answers = dump_answers(answers_in(row) | {call_id: given})
        session.change(Conversations.update(answers=answers).where(Conversations.id == id))


def calls_in(row: Row) -> list[ToolCall]:
    return load_messages(row["pending"])[0].tool_calls if row["pending"] else []


def answers_in(row: Row) -> dict[str, Answer]:
    def read(saved: Any) -> Answer:
        if isinstance(saved, dict):
            return Decline(saved["reason"]) if "reason" in saved else Approve(parse_json(saved["arguments"]))
        return bool(saved)

    return {id: read(each) for id, each in json.loads(row["answers"]).items()}


def dump_answers(answers: Mapping[str, Answer]) -> str:
    def write(answer: Answer) -> Any:
        if isinstance(answer, Approve):
            # With a Decimal as text, since a number would come back as a float.
            return {"arguments": dump_json(ToolCall("Approve").result(answer.arguments).content)}
        return {"reason": answer.reason} if isinstance(answer, Decline) else answer

    return json.dumps({id: write(each) for id, each in answers.items()})
