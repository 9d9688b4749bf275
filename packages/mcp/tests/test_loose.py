"""Servers that bend the protocol."""

import asyncio
import json
import sys
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import ToolCall
from modelhook_mcp import Server
from modelhook_mcp._schema import repaired
from modelhook_mock import scripted

SCRIPT = Path(__file__).with_name("loose_server.py")
GOOD = {"name": "good", "inputSchema": {"type": "object"}}


@pytest.fixture
def serve(tmp_path):
    servers = []

    def serve(*tools, result=None, **options):
        (tmp_path / "script.json").write_text(json.dumps({"tools": tools, "result": result}))
        servers.append(Server(sys.executable, "-S", SCRIPT, tmp_path / "script.json", **options))
        return servers[-1]

    yield serve
    for server in servers:
        server.close()


def use(server, name, arguments=None):
    reply = modelhook.generate(scripted(ToolCall(name, arguments or {}), "Done."), "Go.", tools=[server])
    return reply.messages[-2].tool_results[0]


def names(server):
    return [tool.name for tool in asyncio.run(server.list_tools())]


def test_no_flaw_in_one_tool_takes_the_others_down(serve, caplog):
    flaws = [
        {},
        *({"inputSchema": each} for each in (None, {}, [], "object", {"type": "string"}, {"properties": []})),
        {"inputSchema": {"type": ["object", "null"], "properties": {"a": True, "b": None}}},
        {"description": 5, "title": [], "annotations": {"readOnlyHint": "maybe"}, "icons": 1, "_meta": []},
        {"outputSchema": {"type": "array", "items": {"$ref": "#/nowhere"}}},
    ]
    tools = [{"name": f"tool {index}", **flaw} for index, flaw in enumerate(flaws)]
    server = serve(GOOD, None, {"name": None}, *tools)
    assert names(server) == ["good", *(f"tool_{index}" for index in range(len(flaws)))]
    assert all(use(server, name, {"a": 1}).content == {"a": 1} for name in names(server))
    assert "has no name" in caplog.text


@pytest.mark.parametrize(
    ("loose", "fits", "misfits"),
    [
        ({"required": None, "properties": None}, {"a": 1}, None),
        ({"properties": {"a": {"type": "int"}}}, {"a": 1}, {"a": "1"}),
        ({"properties": {"a": "STRING", "b": {"type": "any"}}}, {"a": "x", "b": 1}, {"a": 1}),
        ({"properties": {"a": {"required": True}, "b": {"required": False}}}, {"a": 1}, {"b": 1}),
        (
            {"properties": {"a": {"required": True, "properties": {"b": {"required": True}}}}},
            {"a": {"b": 1}},
            {"a": {}},
        ),
        (
            {"properties": {"a": {"$ref": "#/$defs/Gone"}, "b": {"$ref": "https://a.test/b"}}},
            {"a": 1, "b": 1},
            None,
        ),
        (
            {"properties": {"a": {"$ref": "#/definitions/A"}}, "$defs": {"A": {"type": "bool"}}},
            {"a": True},
            {"a": 1},
        ),
        (
            {"$ref": "#/components/schemas/A", "components": {"schemas": {"A": {"required": ["a", "a"]}}}},
            {"a": 1},
            {},
        ),
        ({"properties": {"a": {"type": "string", "nullable": True, "enum": None}}}, {"a": None}, {"a": 1}),
        (
            {"properties": {"a": {"minimum": 0, "exclusiveMinimum": True, "maximum": "9"}}},
            {"a": 10},
            {"a": 0},
        ),
        ({"properties": {"a": {"type": "list", "items": [{"type": "str"}]}}}, {"a": ["x", 1]}, {"a": [1]}),
        (
            {"properties": {"type": {"type": "int"}, "required": {"default": None}}},
            {"type": 1},
            {"type": "x"},
        ),
    ],
)
def test_a_loose_schema_takes_what_it_meant_to(serve, loose, fits, misfits):
    server = serve({"name": "f", "inputSchema": loose})
    assert use(server, "f", fits).content == fits
    assert misfits is None or "Invalid arguments" in use(server, "f", misfits).content


KEYWORDS = sorted(
    {*jsonschema.Draft202012Validator.VALIDATORS, "$id", "$schema", "$defs", "definitions", "then", "title"}
)
LEAVES = st.sampled_from([None, True, False, 0, -1, 1.5, "", "int", "array", "(", "#/$defs/type", "#/enum/0"])
ANYTHING = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from(KEYWORDS), ANYTHING, max_size=5))
def test_any_json_becomes_a_valid_schema(loose):
    schema = repaired(loose)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert modelhook.Tool("f", parameters=schema).parameters["type"] == "object"


def test_a_tool_for_the_app_alone_is_hidden(serve):
    audiences = {"app": ["app"], "both": ["model", "app"], "nobody": []}
    tools = [GOOD | {"name": name, "_meta": {"ui": {"visibility": who}}} for name, who in audiences.items()]
    server = serve(GOOD, *tools)
    assert names(server) == ["good", "both"]
    assert use(server, "app").is_error
    with pytest.raises(modelhook.ConfigError, match="for its own app"):
        names(serve(*tools, only=["app"]))


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": "Paid."}, "Paid."),
        ({"content": [{"text": "Paid."}], "isError": None}, "Paid."),
        ({"content": [{"type": "hologram", "depth": 3}]}, '"depth": 3'),
        ({"content": [{"type": "image", "mimeType": "image/png", "data": "A"}]}, "cannot be read"),
        ({"content": [{"type": "text", "text": "Paid."}]}, "Paid."),
        ({"structuredContent": {"total": "many"}}, "many"),
    ],
)
def test_an_odd_result_reaches_the_model(serve, result, text):
    typed = GOOD | {"outputSchema": {"type": "object", "properties": {"total": {"type": "integer"}}}}
    found = use(serve(typed, result=result), "good")
    assert (text in found.text, found.is_error) == (True, False)


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("data", ["+/8=", "-_8", "data:image/png;base64,+/8="])
def test_an_image_is_read_in_either_alphabet(serve, data):
    server = serve(GOOD, result={"content": [{"type": "image", "mimeType": "image/png", "data": data}]})
    assert use(server, "good").media[0].data == b"\xfb\xff"


def test_a_file_that_the_model_cannot_take_does_not_end_the_call(serve):
    pdf = {"uri": "shop://a", "mimeType": "application/pdf", "blob": "JVBERg=="}
    server = serve(GOOD, result={"content": [{"type": "resource", "resource": pdf}]})
    can = modelhook.Capabilities(tools=True, multiturn=True, media=("image/*",))
    model = scripted(ToolCall("good"), "Done.", capabilities=can)
    reply = modelhook.generate(model, "Go.", tools=[server])
    assert "application/pdf" in model.requests[1].messages[-1].tool_results[0].text
    assert (reply.text, reply.messages[-2].tool_results[0].media[0].data) == ("Done.", b"%PDF")
