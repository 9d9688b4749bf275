"""Schemas reach Gemini whole, in keywords that it honours."""

from typing import Annotated, Literal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import modelhook
from modelhook_gemini._wire.schema import translate

MODEL = "gemini/gemini-4-hydrogen"


class Leaf(BaseModel):
    kind: Literal["leaf"]
    size: Annotated[int, Field(gt=0)]
    tags: list[str] | None = None


class Node(BaseModel):
    kind: Literal["node"]
    args: list["Annotated[Node | Leaf, Field(discriminator='kind')]"]


def test_nested_recursive_and_optional_types_keep_their_references(gemini):
    def evaluate(tree: Node):
        """Evaluate a tree."""

    leaf = '{"kind": "node", "args": [{"kind": "leaf", "size": %d}]}'
    gemini.queue(leaf % 0, leaf % 1)
    reply = modelhook.generate(MODEL, "Go", tools=[evaluate], output=Node)
    assert reply.output.args == [Leaf(kind="leaf", size=1)]
    request = gemini.requests[0]
    for sent in (
        request.body["generationConfig"]["responseJsonSchema"],
        request.functions[0]["parametersJsonSchema"],
    ):
        fields = sent["$defs"]["Leaf"]["properties"]
        assert (fields["kind"]["enum"], fields["size"]["minimum"]) == (["leaf"], 1)
        assert {"type": "null"} in fields["tags"]["anyOf"]
    assert b"const" not in request.data
    assert b"discriminator" not in request.data


@pytest.mark.parametrize(
    ("original", "sent"),
    [
        ({"const": "a"}, {"enum": ["a"], "type": "string"}),
        ({"const": True, "type": "boolean"}, {"type": "boolean", "description": "(one of: [true])"}),
        ({"enum": ["a", None]}, {"anyOf": [{"enum": ["a"], "type": "string"}, {"type": "null"}]}),
        ({"type": "integer", "exclusiveMaximum": 2.5, "maximum": 9}, {"type": "integer", "maximum": 2}),
        ({"exclusiveMinimum": 0}, {"minimum": 0, "description": "(exclusiveMinimum: 0)"}),
        ({"description": "Id", "pattern": "^a"}, {"description": 'Id (pattern: "^a")', "pattern": "^a"}),
        ({"$ref": "#/$defs/A", "title": "T"}, {"anyOf": [{"$ref": "#/$defs/A"}], "title": "T"}),
        (
            {"allOf": [{"$ref": "#/definitions/A"}], "definitions": {"A": {}}},
            {"$ref": "#/$defs/A", "$defs": {"A": {}}},
        ),
        (
            {
                "allOf": [
                    {"properties": {"a": {}}, "required": ["a"]},
                    {"properties": {"b": {}}, "required": ["b"]},
                ]
            },
            {"properties": {"a": {}, "b": {}}, "required": ["a", "b"]},
        ),
        ({"items": [{"type": "null"}]}, {"prefixItems": [{"type": "null"}]}),
        (
            {"properties": {"const": {"default": {"const": 1}}}},
            {"properties": {"const": {"default": {"const": 1}}}},
        ),
    ],
)
def test_translation(original, sent):
    assert translate(original) == sent


class Sum(BaseModel):
    name: str
    left: "Sum | int"
    rest: list["Sum"]
    named: dict[str, "Sum"]


def test_a_loop_of_required_fields_is_opened_and_still_enforced(gemini):
    whole = '{"name": "a", "left": 1, "rest": [], "named": {}}'
    gemini.queue(whole.replace('"left": 1,', ""), whole)
    assert modelhook.generate(MODEL, "Go", output=Sum).output.left == 1
    sent = gemini.requests[0].body["generationConfig"]["responseJsonSchema"]
    inner = sent["$defs"]["Sum"]
    assert (len(sent["required"]), inner["required"]) == (4, ["name", "rest"])
    assert 'also required: "left"' in inner["description"]


def test_a_loop_through_the_values_of_an_object_is_cut():
    values = {"type": "object", "additionalProperties": {"$ref": "#"}}
    assert translate({"anyOf": [values]}) == {"anyOf": [values | {"additionalProperties": True}]}


VALUES = st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from(["a", "b", 0.5])
BOUNDS = dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), st.integers(-3, 3))
LEAVES = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["integer", "number", "string"]),
        "const": VALUES,
        "enum": st.lists(VALUES, min_size=1, max_size=3),
        **BOUNDS,
    },
)
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.dictionaries(
        st.sampled_from(["allOf", "anyOf"]), st.lists(inner, min_size=1, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(SCHEMAS)
def test_translation_never_rules_out_a_valid_value(original):
    before, after = map(jsonschema.Draft202012Validator, (original, translate(original)))
    for value in None, True, False, "a", "b", 0.5, *range(-3, 4):
        assert after.is_valid(value) or not before.is_valid(value)
