import copy
import json
import pickle
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field

import modelhook
from modelhook import ToolCall, dump_json, parse_json
from modelhook_mock import scripted

LONG = "1.234567890123456789"
NUMBERS = [LONG, "19.90", "0.1", "-123456789012345678.25", "1.00000000000000000001E-7", "1" * 40]


class Line(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    prices: tuple[Decimal, ...]
    weight: float
    either: Decimal | str


@pytest.mark.parametrize("number", NUMBERS)
def test_a_decimal_output_has_every_digit(number):
    assert str(modelhook.generate(scripted(number), "?", output=Decimal).output) == str(Decimal(number))
    text = f'{{"day": "2026-01-02", "prices": [{number}], "weight": {number}, "either": {number}}}'
    line = modelhook.generate(scripted(text), "?", output=Line).output
    assert line == Line(
        day=date(2026, 1, 2), prices=(Decimal(number),), weight=float(number), either=Decimal(number)
    )
    assert type(line.weight) is float


def test_a_strict_type_stays_strict_and_limits_see_every_digit():
    text = f'{{"day": "2026-01-02", "prices": [{LONG}], "weight": "1", "either": "a"}}'
    with pytest.raises(modelhook.OutputError, match="weight"):
        modelhook.generate(scripted(text), "?", output=Line, output_retries=0)
    at_most_one = Annotated[Decimal, Field(le=1)]
    with pytest.raises(modelhook.OutputError, match="less than or equal"):
        modelhook.generate(scripted("1.00000000000000000001"), "?", output=at_most_one, output_retries=0)


@pytest.mark.parametrize("number", ["9007199254740993", "9007199254740993.0", "1" * 40, "1" * 40 + ".00"])
def test_a_big_integer_is_not_rounded(number):
    def echo(value: int) -> int:
        return value

    assert modelhook.generate(scripted(f"[{number}]"), "?", output=list[int]).output == [Decimal(number)]
    model = scripted(ToolCall("echo", parse_json(f'{{"value": {number}}}')), "Done")
    assert modelhook.generate(model, "?", tools=[echo]).messages[2].parts[0].content == Decimal(number)


@pytest.mark.parametrize("number", ["9007199254740993.5", "4503599627370497.25", "0." + "9" * 20])
def test_a_fraction_that_a_float_cannot_hold_is_no_integer(number):
    got = []

    def take(count: int = 0, rate: float = 0) -> None:
        got.append((count, rate))

    with pytest.raises(modelhook.OutputError, match="fractional part"):
        modelhook.generate(scripted(f"[{number}]"), "?", output=list[int], output_retries=0)
    calls = [ToolCall("take", parse_json(f'{{"{name}": {number}}}')) for name in ("count", "rate")]
    modelhook.generate(scripted(calls, "Done"), "?", tools=[take])
    assert got == [(0, float(number))]


@pytest.mark.parametrize("number", NUMBERS)
def test_a_decimal_argument_has_every_digit_even_after_a_pause(number):
    paid = []

    @modelhook.tool(confirm=True)
    def pay(amount: Decimal, shares: dict[str, list[Decimal]], rate: float, note: Any) -> None:
        note.clear()
        paid.append((str(amount), str(shares["a"][0]), rate, type(rate)))

    text = f'{{"amount": {number}, "shares": {{"a": [{number}]}}, "rate": {number}, "note": [1]}}'
    model = scripted(ToolCall("pay", parse_json(text)), "Paid")
    with pytest.raises(modelhook.ApprovalRequired) as pause:
        modelhook.generate(model, "Pay", tools=[pay])
    messages = modelhook.load_messages(modelhook.dump_messages(pause.value.messages))
    reply = modelhook.generate(model, messages=messages, tools=[pay], approve=lambda _: True)
    assert paid == [(str(Decimal(number)), str(Decimal(number)), float(number), float)]
    assert dump_json(reply.messages[1].tool_calls[0].arguments) == text


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.decimals(allow_nan=False, allow_infinity=False, places=20) | st.floats(-1e9, 1e9), st.text())
def test_numbers_survive_parsing_copying_and_writing(number, text):
    written = dump_json({text: [number, text]})
    for data in parse_json(written), parse_json(written.encode()):
        for each in data, copy.deepcopy(data), pickle.loads(pickle.dumps(data)):
            assert json.loads(dump_json(each), parse_float=Decimal) == {text: [Decimal(str(number)), text]}


@pytest.mark.parametrize("number", ["1234567890123456789e-5", "1234567890123456789E5", "9007199254740993e+0"])
def test_a_long_number_with_an_exponent_and_no_dot_keeps_its_digits(number):
    for text in f"[{number}]", f"[{number}]".encode():
        assert Decimal(str(modelhook.parse_json(text)[0])) == Decimal(number)


@pytest.mark.parametrize(
    ("kind", "number"),
    [
        (int, "1.234567890123456789e18"),
        (int, "-1.2345678901234567E+18"),
        (int, "123456789012345e4"),
        (int, "12345678901234567890e-1"),
        (int, "9007199254740993e0"),
        (Decimal, "1234567890123456789e-5"),
    ],
)
def test_an_exponent_rounds_no_output_or_argument(kind, number):
    got = []

    def take(values: list[kind], rate: float) -> None:
        got.extend([*values, rate])

    assert modelhook.generate(scripted(number), "?", output=kind).output == Decimal(number)
    model = scripted(ToolCall("take", parse_json(f'{{"values": [{number}], "rate": {number}}}')), "Done")
    modelhook.generate(model, "?", tools=[take])
    assert got == [Decimal(number), float(number)]
    assert list(map(type, got)) == [kind, float]
