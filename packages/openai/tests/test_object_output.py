"""An output that is no object, wrapped in one."""

import json
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import validate
from pydantic import BaseModel

import modelhook
from modelhook_openai._object_output import send_as_object


def saying(pieces):
    """A model that yields these, and the requests that reach it."""
    seen = []

    async def send(request):
        seen.append(request)
        for piece in pieces:
            yield piece

    can = modelhook.Capabilities(output_schema=True)
    return modelhook.Registry().define_model("a", "b", partial(send_as_object, send), capabilities=can), seen


VALUES = st.recursive(
    st.none() | st.integers() | st.text('} "{a`'),
    lambda inner: st.lists(inner) | st.dictionaries(st.just("value"), inner),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(VALUES, st.integers(1, 9), st.sampled_from([None, 2]), st.sampled_from(["{}\n", "```json\n{}\n```"]))
def test_a_value_is_unwrapped_however_it_is_cut(value, size, indent, frame):
    text = frame.format(json.dumps({"value": value}, indent=indent))
    model, _ = saying([text[at : at + size] for at in range(0, len(text), size)])
    assert json.loads(modelhook.generate(model, "Go", output={"title": "Anything"}).text) == value


class Node(BaseModel):
    children: list["Node"]


@pytest.mark.parametrize(
    ("output", "value"),
    [
        (list[Node], [{"children": [{"children": []}]}]),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]]),
    ],
)
def test_references_follow_a_schema_into_the_wrapper_and_a_bare_value_is_taken(output, value):
    model, seen = saying(json.dumps(value))
    assert json.loads(modelhook.generate(model, "Go", output=output).text) == value
    assert seen[0].output_schema["type"] == "object"
    validate({"value": value}, seen[0].output_schema)
