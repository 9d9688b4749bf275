import json
from typing import Literal

import pytest
from pydantic import BaseModel

import modelhook
from modelhook import Capabilities, Finish, ToolCall, Usage
from modelhook_mock import scripted


class Order(BaseModel):
    id: int
    parts: list["Order"] = []


@pytest.mark.parametrize(
    ("output", "text", "value"),
    [
        (Order, '{"id": 1, "parts": [{"id": 2}]}', Order(id=1, parts=[Order(id=2)])),
        (list[int], "[1, 2]", [1, 2]),
        (Literal["a", "b"], '"a"', "a"),
        (int | None, "null", None),
        (str, '"``` in text ```"', "``` in text ```"),
        ({"type": "object", "required": ["a"]}, '```json\n{"a": 1}\n```', {"a": 1}),
    ],
)
def test_any_type_or_schema(call, output, text, value):
    assert call(scripted(text), "go", output=output).output == value


def test_rejected_attempts_stay_out_of_the_conversation():
    model = scripted(['{"id": "x"}', Usage(1, 1)], ['{"id": ', "1}", Usage(1, 1)])
    with modelhook.stream(model, "go", output=Order) as stream:
        chunks = [(each.turn, each.restart, each.partial) for each in stream]
    assert chunks == [(1, False, {"id": "x"}), (2, True, None), (2, False, {}), (2, False, {"id": 1})]
    assert [each.text for each in stream.response.messages] == ["go", '{"id": 1}']
    assert stream.response.usage == Usage(2, 2)
    assert "id: Input should be a valid integer" in model.requests[1].messages[-1].text


def test_asking_again_is_bounded_and_works_on_a_single_turn_model(call):
    model = scripted("a", "b", "c", capabilities=Capabilities(output_schema=True))
    with pytest.raises(modelhook.OutputError, match="attempts: 3") as caught:
        call(model, "go", output=Order)
    assert caught.value.partial.text == "c"


def test_output_cut_at_the_length_limit_is_an_error_even_if_it_parses():
    with pytest.raises(modelhook.OutputError, match="max_output_tokens"):
        modelhook.generate(scripted(["12", Finish("length")]), "go", output=int)


def test_tools_run_first_where_a_schema_cannot_go_with_them(call):
    can = Capabilities(tools=True, multiturn=True, output_schema=True)
    model = scripted(ToolCall("f"), "It is order 1.", '{"id": 1}', capabilities=can)
    reply = call(model, "go", tools=[modelhook.Tool("f", function=lambda: 1)], output=Order)
    assert reply.output == Order(id=1)
    sent = [(bool(each.tools), bool(each.output_schema)) for each in model.requests]
    assert sent == [(True, False), (True, False), (False, True)]


def test_the_last_partial_of_a_large_object_is_whole():
    text = json.dumps(list(range(5000)))
    chunks = list(modelhook.stream(scripted(text), "go", output=list[int]))
    assert chunks[-1].partial == list(range(5000))
    assert "".join(each.text for each in chunks) == text


@pytest.mark.parametrize("output", [{"type": "nonsense"}, type("Plain", (), {}), 3])
def test_an_unusable_output_is_refused(output):
    with pytest.raises(modelhook.ConfigError, match="output="):
        modelhook.generate(scripted(), "go", output=output)


@pytest.mark.parametrize("output", [{"name": "order", "schema": {"type": "object"}}, {"$schema": []}])
def test_a_dict_that_is_no_schema_is_refused(output):
    with pytest.raises(modelhook.ConfigError, match="output="):
        modelhook.generate(scripted("1"), "go", output=output)


def test_a_format_in_a_schema_is_checked():
    model = scripted('"tomorrow"', '```JSON\n"2020-01-02"\n```')
    assert modelhook.generate(model, "go", output={"type": "string", "format": "date"}).output == "2020-01-02"


def test_a_union_keeps_its_order_whatever_was_asked_before():
    class Refund(BaseModel):
        id: int

    outputs = [
        modelhook.generate(scripted('{"id": 1}'), "go", output=each)
        for each in (Order | Refund, Refund | Order)
    ]
    assert [type(each.output) for each in outputs] == [Order, Refund]
