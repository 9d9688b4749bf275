"""Writes a batch's results as a table: the input's columns, and then the answers."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from modelhook import InputError, dump_json

from .._files import replacing
from .._terminal.text import as_json, note
from .results import ResultFile, holds_results
from .table import Row, Shown, Table, folded

NOT_WRITTEN = (".xlsm", ".md", ".html", ".htm", ".xml", ".yaml", ".yml", ".db", ".sqlite", ".sqlite3")
"""Names that promise a format, and so must not hold JSON Lines."""

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json")
_MOST_SHEET_ROWS = 1_048_575
_MOST_IN_A_CELL = 32_767
_LIKE_A_FORMULA = re.compile(r"(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?%?\Z)(?:\s*[-+=@＝＋－＠]|[\t\r])")


def results_path(output: Path) -> Path:
    """A table cannot be appended to, so its results are kept beside it."""
    if output.suffix.lower() not in _SUFFIXES:
        return output
    path = output.with_name(f"{output.name}.jsonl")
    if output.exists() and output.stat().st_size:
        if path.exists():
            if output.stat().st_mtime_ns > path.stat().st_mtime_ns:
                raise InputError(
                    f"{output} has changed since the batch wrote it. Move it away, and it is written again "
                    "with no row asked twice."
                )
        elif holds_results(output):  # JSON Lines were once written under any name
            output.rename(path)
        else:
            raise InputError(f"{output} is not the output of a batch. Name another file.")
    return path


def check_size(output: Path, rows: int) -> None:
    if output.suffix.lower() == ".xlsx" and rows > _MOST_SHEET_ROWS:
        raise InputError(f"A sheet holds {_MOST_SHEET_ROWS:,} rows, and there are {rows:,}. Write a .csv.")


def export(
    output: Path,
    table: Table,
    rows: Iterable[tuple[int, Row]],
    results: ResultFile,
    schema: dict[str, Any] | None,
) -> None:
    suffix = output.suffix.lower()
    with replacing(output, 0o666) as file:
        if suffix == ".json":
            _write_json(file, results)
        elif suffix == ".xlsx":
            _write_workbook(file, _cells(table, rows, results, schema), results.path)
        else:
            separator = "\t" if suffix == ".tsv" else ";" if table.separator == ";" else ","
            _write_csv(file, _cells(table, rows, results, schema), separator)
        file.flush()
        os.utime(results.path)  # so that a table that is newer has been edited


def _cells(
    table: Table, rows: Iterable[tuple[int, Row]], results: ResultFile, schema: dict[str, Any] | None
) -> Iterator[list[Any]]:
    fields = list((schema or {}).get("properties") or ())
    extras = ["media"] if results.has_media else []
    header = list(table.headings.values())
    for name in *(fields or ["answer"]), *extras, "error":
        while folded(name) in map(folded, header):
            name += " (new)"
        header.append(name)
    yield header
    for number, row in rows:
        line = results.get(number) or {"error": {"message": "Not asked yet."}}
        output = line.get("output")
        if fields:
            answers = [output.get(name) if isinstance(output, dict) else None for name in fields]
        else:
            answers = [line.get("text") if schema is None else output]
        media = ["\n".join(line.get("media", ()))] if extras else []
        problem = line["error"] and line["error"]["message"]
        if line.get("finish_reason") == "length":
            problem = "The answer was cut at the length limit."
        yield [*map(row.get, table.headings), *answers, *media, problem]


def _text(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else dump_json(value)
    return text.encode(errors="backslashreplace").decode()  # a lone surrogate fits no file


def _write_json(file: BinaryIO, results: ResultFile) -> None:
    file.write(b"[")
    for index, line in enumerate(results):
        line.pop("conversation", None)
        file.write((b",\n" if index else b"\n") + as_json(line).encode())
    file.write(b"\n]\n")


def _write_csv(file: BinaryIO, lines: Iterable[Sequence[Any]], separator: str) -> None:
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")  # Excel knows UTF-8 by its mark
    # Every cell is quoted, or a spreadsheet that parts cells at other marks could start a formula inside one.
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    for cells in lines:
        writer.writerow([f"'{each}" if _LIKE_A_FORMULA.match(each) else each for each in map(_text, cells)])
    text.detach()


def _write_workbook(file: BinaryIO, lines: Iterator[list[Any]], whole: Path) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    cut = 0
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        sheet, formats, header = book.add_worksheet(), {}, next(lines)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(header) - 1, 20)
        sheet.set_row(0, None, book.add_format({"bold": True}))
        for row, cells in enumerate(chain([header], lines)):
            for column, value in enumerate(cells):
                if isinstance(value, Shown):
                    if value.code not in formats:
                        formats[value.code] = book.add_format(
                            {"num_format": 14 if value.code == "mm-dd-yy" else value.code}
                        )
                    sheet.write(row, column, value.value, formats[value.code])
                elif isinstance(value, int | float) and abs(value) < 1e15:  # a sheet keeps 15 digits
                    sheet.write(row, column, value)
                elif text := _text(value):
                    if len(text) > _MOST_IN_A_CELL:
                        cut, text = cut + 1, text[: _MOST_IN_A_CELL - 6] + " [cut]"
                    sheet.write_string(row, column, text)
    if cut:
        note(f"Note: {cut:,} of the cells were cut to fit a sheet. They are whole in {whole}.", fg="yellow")
