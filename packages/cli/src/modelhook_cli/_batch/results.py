"""The output file of a batch, which is also its record of what is done.

Lines are appended as rows finish, and as they take a step with a tool.
At the end, the file is put in order with one line a row.
"""

import json
import threading
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelhook import InputError, parse_json

from .._files import replace
from .._terminal.text import as_json

FORMAT = "modelhook.batch"
VERSION = 1

_LINE_START = f'{{"format": "{FORMAT}"'.encode()
_MISSING = -1
_MOST_ROWS = 50_000_000


def holds_results(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LINE_START)) == _LINE_START


def is_begun(line: dict[str, Any]) -> bool:
    """Whether the row is done, or has started a tool. Otherwise nothing is lost by asking it afresh."""
    return line["error"] is None or any(each["started"] for each in line.get("tool_calls", ()))


def hides_its_calls(line: dict[str, Any]) -> bool:
    """Whether the row failed after a model's turn under the first release, which kept no calls, nor cost."""
    return bool(line["error"] and line.get("usage") and "cost" not in line)


class ResultFile:
    """Keeps only the position of each row's newest line: 8 bytes a row."""

    def __init__(self, path: Path, job: dict[str, str]) -> None:
        self.path = path
        self._job = job
        self._offsets = array("q")
        self._tidy = True
        self.has_media = False
        self._writing = threading.Lock()
        self._unwanted = not path.exists()  # until the input has been checked
        self._file = path.open("a+b")
        self._end = path.open("ab", buffering=0)  # a buffer would keep what a full disk refused
        try:
            self._index()
            self._file.flush()
        except BaseException:
            self._end.close()
            self._file.close()
            raise

    def refusal(self, why: str) -> InputError:
        return InputError(f"{self.path} {why}. Write to another file, or delete it to start again.")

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
                    raise InputError(f"Line {number} of {self.path} is damaged. Delete that line.") from None
                raise InputError(f"{self.path} is not the output of a batch. Name another file.") from None
            if not whole:
                self._file.write(b"\n")
                return
            offset += len(text)

    def _checked(self, line: dict[str, Any]) -> int:
        if line["format"] != FORMAT:
            raise ValueError
        if line["version"] != VERSION:
            raise InputError(f"{self.path} has format version {line['version']!r}. Upgrade modelhook.")
        row = line["row"]
        if type(row) is not int or not 0 < row <= _MOST_ROWS or "input" not in line:
            raise ValueError
        if line["error"] is None:  # a failure is no result, so the command that caused it may be corrected
            for name, value in self._job.items():
                if line["job"][name] != value:
                    what = "prompt or shared attachment" if name == "prompt" else name
                    other = f"the model {line['job'][name]}" if name == "model" else f"a different {what}"
                    raise self.refusal(f"holds results for {other}")
        self.has_media |= bool(line.get("media"))
        return row

    def _place(self, row: int, offset: int) -> None:
        self._tidy = self._tidy and row > len(self._offsets)
        if row > len(self._offsets):
            self._offsets += array("q", [_MISSING]) * (row - len(self._offsets))
        self._offsets[row - 1] = offset

    def _read(self, offset: int) -> bytes:
        with self._writing:
            self._file.seek(offset)
            return self._file.readline()

    def get(self, row: int) -> dict[str, Any] | None:
        if row > len(self._offsets) or self._offsets[row - 1] == _MISSING:
            return None
        text = self._read(self._offsets[row - 1])
        try:
            line: dict[str, Any] = parse_json(text)
        except ValueError:  # it takes no lone surrogate, as in a file's name
            line = json.loads(text)
        return line

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return filter(None, map(self.get, range(1, len(self._offsets) + 1)))

    def earlier(self, row: int, given: dict[str, Any]) -> dict[str, Any] | None:
        """The row's line, unless it failed for another input or prompt."""
        line = self.get(row)
        if line is None or (line["input"] == given and line["job"]["prompt"] == self._job["prompt"]):
            return line
        if not is_begun(line):
            return None
        what = "prompt" if line["input"] == given else "input"
        held = "tool runs" if line["error"] else "result"
        raise self.refusal(f"holds the {held} of a different {what} for row {row}")

    def end_at(self, rows: int) -> None:
        """Forgets the failures of rows that the input no longer has."""
        for row in range(rows + 1, len(self._offsets) + 1):
            if (line := self.get(row)) and is_begun(line):
                raise self.refusal(f"holds a result for row {row}, which this input lacks")
            self._tidy = False
        del self._offsets[rows:]
        self._unwanted = False

    def forget(self, row: int) -> None:
        if row <= len(self._offsets):
            self._place(row, _MISSING)

    def add(self, row: int, fields: dict[str, Any]) -> None:
        line = {"format": FORMAT, "version": VERSION, "row": row, **fields, "job": self._job}
        text = as_json(line).encode() + b"\n"
        with self._writing:
            offset = self._end.seek(0, 2)
            try:
                while text:
                    text = text[self._end.write(text) :]
            except BaseException:
                self._end.truncate(offset)
                raise
            self._place(row, offset)
        self.has_media |= bool(fields.get("media"))

    def close(self) -> None:
        def lines() -> Iterator[bytes]:
            with self._file:  # Windows replaces no open file
                yield from (self._read(offset) for offset in self._offsets if offset != _MISSING)

        self._end.close()
        with self._file:
            if self._unwanted:
                self._file.close()
                self.path.unlink()
            elif not self._tidy:
                replace(self.path, lines())
