"""Typed output: its schema, its validation, and the object so far."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError
from pydantic_core import SchemaError, ValidationError, from_json

from .._base.errors import ConfigError
from .._base.exact_json import parse_json, unfenced
from .._base.types import JsonType
from .._base.validation import describe, schema_checker


class Output:
    """What `output=` asks for: anything that pydantic can validate, or a JSON Schema."""

    def __init__(self, wanted: Any) -> None:
        self._type: JsonType | None = None
        if isinstance(wanted, Mapping):
            self._check = schema_checker(wanted, "output=")
            self.schema = dict(wanted)
            return
        try:
            hash(wanted)
        except TypeError:
            self._type = _read.__wrapped__(wanted, "")
        else:
            self._type = _read(wanted, repr(wanted))
        self.schema = self._type.schema

    def parse(self, text: str) -> Any:
        """The value in a reply. Raises ValueError with the problem."""
        text = unfenced(text).rstrip().removesuffix("```")
        if self._type is None:
            data = parse_json(text, allow_inf_nan=False)
            if problem := self._check(data):
                raise ValueError(problem)
            return data
        try:
            return self._type.from_text(text)
        except ValidationError as error:
            raise ValueError(describe(error)) from None


@lru_cache(maxsize=256)
def _read(wanted: Any, spelling: str) -> JsonType:
    """`spelling` keys the cache, since `A | B` equals `B | A` but validates in another order."""
    try:
        return JsonType(wanted)
    except (PydanticUserError, NameError, SyntaxError, TypeError, SchemaError) as error:
        reason = " ".join(str(error).partition("\n\n")[0].partition(". ")[0].split())
        raise ConfigError(
            f"output= takes a type that pydantic can validate, or a JSON Schema: {reason}"
        ) from error


class PartialJson:
    """The data in a growing JSON text.

    Past a few kilobytes it is parsed again only when it has grown by 1/32, which keeps the work linear.
    """

    _EVERY_DELTA_UP_TO = 2048

    def __init__(self) -> None:
        self.value: Any = None
        self._deltas: list[str] = []
        self._size = 0
        self._parsed_size = 0

    def add(self, delta: str) -> Any:
        self._deltas.append(delta)
        self._size += len(delta)
        if self._size <= self._EVERY_DELTA_UP_TO or self._size - self._parsed_size > self._parsed_size // 32:
            self.catch_up()
        return self.value

    def catch_up(self) -> bool:
        """Parses what has come since the last time, and says whether there was any."""
        if self._parsed_size == self._size:
            return False
        self._parsed_size = self._size
        self._deltas = ["".join(self._deltas)]
        with suppress(ValueError):
            self.value = from_json(unfenced(self._deltas[0]), allow_partial="trailing-strings")
        return True
