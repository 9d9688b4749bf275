"""Takes out of the answer the reasoning that the server left in it."""

import re

from .._content.parts import Thinking

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkingSplitter:
    """Splits `<think>` tags off the start of a reply. Once `answering` is set, text may pass it by.

    With `unopened`, reasoning may come with no opening tag, so text is held until the closing one or the end.
    """

    def __init__(self, unopened: bool = False) -> None:
        self.unopened = unopened
        self.answering = False
        self._read = ThinkingSplitter._start  # not a bound method, which would leave a cycle to collect
        self._held: list[str] = []
        self._tail = ""

    @staticmethod
    def opens_untagged(text: str) -> bool:
        """Whether a whole reply opens with reasoning that only its closing tag shows."""
        if text.lstrip().startswith((_OPEN, _CLOSE)):
            return False
        return Thinking in map(type, ThinkingSplitter(unopened=True).feed(text))

    @property
    def holding(self) -> bool:
        """Whether text is held until a closing tag shows what it is."""
        return self._read is ThinkingSplitter._undecided and not self.answering

    def feed(self, text: str) -> list[str | Thinking]:
        text, self._tail = self._tail + text, ""
        return self._read(self, text)

    def flush(self, *, reasoning: bool = False) -> list[str | Thinking]:
        """What is still held when the reply ends. With `reasoning`, it was cut off before its closing tag."""
        text = "".join([*self._held, self._tail])
        self._held, self._tail = [], ""
        return (
            [Thinking(text) if reasoning or self._read is ThinkingSplitter._inside else text] if text else []
        )

    def _start(self, text: str) -> list[str | Thinking]:
        head = text.lstrip()
        if head.startswith((_OPEN, _CLOSE)):
            self._held.clear()
            self._read = ThinkingSplitter._inside
            return self._inside(head.removeprefix(_OPEN))
        if _OPEN.startswith(head) or _CLOSE.startswith(head):
            self._held.append(text[: len(text) - len(head)])
            self._tail = head
            return []
        if self.unopened:
            self._read = ThinkingSplitter._undecided
            return self._undecided(text)
        self.answering = True
        self._tail = text
        return self.flush()

    def _inside(self, text: str) -> list[str | Thinking]:
        thought, answer = self._until_close(text)
        return [Thinking(thought), *answer] if thought else answer

    def _undecided(self, text: str) -> list[str | Thinking]:
        thought, answer = self._until_close(text)
        self._held.append(thought)
        if self.holding:
            return []
        thought = "".join(self._held)
        self._held.clear()
        if _OPEN in thought or re.search(r"""[\s(][`'"]\Z""", thought[-2:]):  # it only speaks of the tag
            self.answering = True
            return [thought + _CLOSE + text.partition(_CLOSE)[2]]
        return [Thinking(thought), *answer]

    def _until_close(self, text: str) -> tuple[str, list[str | Thinking]]:
        before, closed, after = text.partition(_CLOSE)
        if closed:
            self._read = ThinkingSplitter._after
            return before, self._after(after)
        if (start := text.rfind("<")) >= 0 and _CLOSE.startswith(text[start:]):
            before, self._tail = text[:start], text[start:]
        return before, []

    def _after(self, text: str) -> list[str | Thinking]:
        text = text.lstrip()
        self.answering = bool(text)
        return [text] if text else []
