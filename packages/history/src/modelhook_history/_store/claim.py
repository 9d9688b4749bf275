"""One call's hold on a conversation.

The lock ends with its process, so none is ever stale. Each write also names its holder, so a call that has
lost its lock to a broken connection cannot save, and therefore starts no tool.
"""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from modelhook import Message, Model, Registry, ToolCall

from .._errors import ConversationConflict
from .._records import Answer
from . import conversations
from .connections import Database, Row
from .conversations import Copy
from .pieces import Packer, shared_start
from .recording import storable
from .secrets import Secrets
from .tables import Conversations, Messages


class Claim:
    def __init__(self, database: Database, id: str, model: Model, registry: Registry) -> None:
        self._database, self._id, self._model = database, id, storable(model.id)
        self._secrets = Secrets()
        self._secrets.learn_provider(model, registry)
        self._holder = os.urandom(12).hex()
        self._mine = (Conversations.id == id) & (Conversations.holder == self._holder)
        self._unlock: Callable[[], None] | None = None
        self._pending: list[ToolCall] = []
        self._answers: dict[str, Answer] = {}
        self._answered: Callable[[str], bool] = bool
        self.saved = False

    def lock(self, copy: Copy) -> Copy:
        """Returns `copy` if it is still the newest, and else the newest."""
        self._unlock = conversations.lock(self._database, self._id)
        with self._database.transaction("read") as session:
            self._row = row = conversations.row_of(session, self._id)
            if row and copy.attempted == row["revision"]:  # this Chat never heard that its write succeeded
                copy.revision = row["revision"]
            if copy.revision != (row and row["revision"]):
                copy = conversations.copy_of(session, row)
        self._copy = copy
        return copy

    def unlock(self) -> None:
        unlock, self._unlock = self._unlock, None
        if unlock:
            unlock()

    def begin(self, approve: Any) -> Any:
        """Becomes the holder. Returns `approve` with the stored answers added."""
        with self._database.transaction("log") as session:
            if self._row is None:
                self._copy.revision = self._holder
                row = {"id": self._id, "model": self._model, "revision": self._holder, "holder": self._holder}
                taken = session.insert_one(Conversations, row | self._state([], []), "id")
            else:
                unchanged = (Conversations.id == self._id) & (Conversations.revision == self._row["revision"])
                taken = session.change(Conversations.update(holder=self._holder).where(unchanged))
                self._pending = conversations.calls_in(self._row)
                self._answers = conversations.answers_in(self._row)
        self._check(taken)
        stored = self._answers
        if callable(approve):
            return (
                (lambda call: stored[call.id] if call.id in stored else approve(call)) if stored else approve
            )
        if isinstance(approve, Mapping | None):
            approve = {**stored, **(approve or {})}
            self._answered = approve.__contains__
        return approve

    def save(self, messages: list[Message]) -> None:
        """Writes only the messages that have changed."""
        self._write(messages, self._still_pending(messages), self._holder)

    def end(self, messages: list[Message] | None, waiting: Sequence[ToolCall]) -> None:
        """`messages` is None if the call added nothing."""
        if messages is not None or waiting:
            messages = self._copy.messages if messages is None else messages
            return self._write(messages, waiting or self._still_pending(messages), None)
        with self._database.transaction("log") as session:
            if session.change(Conversations.delete().where(self._mine, Conversations.length == 0)):
                self._copy.revision = None
            session.change(Conversations.update(holder=None).where(self._mine))

    def _write(self, messages: list[Message], pending: Sequence[ToolCall], holder: str | None) -> None:
        copy, packer = self._copy, Packer(self._secrets, keep_urls=True)
        start = shared_start(copy.messages, messages)
        needs: list[str] = []
        rows = [
            {"conversation": self._id, "position": position, "message": packer.pack([message], needs)}
            for position, message in enumerate(messages[start:], start)
        ]
        packer.link(conversations.key_of(self._id), needs)
        state = self._state(messages, pending) | {"holder": holder, "model": self._model}
        del copy.messages[start:]  # if the write fails, it is not known which of these are stored
        copy.attempted = revision = os.urandom(12).hex()
        with self._database.transaction("write" if rows or pending else "log") as session:
            self._check(session.change(Conversations.update(revision=revision, **state).where(self._mine)))
            session.change(
                Messages.delete().where(Messages.conversation == self._id, Messages.position >= start)
            )
            packer.write(session)
            session.insert(Messages, rows)
        copy.messages += messages[start:]
        copy.revision, self.saved = revision, True

    def _state(self, messages: Sequence[Message], pending: Sequence[ToolCall]) -> Row:
        ids = {each.id for each in pending}
        return {
            "updated_at": time.time(),
            "length": len(messages),
            "finished": int(not messages or (messages[-1].role == "model" and not messages[-1].tool_calls)),
            "waiting": int(bool(pending)),
            "pending": Packer(self._secrets).pack([Message.model(*pending)], []) if pending else "",
            "answers": conversations.dump_answers(
                {id: each for id, each in self._answers.items() if id in ids}
            ),
        }

    def _still_pending(self, messages: Sequence[Message]) -> list[ToolCall]:
        """The id of a call inside an agent is the agent's, a slash, and its own."""
        results = messages[-1].tool_results if self._pending else []
        asked = messages[-2 if results else -1].tool_calls if self._pending else []
        open_ids = {each.id for each in asked} - {each.id for each in results if each.progress is None}
        return [
            call
            for call in self._pending
            if call.id in open_ids
            or (any(call.id.startswith(f"{id}/") for id in open_ids) and not self._answered(call.id))
        ]

    def _check(self, holding: object) -> None:
        if not holding:
            raise ConversationConflict(f"Another call has taken over the conversation {self._id!r}.")
