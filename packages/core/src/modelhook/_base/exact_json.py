"""JSON whose numbers keep every digit, so that a `Decimal` made from one is exact."""

import json
import re
from decimal import Decimal
from typing import Any

from pydantic_core import from_json, to_jsonable_python

_FRACTION = re.compile(rb"\.\d+(?:[eE][-+]?\d+)?\s*(?:[,}\]]|\Z)")
# A number with no dot is rounded only if 16 digits come before an exponent. A regex is slow to find that.
_ZEROED, _LONG_WITH_EXPONENT = bytes.maketrans(b"123456789E", b"000000000e"), b"0" * 16 + b"e"


class WrittenFloat(float):
    """A float that prints as it was written. Pydantic makes a `Decimal` from what a float prints."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def read_number(text: str) -> float:
    number = float(text)
    if repr(number) == text and abs(number) < 2**53:
        return number
    whole, _, fraction = text.partition(".")
    if abs(number) >= 2**53 and set(fraction) == {"0"}:  # an integer that a float would round
        return int(whole)
    return WrittenFloat(text)


def parse_json(text: str | bytes, *, allow_inf_nan: bool = True) -> Any:
    """The data in a JSON text. Use it for a tool call's arguments, so that a `Decimal` gets every digit.

    A number such as 19.90 is still a `float`, but `str` and `dump_json` give it back as it was written.
    Invalid JSON raises `ValueError`.
    """
    data = from_json(text, allow_inf_nan=allow_inf_nan)
    raw = text.encode() if isinstance(text, str) else text
    return json.loads(text, parse_float=read_number) if may_round(raw) else data


def may_round(text: bytes) -> bool:
    """Whether a JSON text may hold a number whose digits a float would not keep."""
    return bool(_FRACTION.search(text)) or _LONG_WITH_EXPONENT in text.translate(_ZEROED)


def dump_json(data: Any) -> str:
    """JSON text, with the numbers from `parse_json` as they were written, and a `Decimal` as a number."""
    if not holds_exact(data):
        return json.dumps(data, ensure_ascii=False, default=to_jsonable_python)
    if isinstance(data, dict):
        return "{" + ", ".join(f"{dump_json(str(key))}: {dump_json(data[key])}" for key in data) + "}"
    return f"[{', '.join(map(dump_json, data))}]" if isinstance(data, list | tuple) else str(data)


def holds_exact(data: Any) -> bool:
    """Whether an ordinary JSON encoder would change a number in it."""
    if isinstance(data, (dict, list, tuple)):
        return any(map(holds_exact, data.values() if isinstance(data, dict) else data))
    return type(data) is WrittenFloat or (type(data) is Decimal and data.is_finite())


def unfenced(text: str) -> str:
    """Drops the opening of a Markdown code block."""
    text = text.lstrip()
    return text[7 if text[3:7].lower() == "json" else 3 :] if text.startswith("```") else text
