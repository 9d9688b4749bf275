from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
        ('{"format": "modelhook.messages", "version": 2}', "Upgrade"),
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


def test_a_path_is_not_taken_for_the_saved_text(tmp_path):
    with pytest.raises(modelhook.InputError, match="saved text"):
        modelhook.load_messages(tmp_path)
