import copy
import dataclasses
import json
import pickle
from decimal import Decimal
from pathlib import Path

import fastapi
import httpx
import jsonschema
import pytest
from fastapi.encoders import jsonable_encoder
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, TypeAdapter

import modelhook
from modelhook import (
    Citation,
    Media,
    Message,
    Opaque,
    ProviderData,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Usage,
)

text = st.text(st.characters(exclude_categories=()), max_size=8).filter(
    lambda each: each.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass") == each
)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=5,
)
objects = st.dictionaries(text, data, max_size=2)
stamp = st.none() | st.builds(ProviderData, text, objects)
media = st.builds(Media, text, st.binary(min_size=1), provider_data=stamp)
parts = st.one_of(
    st.builds(Text, text, provider_data=stamp),
    st.builds(Thinking, text, provider_data=stamp),
    media,
    st.builds(ToolCall, text, objects, text, provider_data=stamp),
    st.builds(ToolResult, text, data, text, st.tuples(media), st.booleans(), st.none() | st.booleans()),
    st.builds(ServerToolCall, text, objects, text),
    st.builds(ServerToolResult, text, data, text, st.booleans()),
    st.builds(Opaque, provider_data=stamp),
)
citations = st.builds(Citation, st.just("web"), text, start=st.integers(0, 9), metadata=st.none() | objects)
messages = st.builds(
    Message,
    st.sampled_from(["system", "user", "model", "tool"]),
    st.lists(parts, max_size=4).map(tuple),
    st.tuples(citations),
)

SAMPLE = [
    Message.system("Be brief."),
    Message.user(
        "Où est 123?",
        Media("image/png", b"\xff\xfe\xfd", name="a.png"),
        Media.from_url("https://example.com/a.pdf"),
    ),
    Message.model(
        Thinking("Look it up."),
        ServerToolCall("web_search", {"queries": ["123"]}, "s1"),
        ServerToolResult("web_search", {"found": True}, "s1"),
        Opaque(provider_data=ProviderData("acme", {"newKind": {}})),
        ToolCall("status", {"id": 123}, "c1", provider_data=ProviderData("acme/eu", {"signature": "c2ln"})),
    ),
    Message.tool(ToolResult("status", {"late": None}, "c1", (Media("text/plain", b"x"),), True, True)),
    Message(
        "model",
        (Text("Shipped."),),
        (Citation("file", "T", "https://example.com", 0, 8, "E", 2, "id", {"k": 1}),),
    ),
]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(messages, max_size=3))
def test_any_conversation_survives_save_and_load(conversation):
    assert modelhook.load_messages(modelhook.dump_messages(conversation)) == conversation


def test_format_version_1_opens():
    assert modelhook.load_messages((Path(__file__).parent / "data/messages-v1.json").read_bytes()) == SAMPLE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor_opens(encoding):
    assert modelhook.load_messages(modelhook.dump_messages(SAMPLE).encode(encoding)) == SAMPLE


def saved(part):
    message = f'{{"role": "user", "parts": [{part}]}}'
    return f'{{"format": "modelhook.messages", "version": 1, "messages": [{message}]}}'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a conversation"),
        pytest.param("[" * 1_000_000, "nested", id="deep"),
        ('{"format": "modelhook.messages", "version": 3}', "Upgrade"),
        (saved('{"kind": "pickle"}'), "damaged"),
        (saved('{"kind": "text", "text": 1}'), "damaged"),
        (saved('{"kind": "text", "text": "a", "lost": 1}'), "damaged"),
        (saved('{"kind": "media", "mime_type": "a/b", "data": "!"}'), "damaged"),
        (saved('{"kind": "media", "mime_type": "a/b", "url": "file:///etc/hosts"}'), "https"),
    ],
)
def test_a_damaged_file_names_its_fault(content, cause):
    with pytest.raises(modelhook.InputError, match=cause):
        modelhook.load_messages(content)


@pytest.mark.parametrize("conversation", ["hi", [{"role": "user"}], [modelhook.Message.tool("result")]])
def test_what_could_not_be_loaded_again_is_not_saved(conversation):
    with pytest.raises(modelhook.InputError, match="Message objects"):
        modelhook.dump_messages(conversation)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "large.json").open("wb") as file:
        file.truncate(5 << 30)
    with pytest.raises(modelhook.InputError, match="limit of 4 GiB"):
        modelhook.load_messages(path)
    with pytest.raises(modelhook.InputError, match="limit of 2 GiB"):
        Media.from_path(path)
    with pytest.raises(modelhook.InputError, match="20,000,000 values"):
        modelhook.load_messages(b"[" + b"{}," * 10_000_001)


