"""Parses the JSON texts of one reply, within a limit on the memory that they take."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any, NoReturn

from pydantic_core import from_json

from .._base.errors import IncompleteReplyError, MalformedReplyError
from .._base.exact_json import may_round, parse_json

MAX_PARSED_BYTES = 512 * 1024**2
HARMLESS_BYTES = 1024**2  # no JSON of this size takes much memory
_BYTES_AFTER = {b"{": 200, b"[": 100, b",": 50, b":": 50}  # about what Python spends on what follows a mark
_BYTES_FOR_DIGITS = 400  # of a number that keeps them


class Parser:
    def __init__(self, origin: str, *, exact: bool) -> None:
        self._origin = origin
        self._exact = exact
        self._spent = 0

    def quickest_for(self, texts: list[bytes]) -> Callable[[bytes], Any]:
        return parse_json if self._exact and may_round(b",".join(texts)) else from_json

    def carefully(self, text: bytes, *, last: bool = False) -> Any:
        """Counts the cost first, and explains a failure."""
        if len(text) > HARMLESS_BYTES or not last:
            self._count(text)
        try:
            return (parse_json if self._exact else from_json)(text.removeprefix(BOM_UTF8))
        except ValueError as error:
            problem = str(error)
        if text.lstrip().startswith(b"<"):
            raise MalformedReplyError(
                f"{self._origin} sent HTML, not JSON. Check the base URL and any proxy."
            )
        if "recursion limit" in problem:
            self._refuse("is nested more than 200 levels deep")
        if last and problem.startswith("EOF"):
            raise IncompleteReplyError(f"The reply from {self._origin} was cut off.")
        raise MalformedReplyError(f"The reply from {self._origin} is not valid JSON: {problem}.")

    def _count(self, text: bytes) -> None:
        cost = sum(text.count(mark) * each for mark, each in _BYTES_AFTER.items())
        self._spent += cost
        # To keep their digits, a text with fractions is parsed a second time.
        fractions = self._exact and min(text.count(b"."), cost // _BYTES_AFTER[b","])
        if self._spent + (cost + fractions * _BYTES_FOR_DIGITS if fractions else 0) > MAX_PARSED_BYTES:
            self._refuse("holds so many JSON values that they would pass the limit of 512 MiB of memory")

    def _refuse(self, why: str) -> NoReturn:
        raise MalformedReplyError(f"The reply from {self._origin} {why}.", retryable=False)
