"""Keeps other people's text from acting on the terminal."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from decimal import Decimal
from typing import Any, TextIO

import click

_CONTROLS = r"[\x00-\x08\x0e-\x1f\x7f-\x9f]|\r(?!\n)"
# These also rearrange a screen, though text has honest uses for them. Surrogates cannot be encoded.
_UNSAFE = _CONTROLS + r"|[\v\f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def escaped(text: str, unsafe: str = _UNSAFE) -> str:
    r"""The text with each unsafe character spelt out, such as `\x1b`."""
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)


def without_controls(text: str) -> str:
    """For a pipe, which may end at a terminal or at a program that needs the text as it is."""
    return escaped(text, _CONTROLS)


def one_line(text: object) -> str:
    """The text, escaped, with a space for each run of white space."""
    return escaped(" ".join(str(text).split()))


def as_json(data: Any, indent: int | None = None) -> str:
    """JSON in which every character is visible, or escaped. Only a newline parts its lines."""
    import json

    from modelhook import dump_json

    def visible(line: str) -> str:
        if line.isprintable():
            return line
        return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)

    text = dump_json(data)
    if indent and text == json.dumps(plain := json.loads(text), ensure_ascii=False):  # so no digit is lost
        text = json.dumps(plain, ensure_ascii=False, indent=indent)
    return "\n".join(map(visible, text.split("\n")))


def dollars(cost: Decimal | None) -> str:
    """Cents, or three figures of a smaller sum."""
    return "not known" if cost is None else f"${cost:,.{max(2, 2 - cost.adjusted()) if cost else 2}f}"


def print_table(rows: Sequence[Sequence[str]], text_columns: int = sys.maxsize) -> None:
    """Prints each row on a line. The columns after the first `text_columns` are set to the right."""
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{'<' if at < text_columns else '>'}{widths[at]}}" for at, cell in enumerate(row))
        click.echo("  ".join(cells).rstrip())


class _Escaping:
    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(escaped(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


@contextmanager
def tool_prints_aside() -> Iterator[TextIO]:
    """Gives standard output to the caller alone. What others print goes to standard error, escaped."""
    aside: Any = _Escaping(stderr())
    with ExitStack() as stack:
        out: TextIO = sys.stdout
        if not out.isatty() and out is sys.__stdout__:  # a subprocess would inherit it
            out = stack.enter_context(
                open(os.dup(1), "w", encoding="utf-8", errors="backslashreplace", newline="")
            )
            stack.callback(os.dup2, out.fileno(), 1)
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(aside))
        stack.enter_context(redirect_stderr(aside))
        yield out


def stderr() -> TextIO:
    """Standard error for our own styled text."""
    return getattr(sys.stderr, "unescaped", sys.stderr)


def note(text: object, **style: Any) -> None:
    """One line on standard error."""
    click.secho(one_line(text), file=stderr(), color=False if os.environ.get("NO_COLOR") else None, **style)
