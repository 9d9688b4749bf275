"""What has arrived and is not read yet."""

import asyncio
from collections import deque
from dataclasses import dataclass

from ..._base.errors import ReplyError
from ..._content.parts import Media, ToolCall
from ..._engine.reply import Chunk
from .audio import is_audio

MOST_BYTES = 8 * 1024**2  # about three minutes of speech
_BYTES_A_CHUNK = 400


@dataclass(slots=True)
class LiveChunk(Chunk):
    """One thing that happened in a live session. `text` is the answer, or the transcript of a spoken one."""

    heard: str = ""
    """A piece of the transcript of the user's speech."""
    interrupted: bool = False
    """The reply was cut off: stop playing it."""
    stale: bool = False
    """This audio belongs to a reply that has been cut off since, so a player skips it."""
    cancelled: ToolCall | None = None
    """The model no longer wants this call."""
    resumed: bool = False
    """The session went on over a new connection."""
    end_of_turn: bool = False

    @property
    def audio(self) -> bytes:
        """The speech in `part`, if any, whose `mime_type` gives the rate."""
        return (self.part.data or b"") if isinstance(self.part, Media) and is_audio(self.part) else b""


class Inbox:
    """A queue whose writer waits for `room`, so that a slow reader holds the provider back."""

    def __init__(self) -> None:
        self.items: deque[LiveChunk | ReplyError] = deque()
        self.changed = asyncio.Event()
        self.room = asyncio.Event()
        self.room.set()
        self._bytes = 0

    def put(self, item: LiveChunk | ReplyError) -> None:
        self.items.append(item)
        self._bytes += _size(item)
        if self._bytes > MOST_BYTES:
            self.room.clear()
        self.changed.set()

    def take(self) -> LiveChunk | ReplyError:
        item = self.items.popleft()
        self._bytes -= _size(item)
        if self._bytes <= MOST_BYTES:
            self.room.set()
        return item

    def mark_stale(self) -> None:
        for item in reversed(self.items):
            if isinstance(item, LiveChunk):
                if item.interrupted:
                    return
                item.stale = bool(item.audio)


def _size(item: LiveChunk | ReplyError) -> int:
    if not isinstance(item, LiveChunk):
        return _BYTES_A_CHUNK
    data = item.part.data if isinstance(item.part, Media) else None
    return _BYTES_A_CHUNK + len(data or item.text)
