"""Keeps other people's text from acting on the terminal."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

import click

# Controls other than tab and line ends, bidirectional overrides, and surrogates, which cannot be encoded.
_UNSAFE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"


def escaped(text: str) -> str:
    r"""The text with each unsafe character spelt out, such as `\x1b`."""
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: object) -> str:
    return escaped(" ".join(str(text).split()))


def as_json(data: Any, indent: int | None = None) -> str:
    """JSON in which every character is visible, or escaped. Only a newline parts its lines."""
    import json

    def visible(line: str) -> str:
        if line.isprintable():
            return line
        return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)

    return "\n".join(map(visible, json.dumps(data, ensure_ascii=False, indent=indent).split("\n")))


class _Escaping:
    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(escaped(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


@contextmanager
def tool_prints_aside() -> Iterator[None]:
    """What tools and libraries print goes to standard error, escaped."""
    aside: Any = _Escaping(stderr())
    with redirect_stdout(aside), redirect_stderr(aside):
        yield


def stderr() -> TextIO:
    """Standard error for our own styled text."""
    return getattr(sys.stderr, "unescaped", sys.stderr)


def note(text: object, **style: Any) -> None:
    """One line on standard error."""
    click.secho(one_line(text), file=stderr(), color=False if os.environ.get("NO_COLOR") else None, **style)
