"""What CSV files and workbooks share: titles, a header, and rows under it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any, NamedTuple

Row = dict[str, Any]

LINES_ABOVE_HEADER = 50


def _key(name: str) -> str:
    return " ".join(name.lower().split())


def folded(name: str) -> str:
    """A column's name, however its letters were typed."""
    return unicodedata.normalize("NFC", _key(name))


def lacking(columns: Iterable[str], present: Iterable[str]) -> str:
    found = [folded(each) for each in present]
    missing = next(each for each in columns if each not in found)
    return (
        f"no column {missing[:80]!r} among {', '.join(found)[:200] or 'none'}. Name the columns to use with "
        "--template '... {column} ...', where a plain brace is written twice."
    )


class Shown(str):
    """A number or date as its sheet shows it. A workbook that is written gets back the value and format."""

    value: Any
    code: str

    def unformatted(self) -> str:
        """A number without its separators or, if it has a sign such as % or $, the value behind it."""
        if type(self.value) not in (int, float):
            return self
        digits = self.replace(",", "")
        return digits if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", digits) else f"{self.value:.15g}"


class Line(NamedTuple):
    """One of the first lines that is not empty."""

    place: int
    named: list[str]
    """Its cells that are not empty."""


@dataclass
class Table:
    """What a reader learns of its file, beside the rows."""

    used: Sequence[str]
    """The columns that each row must have."""
    optional: Sequence[str] = ()
    """The columns that a prompt takes if they are there."""
    headings: dict[str, str] = field(default_factory=dict)
    """Each column as it was written, by its key in the rows."""
    separator: str = ","
    doubts: dict[str, list[Any]] = field(default_factory=dict)
    """For each way in which a line was not simply a row: the first such line, and how many there were."""

    def doubt(self, what: str, line: int) -> None:
        self.doubts.setdefault(what, [line, 0])[1] += 1

    def notes(self) -> list[str]:
        return [
            what.format(line) + (f" The same goes for {count - 1:,} more." if count > 1 else "")
            for what, (line, count) in self.doubts.items()
        ]

    def fit(self, cells: Iterable[str]) -> int:
        return len(set(self.used).intersection(map(folded, cells)))

    def find_header(self, lines: Sequence[Line]) -> int:
        """The place of the first line that names every column. Titles come before it."""
        if not lines:
            raise ValueError("the file is empty. It needs a header and rows.")
        titled = (
            len(lines) > 1 and len(lines[0].named) == 1 < len(lines[1].named) and self.fit(lines[1].named)
        )
        candidates = lines[1:] if titled else lines  # a title may well be the name of a column
        header = max(candidates, key=lambda line: self.fit(line.named))
        for above in candidates:  # a title is narrower than its table, so this one is a row under a header
            between = sum(above.place <= each.place < header.place for each in lines)
            if 0 < between == header.place - above.place and len(above.named) >= len(header.named) > 1:
                header = above
        if self.fit(header.named) < len(set(self.used)):
            raise ValueError(
                f"the header has {lacking(self.used, header.named)} If the file has no header, add a first "
                "line that names its columns."
            )
        for above in lines:
            if above.place < header.place and not above.named[0].startswith(("sep=", "```")):
                self.doubt("Line {} came above the header, and was skipped as a title.", above.place + 1)
        return header.place

    def name_columns(self, written: Sequence[str]) -> None:
        while not written[-1].strip():
            written = written[:-1]
        names = [_key(cell) or f"column {number}" for number, cell in enumerate(written, 1)]
        for number, (name, heading) in enumerate(zip(names, written, strict=True), 1):
            if name in self.headings and folded(name) in self.used:
                raise ValueError(f"two columns are named {name!r}. Rename one.")
            while name in self.headings:
                name = f"{name} (column {number})"
            self.headings[name] = heading

    def row(self, cells: Sequence[str], line: int) -> Row | None:
        """None for a line that is no row."""
        if not any(map(str.strip, cells)):
            return None
        if len(self.headings) > 1 and all(map(str.__eq__, chain(cells, repeat("")), self.headings.values())):
            self.doubt("Line {} repeated the header, and was skipped.", line)
            return None
        return dict(zip(self.headings, chain(cells, repeat("")), strict=False))
