"""Splits a byte stream into JSON texts. It does no I/O, and its work is linear however the bytes are cut."""


class Whole:
    """One text."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        self._chunks.append(chunk)
        return []

    def flush(self) -> list[bytes]:
        return [b"".join(self._chunks)]


class _Lines:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def _split(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)
        return lines


class LineSplitter(_Lines):
    """JSON Lines."""

    def feed(self, chunk: bytes) -> list[bytes]:
        return [line for line in self._split(chunk) if line and not line.isspace()]

    def flush(self) -> list[bytes]:
        return self.feed(b"\n")


class EventSplitter(_Lines):
    """Server-sent events. A line that is no known field counts as data, since errors can arrive bare."""

    def __init__(self) -> None:
        super().__init__()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        texts = []
        data = self._data
        for line in self._split(chunk):
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif line in (b"", b"\r"):
                text = b"\n".join(data).strip()
                data.clear()
                if text and text != b"[DONE]":
                    texts.append(text)
            elif not line.startswith((b":", b"event:", b"id:", b"retry:")):
                data.append(line)
        return texts

    def flush(self) -> list[bytes]:
        return self.feed(b"\n\n")
