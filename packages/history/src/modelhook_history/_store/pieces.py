"""Stores each message and attachment once, however many calls hold it.

A message's piece starts with the id of the piece before it, so one id stands for a whole conversation.
"""

import hashlib
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from modelhook import Media, Message, ToolResult, dump_messages, load_messages

from .connections import Session
from .secrets import Secrets
from .tables import Links, Pieces

Chain = tuple[Sequence[Message], list[str]]
"""Messages, and the id of each one's piece."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


def shared_start(old: Sequence[Message], new: Sequence[Message]) -> int:
    """How many messages at the start are the same. Usually only the last few differ."""
    count = min(len(old), len(new))
    while count and old[count - 1] is not new[count - 1]:
        count -= 1
    if list(old[:count]) == list(new[:count]):
        return count
    return sum(takewhile(bool, map(operator.is_, old, new)))


class Packer:
    """Gathers the pieces for one transaction."""

    def __init__(self, secrets: Secrets, *, keep_urls: bool = False) -> None:
        self.secrets = secrets
        self.chains: list[Chain] = []
        self._keep_urls = keep_urls
        self._pieces: dict[str, bytes] = {}
        self._links: set[tuple[str, str]] = set()

    def piece(self, data: bytes, needs: Iterable[str] = ()) -> str:
        self._pieces[id := digest(data)] = data
        self.link(id, needs)
        return id

    def link(self, owner: str, needs: Iterable[str]) -> None:
        self._links.update((owner, each) for each in needs)

    def pack(self, messages: Sequence[Message], needs: list[str]) -> str:
        """Messages as text. Each attachment becomes a piece, whose id is added to `needs`."""

        def set_aside(media: Media) -> Media:
            if media.data is None:
                return (
                    media if self._keep_urls else replace(media, url=self.secrets.from_text(media.url or ""))
                )
            needs.append(self.piece(self.secrets.from_bytes(media.data) if media.is_text else media.data))
            return replace(media, data=bytes.fromhex(needs[-1]))

        return self.secrets.from_json(dump_messages([_with_media(each, set_aside) for each in messages]))

    def chain(self, messages: Sequence[Message]) -> str | None:
        """The id that stands for these messages."""
        ids = max((known[: shared_start(old, messages)] for old, known in self.chains), key=len, default=[])
        if len(ids) < len(messages):
            for message in messages[len(ids) :]:
                needs = ids[-1:]
                text = f"{''.join(needs)}\n{self.pack([message], needs)}"
                ids.append(self.piece(text.encode(), needs))
            self.chains = [*self.chains[-2:], (list(messages), ids)]
        return ids[-1] if ids else None

    def write(self, session: Session) -> None:
        """In order of id, so that two writers cannot wait for each other."""
        session.insert(Pieces, [{"id": id, "data": self._pieces[id]} for id in sorted(self._pieces)])
        session.insert(Links, [{"owner": owner, "piece": piece} for owner, piece in sorted(self._links)])


class Unpacker:
    """Reads all the pieces that a call or a conversation needs."""

    def __init__(self, session: Session, owner: str) -> None:
        first: Any = Links.select(Links.piece).where(Links.owner == owner)
        needed = first.cte("needed", recursive=True, columns=["id"])
        more = Links.alias()
        needed = needed.union(more.select(more.piece).join(needed, on=more.owner == needed.c.id))
        # A subquery for each id, since a planner cannot know how few there are.
        data = Pieces.select(Pieces.data).where(Pieces.id == needed.c.id).alias("data")
        rows = session.rows(needed.select_from(needed.c.id, data))
        self.pieces: Mapping[str, bytes] = {row["id"]: bytes(row["data"]) for row in rows}
        self._read: dict[str, tuple[str, Message]] = {}

    def unpack(self, text: str | bytes) -> list[Message]:
        def restore(media: Media) -> Media:
            return replace(media, data=self.pieces[media.data.hex()]) if media.data else media

        return [_with_media(each, restore) for each in load_messages(text)]

    def chain(self, id: str | None) -> list[Message]:
        messages = []
        while id:
            if id not in self._read:
                before, _, text = self.pieces[id].partition(b"\n")
                self._read[id] = before.decode(), self.unpack(text)[0]
            id, message = self._read[id]
            messages.append(message)
        return messages[::-1]


def _with_media(message: Message, change: Callable[[Media], Media]) -> Message:
    def changed(part: Any) -> Any:
        if isinstance(part, ToolResult) and part.media:
            return replace(part, media=tuple(map(change, part.media)))
        return change(part) if isinstance(part, Media) else part

    parts = tuple(map(changed, message.parts))
    return message if all(map(operator.is_, parts, message.parts)) else replace(message, parts=parts)
