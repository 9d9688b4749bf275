"""The text of a document."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .._cancellation import Cancellation
from .decoding import decode

Kind = Literal["text", "html", "article", "pdf"]
"""An article is HTML without its menus and footers."""


class Unreadable(Exception):
    """Says why in a sentence."""


@dataclass
class Document:
    title: str
    pages: list[str]
    flaw: str = ""
    """Says what of it could not be read."""


class Reader(ExitStack):
    """Reads documents in turn. One process parses them all, and is replaced if one kills it."""

    def __init__(self, cancellation: Cancellation, timeout: float, max_characters: int) -> None:
        super().__init__()
        self._cancellation = cancellation
        self._timeout = timeout
        self._max_characters = max_characters
        self._parser: subprocess.Popen[bytes] | None = None

    def read(self, data: bytes, kind: Kind, encoding: str | None = None) -> Document:
        """A PDF is read only as far as the page that passes `max_characters`."""
        self._cancellation.check()
        if kind == "pdf":
            return self._parse(data, kind)
        text, doubt = decode(data, encoding)
        if text is None:
            raise Unreadable(doubt)
        text = text.encode(errors="replace").decode()  # UTF-7 can spell half a character
        document = Document("", [text]) if kind == "text" else self._parse(text.encode(), kind)
        return replace(document, flaw=doubt)

    def _parse(self, data: bytes, kind: Kind) -> Document:
        if self._parser is None:
            self._parser = self.enter_context(
                self._cancellation.process(
                    [sys.executable, "-P", str(Path(__file__).with_name("parser.py"))],
                    stdin=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                )
            )
        requests, answers = self._parser.stdin, self._parser.stdout
        assert requests is not None
        assert answers is not None
        with suppress(OSError):
            requests.write(
                json.dumps([kind, len(data), self._max_characters, self._timeout]).encode() + b"\n"
            )
            requests.write(data)
            requests.flush()
        line = answers.readline()
        self._cancellation.check()
        if not line.endswith(b"\n"):
            self.close()
            self._parser = None
            raise Unreadable(f"Parsing it took more than {self._timeout:g} s, or too much memory.")
        answer = json.loads(line)
        if "problem" in answer:
            raise Unreadable(answer["problem"])
        pages = [page.encode(errors="replace").decode() for page in answer["pages"]]
        return Document(answer["title"], pages, answer.get("flaw", ""))
