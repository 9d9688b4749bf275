"""Python types, as JSON Schemas and as readers of JSON."""

import copy
import json
import re
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json, to_json

from .exact_json import holds_exact, read_number

_ROUNDED_INTEGER = re.compile(r"[\d.]{17}|[eE](?<=\d[eE])[-+]?\d")


def _with_integers(data: Any, lost: list[float], in_place: float | None = None) -> Any:
    """Pydantic takes a whole float below 2**63 for an `int`, even where only rounding has made it whole.

    Those that have lost a fraction are added to `lost`, and replaced with any number `in_place`.
    """
    if isinstance(data, dict):
        return {key: _with_integers(each, lost, in_place) for key, each in data.items()}
    if isinstance(data, list):
        return [_with_integers(each, lost, in_place) for each in data]
    if isinstance(data, float) and data.is_integer() and abs(data) <= 2**63:
        if (written := Decimal(repr(data))) != int(written):
            lost.append(data)
            return in_place or data
        return int(written) if abs(data) >= 2**53 else data
    return data


class _WithoutFieldTitles(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title that repeats the field's name only costs tokens


class JsonType:
    """A type that reads JSON by JSON's rules, so that strict types pass, and with every digit of a number."""

    def __init__(self, wanted: Any) -> None:
        self._adapter = TypeAdapter[Any](wanted)
        self.schema = self._adapter.json_schema(schema_generator=_WithoutFieldTitles)
        if reference := self.schema.pop("$ref", None):  # providers want a recursive type's `type` at the root
            self.schema.update(self.schema["$defs"][reference.rpartition("/")[2]])
        core = repr(self._adapter.core_schema)
        self._has_decimal, self._has_int = "'type': 'decimal'" in core, "'type': 'int'" in core

    def from_text(self, text: str) -> Any:
        if self._has_decimal or (self._has_int and _ROUNDED_INTEGER.search(text)):
            from_json(text)  # for its errors, and its limit on depth
            return self.from_data(json.loads(text, parse_float=read_number))
        return self._adapter.validate_json(text)

    def from_data(self, data: Any) -> Any:
        if self._has_int:
            data = self._with_exact_integers(data)
        if not (self._has_decimal and holds_exact(data)):
            return self._adapter.validate_json(to_json(data))
        # Pydantic's JSON parser rounds to a float, so it is given the data instead.
        try:
            return self._adapter.validate_python(copy.deepcopy(data))
        except ValidationError:  # a strict type refuses as data some things that it takes as JSON
            self._adapter.validate_json(to_json(data))
            return self._adapter.validate_python(copy.deepcopy(data), strict=False)

    def _with_exact_integers(self, given: Any) -> Any:
        """Where a float has lost its fraction, a half in its place shows whether an `int` is wanted."""
        lost: list[float] = []
        data = _with_integers(given, lost)
        if lost:
            try:
                self._adapter.validate_json(to_json(_with_integers(given, [], 0.5)))
            except ValidationError as error:
                if any(each["type"] == "int_from_float" for each in error.errors()):
                    raise
        return data
