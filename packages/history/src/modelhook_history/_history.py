"""The one object that programs use."""

from __future__ import annotations

import builtins
import logging
import os
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any, Self, Unpack

from modelhook import Message, Model, Observer, Step, current_call

from . import _store
from ._chat import StoredChat
from ._errors import HistoryError
from ._place import Place, async_twin, in_thread
from ._records import Answer, CallRecord, CallSummary, Conversation, DayUsage, Filters, Pending
from ._shared import Shared
from ._tree import Node, Tree

log = logging.getLogger("modelhook_history")  # it has no handler, so by default Python prints its errors


def is_among_tools(messages: Sequence[Message]) -> bool:
    return messages[-1].role == "tool" or bool(messages[-1].tool_calls)


class History(Observer):
    """Stored calls and conversations. Pass it to `modelhook.use` to record every call.

    `where` is the path of an SQLite file or a `postgresql://` URL. It defaults to the command's history:
    MODELHOOK_HISTORY, or else `history.db` in MODELHOOK_HOME or in the system's folder for a user's data.
    Each method has a twin for async code, such as `alist`. Any thread or process may use the same history.
    """

    def __init__(self, where: str | os.PathLike[str] | None = None) -> None:
        self._place = Place(where)
        self._tree = Tree()
        self.shared = Shared(self._place)
        """Expiring records that workers share."""

    @property
    def location(self) -> str:
        """The file's path, or the URL without its password."""
        return self._place.database.name

    def started(self, step: Step) -> None:
        self._tree.start(step)

    def ended(self, step: Step) -> Awaitable[None] | None:
        node = self._tree.end(step)
        return in_thread(partial(self._record, node)) if node else None

    async def on_change(self, messages: Sequence[Message]) -> None:
        """Pass this as `on_change=` to also record a call around each tool, as "unfinished" until it ends."""
        call = current_call()
        outermost = call and [self._tree.open.get(call), *self._tree.around(call)][-1]
        if outermost and is_among_tools(messages):
            await in_thread(partial(self._record, outermost, messages))

    def _record(self, node: Node, so_far: Sequence[Message] | None = None) -> None:
        try:
            _store.recording.record(self._place.database, node, so_far)
        except Exception as error:
            log.error("This call was not recorded. %s", error, exc_info=not isinstance(error, HistoryError))

    def list(
        self, *, limit: int = 20, before: str | None = None, **filters: Unpack[Filters]
    ) -> builtins.list[CallSummary]:
        """The newest calls that match. For the next page, pass the last one's id as `before`.

        A call made inside another is not listed, since it is part of that one.
        """
        return _store.calls.listing(self._place.database, limit, before, filters)

    def search(self, text: str, **options: Any) -> builtins.list[CallSummary]:
        """The newest calls that hold all these words. It takes the options of `list`."""
        return self.list(text=text, **options)

    def show(self, id: str) -> CallRecord:
        """One call, whole. The start of its id is enough. An unknown id raises `InputError`."""
        return _store.calls.show(self._place.database, id)

    def usage(self, **filters: Unpack[Filters]) -> builtins.list[DayUsage]:
        """The requests, tokens and cost of the calls that match, by day and by the model that answered."""
        return _store.calls.usage(self._place.database, filters)

    def delete(
        self, *ids: str, all: bool = False, later: bool | None = None, **filters: Unpack[Filters]
    ) -> int:
        """Removes calls by id, by filters or `all`, leaves no trace of them, and returns how many.

        Later calls in a conversation hold the text of earlier ones. If a call chosen by id or by `text` has
        such calls, this raises `InputError`, unless `later` says whether to remove them too.
        """
        return _store.deleting.delete_calls(self._place.database, ids, all, later, filters)

    def chat(self, id: str, model: str | Model, **options: Any) -> StoredChat[Any]:
        """Opens the conversation with this id, or begins it. It takes the options of `modelhook.Chat`."""
        return StoredChat(self._place, id, model, **options)

    def conversations(self, *, limit: int = 20, before: str | None = None) -> builtins.list[Conversation]:
        """The stored conversations, the last used first. For the next page, pass the last id as `before`."""
        return _store.conversations.listing(self._place.database, limit, before)

    def conversation(self, id: str) -> Conversation | None:
        """The state of one conversation, or None if there is none with this id."""
        return _store.conversations.find(self._place.database, id)

    def messages(self, id: str) -> builtins.list[Message]:
        """A conversation's messages. While its tools run, their results are left out."""
        return _store.conversations.load(self._place.database, id)[1]

    def pending(self, id: str | None = None) -> builtins.list[Pending]:
        """The tool calls that wait for approval, in one conversation or in all, the oldest first."""
        return _store.conversations.pending(self._place.database, id)

    def answer(self, id: str, call_id: str, answer: Answer) -> None:
        """Stores the answer to a pending call, for the conversation's next `send()` in any process."""
        _store.conversations.answer(self._place.database, id, call_id, answer)

    def delete_conversation(self, id: str) -> bool:
        """Removes a conversation and its recorded calls, as `delete` does. Returns whether there was one."""
        return _store.deleting.delete_conversation(self._place.database, id)

    def close(self) -> None:
        """Closes the connections that are not in use. They open again when they are needed."""
        self._place.database.close()

    alist = async_twin(list)
    asearch = async_twin(search)
    ashow = async_twin(show)
    ausage = async_twin(usage)
    adelete = async_twin(delete)
    achat = async_twin(chat)
    aconversations = async_twin(conversations)
    aconversation = async_twin(conversation)
    amessages = async_twin(messages)
    apending = async_twin(pending)
    aanswer = async_twin(answer)
    adelete_conversation = async_twin(delete_conversation)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tree": Tree()}