SPENT = Usage(
    9, 4, 1, 2, 3, details={"web_searches": 1}, cost=Decimal("0.00012345"), tier="flex", model="a/b"
)
SAMPLE_2 = [
    *SAMPLE,
    Message("user", (Text(" Give that answer as JSON. "),), automatic=True),
    Message(
        "model",
        (ToolCall("pay", {"amount": 20}, "c2", confirm=True),),
        model_id="a/b",
        spent=(SPENT, Usage(1, estimated=True, server="example.com")),
        turn=3,
    ),
    Message.tool(ToolResult("pay", None, "c2", approved=True, arguments={"amount": 2}, progress="{}")),
]
EXACT = Message(
    "model",
    (ToolCall("pay", modelhook.parse_json('{"amount": 1.234567890123456789}'), "c3"),),
    spent=(Usage(cost=Decimal("0.1000000000000000000001")),),
)


def whole(messages):
    """Every field, also those that == leaves out."""
    assert all(type(each) is Message for each in messages)
    return repr([dataclasses.asdict(each) for each in messages])


def test_format_version_2_opens_and_is_what_is_written():
    path = Path(__file__).parent / "data/messages-v2.json"
    assert whole(modelhook.load_messages(path)) == whole([*SAMPLE_2, EXACT])
    assert json.loads(modelhook.dump_messages([*SAMPLE_2, EXACT])) == json.loads(path.read_text())


ASK = "Give that answer as JSON."


@pytest.mark.parametrize(
    ("texts", "automatic"),
    [
        (["Hi", "Hello", ASK, '```json\n{"a": 1}\n```'], [2]),
        (["Hi", "Hello", ASK], [2]),
        (["Hi", "Hello", ASK, "{}", ASK, "{}"], [2]),
        (["Hi", "Hello", ASK, "1", "Again", "Hello", ASK, "2"], [2, 6]),
        (["Hi", "Hello", ASK, "Here you are: {}"], []),
        ([ASK, "{}"], []),
    ],
)
def test_only_version_1_has_its_request_for_json_marked(texts, automatic):
    messages = [(Message.model if index % 2 else Message.user)(each) for index, each in enumerate(texts)]
    text = modelhook.dump_messages(messages)
    assert not any(each.automatic for each in modelhook.load_messages(text))
    loaded = modelhook.load_messages(text.replace('"version": 2', '"version": 1'))
    assert [index for index, each in enumerate(loaded) if each.automatic] == automatic


class Session(BaseModel):
    model_config = ConfigDict(strict=True, str_strip_whitespace=True)
    messages: list[Message]
    parts: list[modelhook.Part | str] = []


@pytest.mark.filterwarnings("error")
def test_messages_and_parts_are_fields_of_a_pydantic_model():
    messages = [*SAMPLE_2, EXACT]
    session = Session(messages=messages, parts=["a", *(part for each in messages for part in each.parts)])
    for again in (
        Session.model_validate_json(session.model_dump_json()),
        Session.model_validate(session.model_dump()),
        Session.model_validate(session.model_dump(mode="json", exclude_defaults=True)),
        pickle.loads(pickle.dumps(session)),
        copy.deepcopy(session),
    ):
        assert again == session
        assert whole(again.messages) == whole(messages)
    for mode in "validation", "serialization":
        schema = Session.model_json_schema(mode=mode)
        jsonschema.validate(session.model_dump(mode="json"), schema)
        assert schema["$defs"]["Thinking"]["properties"]["kind"]["const"] == "thinking"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(messages)
def test_any_message_survives_pydantic_and_replace(message):
    assert Session.model_validate(Session(messages=[message]).model_dump()).messages[0] == message
    assert tuple(map(dataclasses.replace, message.parts)) == message.parts


async def test_messages_pass_through_fastapi():
    app = fastapi.FastAPI()

    @app.post("/typed")
    async def typed(messages: list[Message]) -> list[Message]:
        return messages

    @app.post("/untyped")
    async def untyped(messages: list[Message]):
        return messages

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
        for route in "/typed", "/untyped":
            answer = await client.post(route, json=jsonable_encoder(SAMPLE_2))
            assert whole(TypeAdapter(list[Message]).validate_json(answer.text)) == whole(SAMPLE_2)
        empty = {"role": "user", "parts": [{"kind": "media", "mime_type": "a/b"}]}
        assert (await client.post("/typed", json=[empty])).status_code == 422
    assert "Thinking" in app.openapi()["components"]["schemas"]
