import json

import jsonschema
import pytest

import modelhook
from modelhook_ollama._schemas import grammar, tool_parameters


def holding(schema, **root):
    return {"type": "object", "properties": {"x": schema}, **root}


def test_what_the_server_would_drop_moves_to_descriptions():
    inner = {"oneOf": [{"const": "a"}, {"type": "integer", "minimum": 1, "description": "A count."}]}
    schema = holding(
        {"$ref": "#/definitions/a~1b", "default": "a", "format": "b"},
        definitions={"a/b": inner},
        minProperties=1,
    )
    shown = [{"enum": ["a"]}, {"type": "integer", "description": "A count. (minimum: 1)"}]
    assert tool_parameters(schema) == (
        holding({"anyOf": shown, "description": '(default: "a", format: "b")'}),
        "(minProperties: 1)",
    )


def test_properties_named_like_keywords_stay():
    schema = {
        "type": "object",
        "properties": {name: {"type": "string"} for name in ("title", "const", "$ref")},
    }
    assert tool_parameters(schema)[0] == grammar(schema)[0] == schema


@pytest.mark.parametrize("reference", ["#", "#/$defs/Node"])
def test_a_recursive_type_keeps_its_definition(reference):
    node = holding({"anyOf": [{"$ref": reference}, {"type": "null"}]})
    schema = {**node, "$defs": {"Node": node}}
    valid = jsonschema.Draft202012Validator(grammar(schema)[0]).is_valid
    assert [valid({"x": {"x": {"x": {"x": leaf}}}}) for leaf in (None, 1)] == [True, False]
    shown, _ = tool_parameters(schema)
    assert f"#/$defs/{next(iter(shown['$defs']))}" in json.dumps(shown["properties"])


def test_shared_types_do_not_multiply_without_end():
    def pair(level):
        return {"type": "object", "properties": {name: {"$ref": f"#/$defs/T{level + 1}"} for name in "ab"}}

    schema = {
        **pair(0),
        "$defs": {f"T{level}": pair(level) for level in range(40)} | {"T40": {"type": "null"}},
    }
    assert len(json.dumps(tool_parameters(schema))) < 500_000


@pytest.mark.parametrize("reference", ["#/$defs/Missing", "https://schemas.example/a.json"])
def test_a_reference_to_nowhere_is_named(reference):
    with pytest.raises(modelhook.ConfigError, match=reference.rpartition("/")[2]):
        tool_parameters(holding({"$ref": reference}))


@pytest.mark.parametrize(
    "limit", [{"pattern": r"^(?=a)\w+$"}, {"pattern": "a+"}, {"pattern": r"^\s$"}, {"maxLength": 5000}]
)
def test_limits_that_crash_the_server_stay_out_of_the_grammar(limit):
    assert grammar({"type": "string", **limit}) == ({"type": "string"}, True)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "minLength": 5, "maxLength": 2},
        {"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2},
        {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
    ],
)
def test_a_senseless_schema_is_refused_before_it_crashes_the_server(schema):
    with pytest.raises(modelhook.ConfigError, match="JSON Schema"):
        grammar(holding(schema) if "type" in schema else schema)
