"""Typed output: its schema, its validation, and the object so far."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import SchemaError, ValidationError, from_json

from .._base.errors import ConfigError
from .._base.types import json_schema
from .._base.validation import describe, schema_checker


class Output:
    """What `output=` asks for: anything that pydantic can validate, or a JSON Schema."""

    def __init__(self, wanted: Any) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        if isinstance(wanted, Mapping):
            self._check = schema_checker(wanted, "output=")
            self.schema = dict(wanted)
            return
        try:
            hash(wanted)
        except TypeError:
            self._adapter, self.schema = _read.__wrapped__(wanted, "")
        else:
            self._adapter, self.schema = _read(wanted, repr(wanted))

    def parse(self, text: str) -> Any:
        """The value in a reply. Raises ValueError with the problem."""
        text = _unfenced(text).rstrip().removesuffix("```")
        if self._adapter is None:
            data = from_json(text, allow_inf_nan=False)
            if problem := self._check(data):
                raise ValueError(problem)
            return data
        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            raise ValueError(describe(error)) from None


@lru_cache(maxsize=256)
def _read(wanted: Any, spelling: str) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    """`spelling` keys the cache, since `A | B` equals `B | A` but validates in another order."""
    try:
        adapter = TypeAdapter[Any](wanted)
        return adapter, json_schema(adapter)
    except (PydanticUserError, NameError, SyntaxError, TypeError, SchemaError) as error:
        reason = " ".join(str(error).partition("\n\n")[0].partition(". ")[0].split())
        raise ConfigError(
            f"output= takes a type that pydantic can validate, or a JSON Schema: {reason}"
        ) from error


def _unfenced(text: str) -> str:
    """Drops the opening of a Markdown code block."""
    text = text.lstrip()
    return text[7 if text[3:7].lower() == "json" else 3 :] if text.startswith("```") else text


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
            self.value = from_json(_unfenced(self._deltas[0]), allow_partial="trailing-strings")
        return True
