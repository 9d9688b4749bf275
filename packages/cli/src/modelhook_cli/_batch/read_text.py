"""Rows from CSV as spreadsheets save it, from JSON Lines and from a JSON array."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from modelhook import parse_json

from .._files import size_limit
from .table import LINES_ABOVE_HEADER, Line, Row, Table, folded, lacking

MAX_LINE = 2**24
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_PEEK = 4096
_REQUOTE = 'If they are rows of their own, write each such cell in quotes, with its own " twice.'
_JOINED = 'Line {} opened a " that a later line closed, so those lines made one row. ' + _REQUOTE


def text_rows(file: TextIO, name: str, table: Table) -> Iterator[Row]:
    start = ""
    while not start.strip() and len(start) < _PEEK and (more := file.readline(_PEEK)):
        start += more
    if re.match(r"\s*\[\s*([{\]\[\"\d]|$)", start) and not re.match(r"\s*\[[^\]{]+\][^\]]*[,;\t|]", start):
        return _array_rows(start, file, table)
    lines = _lines(start, file)
    top = list(islice(lines, LINES_ABOVE_HEADER))
    if not start and name.lower().endswith(".json"):  # JSON Lines may have no lines, but this was cut short
        raise ValueError("the file is empty.")
    if name.lower().endswith((".jsonl", ".ndjson", ".json")) or re.match(r'\s*\{\s*"', "".join(top)):
        return _json_lines(chain(top, lines), table)
    return _csv_rows(top, lines, table)


def _lines(start: str, file: TextIO) -> Iterator[str]:
    *whole, rest = start.split("\n")
    first = [f"{each}\n" for each in whole] + ([rest + file.readline(MAX_LINE + 1)] if rest else [])
    for line in chain(first, iter(lambda: file.readline(MAX_LINE + 1), "")):
        if len(line) > MAX_LINE:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE:,} characters.")
        if "\0" in line:
            raise ValueError("it holds a NUL character. If it is UTF-16, pass --encoding utf-16-le.")
        yield line


def _parsed(text: str) -> Any:
    # NaN is how pandas spells an empty cell. A fraction keeps every digit.
    return json.loads(
        text, parse_constant=lambda word: None if word == "NaN" else word, parse_float=parse_json
    )


def _json_row(row: Any, where: str, table: Table) -> Row:
    if not isinstance(row, dict):
        raise ValueError(f'{where} is not a JSON object such as {{"prompt": "..."}}.')
    if not set(table.used).issubset(map(folded, row)):
        raise ValueError(f"{where} has {lacking(table.used, row)}")
    table.headings.update(zip(row, row, strict=True))
    return row


def _json_lines(lines: Iterable[str], table: Table) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = _parsed(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too large or too deeply nested")
            raise ValueError(
                f"line {number} is not JSON: {reason}. Write one object a line, or one array of objects."
            ) from None
        yield _json_row(row, f"line {number}", table)


def _array_rows(start: str, file: TextIO, table: Table) -> Iterator[Row]:
    limit = size_limit(256 * 1024**2, copies=40)  # small objects take far more room than their text
    if len(text := start + file.read(limit)) > limit:
        raise ValueError(f"a JSON array may have {limit:,} characters. For more, write one object a line.")
    try:
        items = _parsed(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not a valid JSON array: {error}.") from None
    for number, item in enumerate(items, 1):
        yield _json_row(item, f"item {number}", table)


def _find_header(top: Sequence[str], table: Table) -> tuple[int, str]:
    """The header's place and its separator."""
    lines: list[Line] = []
    separators: dict[int, str] = {}
    for place in range(len(top)):
        readings = {}
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                readings[separator] = next(
                    csv.reader(top[place:], delimiter=separator, skipinitialspace=True)
                )
        best = max(readings, key=lambda each: (table.fit(readings[each]), len(readings[each])), default="")
        if named := [cell for cell in readings.get(best, ()) if cell.strip()]:
            lines.append(Line(place, named))
            separators[place] = best if len(readings[best]) > 1 else _NO_SEPARATOR
    if len(lines) > 1 and _heads_one_column(lines[0], lines[1], top, separators, table):
        return lines[0].place, _NO_SEPARATOR
    place = table.find_header(lines)
    return place, separators[place]


def _heads_one_column(
    first: Line, second: Line, top: Sequence[str], separators: dict[int, str], table: Table
) -> bool:
    """A column's name alone on a line is the header of one column, or else the title of a table."""
    if separators[first.place] != _NO_SEPARATOR or not table.fit(first.named) == len(set(table.used)) > 0:
        return False
    if len(second.named) == 1 or not table.fit(second.named):
        return True
    apart, prose = second.place > first.place + 1, f"{separators[second.place]} " in top[second.place]
    if apart == prose:
        raise ValueError(
            f"either line {first.place + 1} or line {second.place + 1} is the header. Delete the first if "
            "it is a title, or put double quotes round the second if it is a row."
        )
    return prose


def _csv_rows(top: list[str], rest: Iterable[str], table: Table) -> Iterator[Row]:
    def remembered() -> Iterator[str]:
        for text in chain(top[above:], rest):
            taken.append(text)
            yield text

    csv.field_size_limit(MAX_LINE)
    above, separator = _find_header(top, table)
    table.separator = "," if separator == _NO_SEPARATOR else separator
    fenced = any(text.startswith("```") for text in top[:above])  # a pasted code block
    taken: list[str] = []
    spaced = f"{separator} " in top[above]
    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=spaced, strict=True)
    line, bare = above + 1, 0
    try:
        table.name_columns(next(reader))
        width = len(table.headings)
        line += len(taken)
        taken.clear()
        for cells in reader:
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"line {line} has more cells than the header. Put double quotes round a cell that "
                    f"holds {separator!r}."
                )
            if len(taken) > 1 and min(taken[0].count(separator), taken[-1].count(separator)) >= width - 1:
                table.doubt(_JOINED, line)
            # A spreadsheet quotes each cell that holds a ", so a file with a bare one was typed by hand.
            if not bare and any(
                '"' in cell and cell.replace('"', '""') not in "".join(taken) for cell in cells
            ):
                bare = line
            if bare and _JOINED in table.doubts:
                raise ValueError(
                    f'line {table.doubts[_JOINED][0]} opens a " that a later line closes, but line {bare} '
                    f'has a " as plain text, so those lines may be one cell or several. {_REQUOTE} If they '
                    f"are one cell, write the cell in line {bare} in that way."
                )
            if not (fenced and cells == ["```"]) and (row := table.row(cells, line)):
                yield row
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise ValueError(
            f"the cell at line {line} is longer than the limit of {MAX_LINE:,} characters."
            if "limit" in str(error)
            else f'line {line} has a stray ". A cell that starts with one must end with one, and a " inside '
            "it is written twice."
        ) from None
