"""Splits a byte stream into JSON texts. It does no I/O, and its work is linear however the bytes are cut."""

from codecs import BOM_UTF8


class Whole:
    """One text."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        self._chunks.append(chunk)
        return []

    def flush(self) -> list[bytes]:
        chunks, self._chunks = self._chunks, []
        return [b"".join(chunks)]


class _Lines:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._is_first = True
        self._after_cr = False

    def _split(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if not chunk:
            return []
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if lines and self._is_first:
            lines[0], self._is_first = lines[0].removeprefix(BOM_UTF8), False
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
    """Server-sent events. Bare JSON or HTML counts as data, since errors can arrive so."""

    def __init__(self) -> None:
        super().__init__()
        self._data: list[bytes] = []
        self._is_bare = False

    def feed(self, chunk: bytes) -> list[bytes]:
        texts = []
        data = self._data
        for line in self._split(chunk):
            if not line:
                text = b"\n".join(data).strip()
                data.clear()
                self._is_bare = False
                if text and text != b"[DONE]":
                    texts.append(text)
            elif line.startswith(b"data:"):
                data.append(line[5:])
            elif self._is_bare or line.lstrip().startswith((b"{", b"[", b"<")):
                self._is_bare = True
                data.append(line)
        return texts

    def flush(self) -> list[bytes]:
        return self.feed(b"\n\n\n")


Splitter = Whole | LineSplitter | EventSplitter
