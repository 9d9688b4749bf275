"""How a call is shown: what all views share, and the view for a pipe."""

import os
import stat
import sys
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, TextIO

import click

from modelhook import (
    ApprovalRequired,
    Chunk,
    Citation,
    ServerToolCall,
    ServerToolResult,
    ToolCall,
    ToolResult,
)

from .text import as_json, escaped, note, stderr, without_controls

_ACTIVITY_WIDTH = 160


class View:
    """Writes the answer as plain text. With `held`, no text is known to be the answer until the end."""

    def __init__(self, out: TextIO, held: bool) -> None:
        self.out = out
        self.held = held
        self.altered = False
        """Whether control characters were spelt out."""
        self._exact = _is_file(out)
        self._carriage_return = ""
        self._line_open = False

    def wait(self) -> None:
        """The model is at work."""

    def write(self, text: str) -> None:
        text = self._carriage_return + text  # it is safe only if a newline follows
        self._carriage_return = "\r" if text.endswith("\r") else ""
        self._line_open = not text.endswith("\n")
        text = text.removesuffix("\r")
        shown = text if self._exact else without_controls(text)
        self.altered |= shown != text
        self.out.write(shown)
        self.out.flush()

    def settle(self) -> None:
        """Ends the text so far, so that something else can be printed."""
        if self._line_open:
            self.write("\n")

    def show(self, chunk: Chunk) -> None:
        part = chunk.part
        if chunk.text and not self.held:
            self.write(chunk.text)
        elif isinstance(part, ToolCall | ServerToolCall):
            self._activity(f"→ {part.name} {as_json(part.arguments)}", fg="cyan")
        elif isinstance(part, ToolResult | ServerToolResult):
            content = part.content if isinstance(part.content, str) else as_json(part.content)
            self._activity(f"← {content}", fg="red" if part.is_error else None, dim=True)
            self.wait()

    def _activity(self, text: str, **style: Any) -> None:
        if stderr().isatty():
            self.settle()
            note(text if len(text) <= _ACTIVITY_WIDTH else text[:_ACTIVITY_WIDTH] + "…", **style)


def _is_file(out: TextIO) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(out.fileno()).st_mode)
    return False


def note_sources(citations: Sequence[Citation]) -> None:
    sources = dict.fromkeys(
        " ".join(filter(None, [each.title, f"(page {each.page})" if each.page else "", each.url or each.id]))
        for each in citations
    )
    for number, source in enumerate(filter(None, sources), 1):
        note(f"[{number}] {source}", dim=True)


def approve(call: ToolCall, approved: Collection[str], view: View | None = None) -> bool:
    """Where nobody can be asked, the call stops, so that it can be resumed."""
    if call.name in approved:
        return True
    if view is not None and stderr().isatty():
        view.settle()
        with suppress(OSError), _keyboard() as keyboard:
            note(f"Approval needed for {call.name}:", fg="yellow", bold=True)
            click.echo(as_json(call.arguments, indent=2), file=stderr())
            click.echo(f"Run {escaped(call.name)}? [y/N] ", file=stderr(), nl=False)
            return keyboard.readline().strip().lower() in ("y", "yes")
    raise ApprovalRequired(f"The call to {call.name} needs approval.", calls=[call])


def _keyboard() -> AbstractContextManager[TextIO]:
    """Piped text is data, and never answers a question."""
    if sys.stdin.isatty():
        return nullcontext(sys.stdin)
    return open("CONIN$" if os.name == "nt" else "/dev/tty", encoding="utf-8", errors="replace")
