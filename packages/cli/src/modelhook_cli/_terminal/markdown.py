"""Streams Markdown to a terminal.

Each line is printed once, when it is complete, and only the line in progress is drawn again. So the work is
linear, and a reply taller than the screen scrolls like any other output.
"""

import re
import threading
from functools import cache
from typing import TextIO

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.segment import Segment
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from .text import escaped
from .views import View

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([^`\s]*)[^`]*")
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_LEAD = re.compile(r"( *)(?:([-*+]) +|(\d{1,9}[.)] +)|(>) ?)?")
_DELIMITER_ROW = re.compile(r"[\s|:]*-[\s|:-]*")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_LONGEST_STYLED_LINE = 5000  # parsers and lexers are not linear on every input
_MOST_TABLE_ROWS = 200
_FRAME_SECONDS = 0.06
_PLAIN_MARKS = re.compile(r"_+|(?<=[A-Za-z0-9)\]])\*+(?=[A-Za-z0-9(])|(?<=[/\\])\*+|(?<!\S)\*(?=\.\w)")
_CELL = re.compile(r"((?:`[^`]*`|\\\||[^|])*)\|")


def _not_emphasis(state: StateInline, silent: bool) -> bool:
    """Markdown would show 2*3*4 as 234, and __init__.py as init.py."""
    if found := _PLAIN_MARKS.match(state.src, state.pos, state.posMax):
        if not silent:
            state.pending += found[0]
        state.pos = found.end()
    return bool(found)


# HTML, images and backslashes stay as they were written, since a terminal could only leave them out.
_inline_parser = MarkdownIt("zero").enable(["backticks", "emphasis", "link", "strikethrough"])
_inline_parser.inline.ruler.before("emphasis", "not_emphasis", _not_emphasis)


class MarkdownView(View):
    def __init__(self, out: TextIO) -> None:
        super().__init__(out, held=False)
        self._console = Console(file=out, markup=False, emoji=False, highlight=False)
        self._live = Live(
            self,
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._spinner = Spinner("dots", style="dim")
        self._drawing = threading.Lock()
        self._stopped = threading.Event()
        self._pieces: list[str] = []
        self._tail = ""
        self._table: list[str] = []
        self._fence = self._language = ""

    def wait(self) -> None:
        if not self._live.is_started:
            self._live.start()
            self._stopped = threading.Event()
            threading.Thread(target=self._animate, args=(self._stopped,), daemon=True).start()

    def write(self, text: str) -> None:
        self.wait()
        *ends, rest = text.split("\n")
        with self._drawing:
            for end in ends:
                self._end_line(end)
            if rest:
                self._pieces.append(rest)
                self._tail = (self._tail + rest)[-_LONGEST_STYLED_LINE:]

    def settle(self) -> None:
        self._stopped.set()
        with self._drawing:
            try:
                if self._pieces:
                    self._end_line("")
                self._end_table()
                self._fence = ""
            finally:
                self._live.stop()

    def _animate(self, stopped: threading.Event) -> None:
        while not stopped.wait(_FRAME_SECONDS):
            with self._drawing:
                self._live.refresh()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """The part that is not final: the last rows of the line in progress, or else a spinner."""
        if not self._tail:
            yield self._spinner
            return
        tail = escaped(self._tail.removesuffix("\r"))
        shown = Text(tail) if self._fence else _prose(tail)
        for row in console.render_lines(shown, options, pad=False)[-max(console.height - 2, 1) :]:
            yield from row
            yield Segment.line()

    def _end_line(self, end: str) -> None:
        line = escaped("".join([*self._pieces, end]).removesuffix("\r"))
        self._pieces, self._tail = [], ""
        styled = len(line) <= _LONGEST_STYLED_LINE
        if styled and not self._fence and line.lstrip().startswith("|"):
            self._table.append(line)
            if len(self._table) >= _MOST_TABLE_ROWS:
                self._end_table()
            return
        self._end_table()
        fence = _FENCE.fullmatch(line) if styled else None
        if fence and not self._fence:
            self._fence, self._language = fence[1], fence[2]
            self._console.print(line, style="dim")
        elif fence and fence[1].startswith(self._fence) and not fence[2]:
            self._fence = ""
            self._console.print(line, style="dim")
        elif not styled:
            self._console.print(line, soft_wrap=True)
        elif self._fence:
            code = _highlighter(self._language).highlight(line)
            code.remove_suffix("\n")
            self._console.print(code, soft_wrap=True)  # unwrapped, so that it can be copied
        elif _RULE.fullmatch(line):
            self._console.rule(style="dim")
        else:
            self._console.print(_prose(line))

    def _end_table(self) -> None:
        lines, self._table = self._table, []
        rows = [_CELL.findall(line.strip()[1:].removesuffix("|") + "|") for line in lines]
        columns = max(map(len, rows), default=0)
        if len(lines) < 2 or not _DELIMITER_ROW.fullmatch(lines[1]) or columns * 6 > self._console.width:
            for line in lines:
                self._console.print(_inline(line))
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for name in rows[0] + [""] * (columns - len(rows[0])):
            table.add_column(_inline(name.strip()), overflow="fold")
        for row in rows[2:]:
            table.add_row(*(_inline(cell.strip().replace("\\|", "|")) for cell in row))
        self._console.print(table)


@cache
def _highlighter(language: str) -> Syntax:
    lexer = Syntax("", language or "text").lexer or "text"
    return Syntax("", lexer, theme="ansi_dark", word_wrap=True)


def _prose(line: str) -> Text:
    if heading := _HEADING.fullmatch(line):
        return Text.assemble(_inline(heading[2]), style="bold underline" if heading[1] == "#" else "bold")
    lead = _LEAD.match(line)
    assert lead is not None
    indent, bullet, number, quote = lead.groups()
    mark = "• " if bullet else "▌ " if quote else number or ""
    return Text.assemble(indent, (mark, "cyan"), _inline(line[lead.end() :]))


def _inline(source: str) -> Text:
    text = Text()
    styles: list[str] = []
    address = ""
    for token in _inline_parser.parseInline(source)[0].children or ():
        if token.nesting > 0:
            styles.append(_STYLES[token.type.removesuffix("_open")])
            address = str(token.attrs.get("href", address))
        elif token.nesting < 0:
            styles.pop()
            if token.type == "link_close":  # where a link leads is never hidden
                text.append(f" ({escaped(address)})", "dim")
        else:
            text.append(token.content, " ".join([*styles, "cyan"] if token.type == "code_inline" else styles))
    return text
