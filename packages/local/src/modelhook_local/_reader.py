"""The text of a document."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ._job import Job

Kind = Literal["text", "html", "article", "pdf"]
"""An article is HTML without its menus and footers."""


class Unreadable(Exception):
    """Says why in a sentence."""


@dataclass
class Document:
    title: str
    pages: list[str]


class Reader(ExitStack):
    """Reads documents in turn. One process parses them all, and is replaced if one kills it."""

    def __init__(self, job: Job, timeout: float, max_characters: int) -> None:
        super().__init__()
        self._job = job
        self._timeout = timeout
        self._max_characters = max_characters
        self._parser: subprocess.Popen[bytes] | None = None

    def read(self, data: bytes, kind: Kind, encoding: str | None = None) -> Document:
        """A PDF is read only as far as the page that passes `max_characters`."""
        self._job.check()
        if kind == "pdf":
            return self._parse(data, kind)
        text = _decode(data, encoding)
        return Document("", [text]) if kind == "text" else self._parse(text.encode(errors="replace"), kind)

    def _parse(self, data: bytes, kind: Kind) -> Document:
        if self._parser is None:
            self._parser = self.enter_context(
                self._job.process(
                    [sys.executable, "-P", str(Path(__file__).with_name("_parser.py"))],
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
        self._job.check()
        if not line.endswith(b"\n"):
            self.close()
            self._parser = None
            raise Unreadable(f"Parsing it took more than {self._timeout:g} s, or too much memory.")
        answer = json.loads(line)
        if "problem" in answer:
            raise Unreadable(answer["problem"])
        return Document(answer["title"], [page.encode(errors="replace").decode() for page in answer["pages"]])


def _decode(data: bytes, encoding: str | None) -> str:
    import chardet

    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]
    if encoding is None:
        raise Unreadable("It holds binary data, not text.")
    return data.decode(encoding, "replace")
