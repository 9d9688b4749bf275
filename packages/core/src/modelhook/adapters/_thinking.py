"""Takes out of the answer the reasoning that the server left in it."""

from .._content.parts import Thinking

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkingSplitter:
    """Splits `<think>` tags off the start of a reply. Once `answering` is set, text may pass it by.

    With `unopened`, reasoning may come with no opening tag, so text is held until the closing one or the end.
    With `openings`, that is done only for a reply that begins with one of those lower-case phrases.
    """

    def __init__(self, unopened: bool = False, *, openings: tuple[str, ...] = ()) -> None:
        self.unopened = unopened
        self.openings = openings
        self.answering = False
        self._read = self._start
        self._held: list[str] = []
        self._tail = ""

    def feed(self, text: str) -> list[str | Thinking]:
        text, self._tail = self._tail + text, ""
        return self._read(text)

    def flush(self, *, reasoning: bool = False) -> list[str | Thinking]:
        """What is still held when the reply ends. With `reasoning`, it was cut off before its closing tag."""
        text = "".join([*self._held, self._tail])
        self._held, self._tail = [], ""
        return [Thinking(text) if reasoning or self._read == self._inside else text] if text else []

    def _start(self, text: str) -> list[str | Thinking]:
        head = text.lstrip()
        if head.startswith((_OPEN, _CLOSE)):
            self._held.clear()
            self._read = self._inside
            return self._inside(head.removeprefix(_OPEN))
        opening = head.lower()
        muses = opening.startswith(self.openings)
        may_muse = not muses and any(each.startswith(opening) for each in self.openings)
        if may_muse or _OPEN.startswith(head) or _CLOSE.startswith(head):
            self._held.append(text[: len(text) - len(head)])
            self._tail = head
            return []
        if self.unopened or muses:
            self._read = self._undecided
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
        if self._read == self._undecided:
            return []
        thought = "".join(self._held)
        self._held.clear()
        if _OPEN in thought:  # a pair of tags inside an answer only speaks of them
            self.answering = True
            return [thought + _CLOSE + text.partition(_CLOSE)[2]]
        return [Thinking(thought), *answer]

    def _until_close(self, text: str) -> tuple[str, list[str | Thinking]]:
        before, closed, after = text.partition(_CLOSE)
        if closed:
            self._read = self._after
            return before, self._after(after)
        if (start := text.rfind("<")) >= 0 and _CLOSE.startswith(text[start:]):
            before, self._tail = text[:start], text[start:]
        return before, []

    def _after(self, text: str) -> list[str | Thinking]:
        text = text.lstrip()
        self.answering = bool(text)
        return [text] if text else []
