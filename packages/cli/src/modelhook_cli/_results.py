"""The output file of a batch, which is also its record of what is done.

Lines are appended as rows finish. At the end, the file is put in order with one line a row.
"""

import json
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelhook._base.errors import InputError

from ._files import replace
from ._text import as_json

FORMAT = "modelhook.batch"
VERSION = 1

_LINE_START = f'{{"format": "{FORMAT}"'.encode()
_MISSING = -1
_MOST_ROWS = 50_000_000


class Results:
    """Keeps only the position of each row's newest line: 8 bytes a row."""

    def __init__(self, path: Path, job: dict[str, str]) -> None:
        self._path = path
        self._job = job
        self._offsets = array("q")
        self._tidy = True
        self._file = path.open("a+b")
        try:
            self._index()
        except BaseException:
            self._file.close()
            raise

    def refusal(self, why: str) -> InputError:
        return InputError(f"{self._path} {why}. Write to another file, or delete it to start again.")

    def _index(self) -> None:
        self._file.seek(0)
        offset = 0
        for number, text in enumerate(self._file, 1):
            whole = text.endswith(b"\n")
            try:
                if text.strip():
                    self._place(self._checked(json.loads(text)), offset)
                else:
                    self._tidy = False
            except (ValueError, LookupError, TypeError, RecursionError):
                if not whole and _LINE_START.startswith(text[: len(_LINE_START)].rstrip(b"\0")):
                    self._file.truncate(offset)  # the last run died while it wrote this line
                    return
                if offset:
                    raise InputError(f"Line {number} of {self._path} is damaged. Delete that line.") from None
                raise InputError(f"{self._path} is not the output of a batch. Name another file.") from None
            if not whole:
                self._file.write(b"\n")
                return
            offset += len(text)

    def _checked(self, line: dict[str, Any]) -> int:
        if line["format"] != FORMAT:
            raise ValueError
        if line["version"] != VERSION:
            raise InputError(f"{self._path} has format version {line['version']!r}. Upgrade modelhook.")
        row = line["row"]
        if type(row) is not int or not 0 < row <= _MOST_ROWS or "input" not in line:
            raise ValueError
        if line["error"] is None:  # a failure is no result, so the command that caused it may be corrected
            for name, value in self._job.items():
                if line["job"][name] != value:
                    other = f"the model {line['job'][name]}" if name == "model" else f"a different {name}"
                    raise self.refusal(f"holds results for {other}")
        return row

    def _place(self, row: int, offset: int) -> None:
        self._tidy = self._tidy and row > len(self._offsets)
        if row > len(self._offsets):
            self._offsets += array("q", [_MISSING]) * (row - len(self._offsets))
        self._offsets[row - 1] = offset

    def _read(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.readline()

    def get(self, row: int) -> dict[str, Any] | None:
        if row > len(self._offsets) or self._offsets[row - 1] == _MISSING:
            return None
        line: dict[str, Any] = json.loads(self._read(self._offsets[row - 1]))
        return line

    def end_at(self, rows: int) -> None:
        """Forgets the failures of rows that the input no longer has."""
        for row in range(rows + 1, len(self._offsets) + 1):
            if (line := self.get(row)) and line["error"] is None:
                raise self.refusal(f"holds a result for row {row}, which this input lacks")
            self._tidy = False
        del self._offsets[rows:]

    def add(self, row: int, fields: dict[str, Any]) -> None:
        line = {"format": FORMAT, "version": VERSION, "row": row, **fields, "job": self._job}
        offset = self._file.seek(0, 2)
        self._file.write(as_json(line).encode() + b"\n")
        self._file.flush()
        self._place(row, offset)

    def close(self) -> None:
        def lines() -> Iterator[bytes]:
            with self._file:  # Windows replaces no open file
                yield from (self._read(offset) for offset in self._offsets if offset != _MISSING)

        with self._file:
            if not self._tidy:
                replace(self._path, lines())
