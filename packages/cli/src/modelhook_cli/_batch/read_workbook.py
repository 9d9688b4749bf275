"""Rows from an Excel workbook, as its sheet shows them."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, timedelta
from itertools import chain, islice
from typing import Any, BinaryIO
from xml.etree.ElementTree import iterparse

import openpyxl  # type: ignore[import-untyped]
from openpyxl.utils import get_column_letter, range_boundaries  # type: ignore[import-untyped]
from openpyxl.utils.datetime import CALENDAR_MAC_1904  # type: ignore[import-untyped]
from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]
from xlfmt import format_value  # type: ignore[import-untyped]

from .._files import size_limit
from .table import LINES_ABOVE_HEADER, Line, Row, Shown, Table, folded

# A sheet shows these in the order of its reader's country, which the file does not hold.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_UNSAVED = "a formula with no saved value. Open the file in a spreadsheet program and save it."


class _Layout:
    """A sheet's merged cells and unsaved formulas, which openpyxl leaves out when it reads row by row."""

    def __init__(self, sheet: Any) -> None:
        self.merged: dict[int, dict[int, int]] = {}
        """By its first row and its column from 0, the last row of each merged cell."""
        self.unsaved: dict[int, int] = {}
        """By column from 0, the last row that has a formula with no value."""
        with sheet._get_source() as source:
            for _, element in iterparse(source):
                space, _, tag = element.tag.rpartition("}")
                if tag == "mergeCell":
                    left, top, _, bottom = range_boundaries(element.get("ref"))
                    self.merged.setdefault(top, {})[left - 1] = bottom
                elif tag == "c" and element.get("r") and element.find(f"{space}}}f") is not None:
                    value = element.findtext(f"{space}}}v")
                    if value is None or (not value and element.get("t") != "str"):  # "" is a value
                        column, row, *_ = range_boundaries(element.get("r"))
                        self.unsaved[column - 1] = row
                elif tag == "row":
                    element.clear()


def workbook_rows(file: BinaryIO, sheet: str | None, table: Table) -> Iterator[Row]:
    try:
        yield from _rows(file, sheet, table)
    except (zipfile.BadZipFile, LookupError, SyntaxError, TypeError, OSError) as error:
        raise ValueError(
            f"it is not a workbook that can be read ({error}). Save it as .xlsx or CSV."
        ) from None


def _rows(file: BinaryIO, wanted: str | None, table: Table) -> Iterator[Row]:
    limit = size_limit(1024**3)
    with zipfile.ZipFile(file) as parts:  # only a sheet is read piece by piece
        if (
            sum(
                each.file_size
                for each in parts.infolist()
                if each.filename.endswith(".xml") and "/worksheets/" not in each.filename
            )
            > limit
        ):
            raise ValueError(f"unpacked, its text is over the limit of {limit:,} bytes. Save it as CSV.")
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions that it leaves out
    with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
        failures: list[ValueError] = []
        sheets = _sheets(book, wanted)
        for sheet in sheets:
            sheet.reset_dimensions()  # some writers state too few rows
            lines = (
                [_shown(cell, book.epoch == CALENDAR_MAC_1904) for cell in row] for row in sheet.iter_rows()
            )
            top = list(islice(lines, LINES_ABOVE_HEADER))
            named = ([cell for cell in cells if cell.strip()] for cells in top)
            try:
                above = table.find_header([Line(place, cells) for place, cells in enumerate(named) if cells])
                break
            except ValueError as error:
                failures.append(error)
                lines.close()
        else:
            raise failures[0]
        if len(sheets) > 1:
            title = sheet.title.replace("{", "{{").replace("}", "}}")
            table.doubt(f"Only the sheet {title} was read. --sheet names another.", 0)
        table.name_columns(top[above])
        layout = _Layout(sheet)
        _check_formulas(layout, table, above + 1)
        for number, cells in _filled(enumerate(chain(top[above + 1 :], lines), above + 2), layout):
            while any(map(str.strip, cells[len(table.headings) :])):  # a remark beside the table
                table.headings[f"(column {len(table.headings) + 1})"] = ""
            if row := table.row(cells, number):
                yield row


def _check_formulas(layout: _Layout, table: Table, header: int) -> None:
    names = dict(enumerate(map(folded, table.headings)))
    for column, row in layout.unsaved.items():
        letter = get_column_letter(column + 1)
        if row > header and names.get(column) in (*table.used, *table.optional):
            raise ValueError(f"cell {letter}{row} is {_UNSAVED}")
        table.doubt(f"Column {letter} has {_UNSAVED}", 0)


def _filled(lines: Iterator[tuple[int, list[str]]], layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """A merged cell stands in each row that it spans. A line that has nothing else is no row of its own."""
    spans: dict[int, tuple[int, str]] = {}
    for number, cells in lines:
        spans = {column: span for column, span in spans.items() if span[0] >= number}
        if any(cell.strip() for column, cell in enumerate(cells) if column not in spans):
            for column, (_, value) in spans.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = value
            yield number, cells
        for column, last in layout.merged.get(number, {}).items():
            spans[column] = last, cells[column] if column < len(cells) else ""


def _sheets(book: Any, wanted: str | None) -> list[Any]:
    visible = [each for each in book.worksheets if each.sheet_state == "visible"]
    if wanted is None:
        return visible
    if named := [each for each in book.worksheets if each.title.casefold() == wanted.casefold()]:
        return named
    raise ValueError(f"it has no sheet {wanted!r}, only {', '.join(each.title for each in visible)}.")


def _shown(cell: Any, from_1904: bool) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return str(unescape(value or ""))
    code = cell.number_format
    if code in ("General", "@") and type(value) in (int, float):
        text = str(value) if type(value) is int else f"{value:.15g}"  # every digit that a sheet keeps
    elif code == "General" and isinstance(value, date | datetime):
        text = value.isoformat()
    else:
        plain = value / timedelta(days=1) if isinstance(value, timedelta) else value
        try:
            text = str(format_value(plain, _LOCAL_DATES.get(code, code), from_1904)).strip()
        except ArithmeticError:  # too large for its format, where a sheet shows ####
            text = str(plain)
    shown = Shown(text)
    shown.value, shown.code = value, code
    return shown
