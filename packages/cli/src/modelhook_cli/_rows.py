"""Reads the rows of a batch, from CSV as spreadsheets save it or from JSON Lines."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from modelhook._base.errors import ConfigError, InputError

Row = dict[str, Any]

MAX_LINE = 2**24
_LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"


def _folded(name: str) -> str:
    return " ".join(name.lower().split())


class Template:
    """Text with `{column}` in it, and `{{` and `}}` for braces. A name is a column's and nothing more."""

    _FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")

    def __init__(self, text: str) -> None:
        self.text = text
        self.columns = [_folded(name) for name in self._FIELD.findall(text) if name]
        if not self.columns:
            raise ConfigError("The template names no column, so every row would ask the same. Add {column}.")

    def fill(self, row: Row) -> str:
        def cell(field: re.Match[str]) -> str:
            if field[1] is None:
                return field[0][0]
            name = field[1]
            if name not in row:
                name = {_folded(key): key for key in row}[_folded(name)]
            value = "" if row[name] is None else row[name]
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

        return self._FIELD.sub(cell, self.text)


def read_rows(file: TextIO, name: str, columns: Sequence[str]) -> Iterator[Row]:
    """The rows that are not empty. Each has all of `columns`, in some letter case."""
    try:
        lines = _lines(file)
        top = list(islice(lines, _LINES_ABOVE_HEADER))
        if name.lower().endswith((".jsonl", ".ndjson")) or re.match(r'\s*\{\s*"', "".join(top)):
            yield from _json_rows(chain(top, lines), columns)
        else:
            yield from _csv_rows(top, lines, columns)
    except UnicodeError:
        raise InputError(
            f"{name} is not {file.encoding.upper().removesuffix('-SIG')} text. Save it as CSV UTF-8, or name "
            "its encoding, such as --encoding utf-16 or --encoding cp1252."
        ) from None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE:,} characters.")
        if "\0" in line:
            raise ValueError("it holds a NUL character. If it is UTF-16, pass --encoding utf-16-le.")
        yield line


def _lacking(columns: Sequence[str], present: Iterable[str]) -> str:
    found = [_folded(each) for each in present]
    missing = next(each for each in columns if each not in found)
    return (
        f"no column {missing[:80]!r} among {', '.join(found)[:200] or 'none'}. Name the columns to use with "
        "--template '... {column} ...', where a plain brace is written twice."
    )


def _json_rows(lines: Iterable[str], columns: Sequence[str]) -> Iterator[Row]:
    wanted = set(columns)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line, parse_constant=lambda _: None)  # NaN is how pandas spells an empty cell
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too large or too deeply nested")
            raise ValueError(f"line {number} is not JSON: {reason}. Write one object a line.") from None
        if not isinstance(row, dict):
            raise ValueError(f'line {number} is not a JSON object such as {{"prompt": "..."}}.')
        if not wanted.issubset(map(_folded, row)):
            raise ValueError(f"line {number} has {_lacking(columns, row)}")
        yield row


def _find_header(top: Sequence[str], columns: Sequence[str]) -> tuple[int, str]:
    """The first line that names every column, and its separator. Titles and `sep=;` come before it."""

    def fit(cells: list[str]) -> int:
        return len(set(columns).intersection(map(_folded, cells)))

    lines: list[tuple[int, str, list[str]]] = []
    for index in range(len(top)):
        readings = {}
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                readings[separator] = next(
                    csv.reader(top[index:], delimiter=separator, skipinitialspace=True)
                )
        best = max(readings, key=lambda each: (fit(readings[each]), len(readings[each])), default="")
        if named := [cell for cell in readings.get(best, ()) if cell.strip()]:
            lines.append((index, best if len(readings[best]) > 1 else _NO_SEPARATOR, named))
    if not lines:
        raise ValueError("the file is empty. It needs a header and rows.")
    if len(lines) > 1 and len(lines[0][2]) == 1 < len(lines[1][2]) and fit(lines[1][2]):
        del lines[0]  # a title, which may well be the name of a column
    index, separator, named = max(lines, key=lambda line: fit(line[2]))
    for above, _, names in lines:  # a title is narrower than its table, so this one is a row under a header
        if (
            above < index
            and len(names) >= len(named) > 1
            and all(line.strip(f"{separator} \r\n") for line in top[above:index])
        ):
            index, named = above, names
    if fit(named) < len(set(columns)):
        raise ValueError(f"the header has {_lacking(columns, named)}")
    return index, separator


def _csv_rows(top: list[str], rest: Iterable[str], columns: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE)
    above, separator = _find_header(top, columns)
    spaced = f"{separator} " in top[above]
    reader = csv.reader(chain(top[above:], rest), delimiter=separator, skipinitialspace=spaced, strict=True)
    line = above + 1
    try:
        written = next(reader)
        header = [_folded(cell) for cell in written]
        while not header[-1]:
            header.pop()
        names = [name or f"column {number}" for number, name in enumerate(header, 1)]
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {max(names, key=names.count)!r}. Rename one.")
        line = above + reader.line_num + 1
        for cells in reader:
            if any(map(str.strip, cells[len(names) :])):
                raise ValueError(
                    f"line {line} has more cells than the header. Put double quotes round a cell that "
                    f"holds {separator!r}."
                )
            header_again = len(header) > 1 and cells == written
            if any(map(str.strip, cells)) and not header_again and cells != ["```"]:  # a pasted code block
                yield dict(zip(names, chain(cells, [""] * len(names)), strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"the cell at line {line} is longer than the limit of {MAX_LINE:,} characters."
            if "limit" in str(error)
            else f'line {line} has a stray ". A cell that starts with one must end with one, and a " inside '
            "it is written twice."
        ) from None
