"""The rows of a batch's input, whatever its kind."""

import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from modelhook import ConfigError, InputError

from .read_text import text_rows
from .results import ResultFile, is_begun
from .table import Row, Table, lacking

FILE = "file"

_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".pdf", ".docx", ".gz", ".zip")
_LEFT_BY_PROGRAMS = ("thumbs.db", "desktop.ini")


def refuse_other_formats(name: str, more: tuple[str, ...] = ()) -> None:
    if name.lower().endswith(_OTHER_FORMATS + more):
        raise InputError(
            f"{name}: a batch reads and writes .xlsx, .csv, .tsv, .json and .jsonl. Use one of those."
        )


def read_rows(source: str, table: Table, encoding: str, sheet: str | None) -> Iterator[Row]:
    """The rows that are not empty. Each has the columns in `table.used`, in some letter case."""
    refuse_other_formats(source)
    try:
        "".encode(encoding)
    except LookupError:
        raise ConfigError(f"{encoding!r} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
    try:
        with open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as file:
            if file.peek(4).startswith(b"\xd0\xcf\x11\xe0"):
                raise ValueError("it is an old workbook, or has a password. Save it as a plain .xlsx or CSV.")
            if file.peek(4).startswith(b"PK\x03\x04"):
                from .read_workbook import workbook_rows

                if not file.seekable():
                    raise ValueError("a workbook cannot come through a pipe. Name its file.")
                yield from workbook_rows(file, sheet, table)
            elif sheet is not None:
                raise ValueError("it is not a workbook, so it has no sheets. Leave out --sheet.")
            else:
                with io.TextIOWrapper(file, encoding) as text:
                    yield from text_rows(text, source, table)
    except UnicodeError:
        raise InputError(
            f"{source} is not {encoding.upper().removesuffix('-SIG')} text. Save it as CSV UTF-8, or name "
            "its encoding, such as --encoding utf-16 or --encoding cp1252."
        ) from None
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def folder_rows(folder: str, table: Table, results: ResultFile) -> Iterator[Row | None]:
    """A row for each file at any depth. A file keeps its row number, and None stands for a free one."""
    if set(table.used) - {FILE}:
        raise InputError(f"{folder}: a folder has {lacking(table.used, [FILE])}")
    if results.path.is_relative_to(Path(folder).resolve()):
        raise InputError(f"The output is inside {folder}, so it would become an input. Put it elsewhere.")
    table.headings[FILE] = FILE
    left = dict.fromkeys(_files(Path(folder)))
    if not left:
        raise InputError(f"There is no file in {folder}.")
    placed: dict[int, str] = {}
    for line in results:
        if not isinstance(name := line["input"].get(FILE), str):
            raise results.refusal("holds results for another input")
        if name in left or is_begun(line):  # an answer outlasts its file
            placed[line["row"]] = name
    for name in placed.values():
        left.pop(name, None)
    new, number = list(reversed(left)), 0
    while new or placed:
        if (number := number + 1) in placed:
            yield {FILE: placed.pop(number)}
        else:
            yield {FILE: new.pop()} if new else None


def _files(folder: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for name in sorted(names):
            hidden = name.startswith((".", "~$")) or name.lower() in _LEFT_BY_PROGRAMS
            if not hidden and (path := Path(parent, name)).is_file():
                yield path.relative_to(folder).as_posix()
