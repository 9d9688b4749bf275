"""What is sent. The stand-in holds each request against the SDK's types."""

import json
import pickle
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from anthropic_standin import message, refusal, thinking, tool_use
from pydantic import BaseModel, Field

import modelhook
import modelhook_anthropic
from modelhook import ConfigError, Media, Message, Tool, ToolCall, UnsupportedError
from modelhook_anthropic import CodeExecution, Config, WebFetch, WebSearch

MODEL = "anthropic/claude-sonnet-4-6"
PDF = Media("application/pdf", b"%PDF-1.4", name="terms.pdf")
PNG = Media("image/png", b"\x89PNG")
MARKER = {"type": "ephemeral"}


def kinds(reply):
    return [each.kind for each in reply.adjustments]


def weather(city: str) -> str:
    """Gives the weather."""
    return "Rain"


def test_a_plain_call_sends_nothing_extra(claude):
    modelhook.generate(MODEL, "Hi", system="Be brief.")
    assert claude.bodies == [
        {
            "model": "claude-sonnet-4-6",
            "max_tokens": 21000,
            "system": "Be brief.",
            "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        }
    ]
    assert claude.headers[0].items() >= {"x-api-key": claude.key, "anthropic-version": "2023-06-01"}.items()


@pytest.mark.parametrize(
    "extra", [{"unknown": 1}, {"thinking": {"type": "enabled"}}, {"tools": [{"name": "a"}]}]
)
def test_the_stand_in_refuses_what_the_sdk_does_not_know(claude, extra):
    with pytest.raises(modelhook.ProviderError, match="400: body"):
        modelhook.generate(MODEL, "Hi", config={"extra_body": extra})


def test_another_server_gets_only_the_tools_that_may_be_called(claude):
    claude.replies = [message("a"), message(tool_use("other"))]
    for choice in "none", "other":
        modelhook.generate("anthropic/qwen3", "Hi", tools=[weather, Tool("other")], tool_choice=choice)
    assert [[each["name"] for each in body.get("tools", ())] for body in claude.bodies] == [[], ["other"]]


def test_a_key_goes_only_to_its_own_server(claude, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    registry = modelhook.Registry()
    modelhook_anthropic.init(Config(base_url=f"{claude.url}/v1/"), registry=registry)
    modelhook.generate(MODEL, "Hi", registry=registry)
    modelhook_anthropic.init(Config(api_key="another-servers-key"), registry=registry)
    model = modelhook_anthropic.define_model("own", base_url=claude.url, registry=registry)
    modelhook.generate(pickle.loads(pickle.dumps(model)), "Hi")
    assert [each.get("x-api-key") for each in claude.headers] == [None, None]


def test_a_missing_key_and_a_bad_url_are_named(monkeypatch):
    from modelhook_anthropic._server import Endpoint

    with pytest.raises(modelhook.AuthError, match="ANTHROPIC_API_KEY"):
        Endpoint(Config()).resolve(modelhook.Registry())
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "localhost")
    with pytest.raises(ConfigError, match="ANTHROPIC_BASE_URL"):
        Endpoint(Config()).resolve(modelhook.Registry())


def test_a_token_betas_and_extra_fields(claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "gateway-token")
    modelhook.generate(
        MODEL, "Hi", config={"betas": ["a", "b"], "extra_body": {"metadata": {"user_id": "7"}}}
    )
    assert (
        claude.headers[0].items()
        >= {"authorization": "Bearer gateway-token", "anthropic-beta": "a,b"}.items()
    )
    assert claude.bodies[0]["metadata"] == {"user_id": "7"}


@pytest.mark.parametrize(
    ("name", "config", "sent"),
    [
        ("claude-haiku-4-5-20251001", {"think": True}, {"type": "enabled", "budget_tokens": 8192}),
        (
            "claude-sonnet-4-20250514",
            {"think": True, "max_output_tokens": 3000},
            {"type": "enabled", "budget_tokens": 1500},
        ),
        ("claude-opus-4-6", {"thinking_budget": 30000}, {"type": "enabled", "budget_tokens": 30000}),
        ("claude-opus-5-6", {"think": True}, {"type": "adaptive", "display": "summarized"}),
        ("claude-opus-5", {"think": False}, {"type": "disabled"}),
        ("claude-sonnet-5-5", {"think": False}, {"type": "between_tools"}),
    ],
)
def test_thinking_is_asked_for_as_each_model_takes_it(claude, name, config, sent):
    modelhook.generate(f"anthropic/{name}", "Hi", config=config)
    assert claude.bodies[0]["thinking"] == sent


@pytest.mark.parametrize(
    ("name", "options", "why"),
    [
        ("claude-fable-5", {"config": {"think": False}}, "always thinks"),
        ("claude-opus-4-8", {"config": {"thinking_budget": 2000}}, "effort"),
        ("claude-haiku-4-5", {"config": {"think": True, "max_output_tokens": 500}}, "max_output_tokens"),
        (
            "claude-haiku-4-5",
            {"config": {"think": True}, "tools": [weather], "tool_choice": "required"},
            "forced",
        ),
        ("claude-opus-5-6", {"tools": [weather], "tool_choice": "required"}, "tool_choice"),
        ("claude-opus-5-6", {"config": {"citations": True}, "output": int}, "cite"),
        ("claude-opus-5-6", {"prompt": Media("image/heic", b"x")}, "image/heic"),
        ("claude-opus-5-6", {"prompt": Media.from_url("gs://bucket/a.png")}, "https"),
        ("qwen3", {"prompt": PDF}, "application/pdf"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_it_is_sent(claude, name, options, why):
    with pytest.raises(UnsupportedError, match=why):
        modelhook.generate(f"anthropic/{name}", **{"prompt": "Hi", **options})
    assert not claude.bodies


@pytest.mark.parametrize(
    ("name", "config", "kept"),
    [
        ("claude-opus-4-7", {"temperature": 0}, set()),
        ("claude-haiku-4-5", {"temperature": 0, "top_p": 0.5, "top_k": 3}, {"temperature", "top_k"}),
        ("claude-haiku-4-5", {"temperature": 0, "top_p": 0.97, "think": True}, {"top_p"}),
        ("qwen3", {"temperature": 0, "top_p": 0.5, "seed": 1}, {"temperature", "top_p"}),
    ],
)
def test_sampling_that_a_model_refuses_is_left_out_and_reported(claude, name, config, kept):
    assert kinds(modelhook.generate(f"anthropic/{name}", "Hi", config=config)) == ["ignored_option"]
    assert claude.bodies[0].keys() & {"temperature", "top_p", "top_k", "seed"} == kept


def test_a_reply_that_may_be_long_is_fetched_as_a_stream(claude):
    assert modelhook.generate(MODEL, "Hi", config={"max_output_tokens": 64000}).text
    assert claude.bodies[0]["stream"] is True


def test_a_history_is_cached_and_its_prefix_stays_the_same(claude):
    claude.replies = [message(thinking("Hm."), "One.")]
    chat = modelhook.Chat(MODEL)
    for words in "abc":
        chat.send(words)
    first, second, third = claude.bodies
    assert "cache_control" not in first
    assert second["cache_control"] == third["cache_control"] == MARKER
    assert third["messages"][:3] == second["messages"]


def test_what_different_questions_share_is_marked_for_the_cache(claude):
    examples = [Message.user("2+2"), Message.model("4")]
    modelhook.generate(MODEL, [PDF, "Why?"], system="Be brief.", messages=examples, config={"cache": "1h"})
    modelhook.generate(MODEL, "Why?", messages=examples, tools=[weather], config={"cache": False})
    body, uncached = claude.bodies
    marked = body["system"][0], body["messages"][1]["content"][0], body["messages"][2]["content"][0], body
    assert [each["cache_control"] for each in marked] == [{**MARKER, "ttl": "1h"}] * 4
    assert "cache_control" not in json.dumps(uncached)


def test_attachments_in_a_prompt_and_in_a_result(claude):
    def look():
        return modelhook.ToolOutput("Here.", media=[PNG, PDF])

    claude.replies = [message(tool_use("look"))]
    notes = Media("text/markdown", "Blåbær".encode("utf-16"), name="notes.md")
    linked = [Media.from_url(f"https://example.com/{name}") for name in ("a.pdf", "picture")]
    modelhook.generate(MODEL, [PNG, PDF, notes, *linked, "And?"], tools=[look])
    prompt, _, results = (turn["content"] for turn in claude.bodies[1]["messages"])
    assert [each["type"] for each in prompt] == ["image", "document", "document", "document", "image", "text"]
    assert prompt[1]["source"]["data"] == "JVBERi0xLjQ="
    assert (prompt[2]["title"], prompt[2]["source"]["data"]) == ("notes.md", "Blåbær")
    assert [each["type"] for each in results[0]["content"]] == ["text", "image", "document"]


def test_a_history_from_elsewhere_is_made_acceptable(claude):
    call = ToolCall("notes.create", {}, "functions.notes:0")
    history = [
        Message.user("a", "\n", "b"),
        Message.model(modelhook.Thinking("Unsigned."), "\n\n", call),
        Message.tool(call.result("", is_error=True)),
        Message.system("Be brief."),
    ]
    reply = modelhook.generate(MODEL, "Next.", messages=history)
    assert kinds(reply) == ["foreign_history", "system_moved"]
    first, second, third = (turn["content"] for turn in claude.bodies[0]["messages"])
    assert ([each["text"] for each in first], len(second), third[0]["is_error"]) == (["a\n", "b"], 1, True)


def test_a_tool_that_anthropic_would_refuse_is_translated_and_back(claude, call):
    got = []
    either = [{"properties": {"id": {"type": kind}}, "required": ["id"]} for kind in ("integer", "string")]
    wanted = {"properties": {"$top": {"type": "integer"}, "_top": {}}, "required": ["$top"], "oneOf": either}
    tool = Tool("notes.find", "", wanted, lambda **arguments: got.append(arguments))
    claude.replies = [
        message(tool_use("notes_find", _top_2=3, id="toolu_1") | {"input": {"_top_2": 3, "id": 1}})
    ]
    call(MODEL, "Hi", tools=[tool], tool_choice="notes.find")
    assert got == [{"$top": 3, "id": 1}]
    assert claude.bodies[0]["tool_choice"] == {"type": "tool", "name": "notes_find"}
    assert claude.bodies[1]["messages"][1]["content"][0]["input"] == {"_top_2": 3, "id": 1}


class Cat(BaseModel):
    kind: Literal["cat"]
    born: date | None = None


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    minimum: Annotated[int, Field(ge=1)]


class Tree(BaseModel):
    children: list["Tree"]


def test_a_schema_is_fitted_and_its_other_rules_still_hold(claude):
    claude.replies = [message(json.dumps({"pet": {"kind": "dog"}, "minimum": each})) for each in (0, 2)]
    reply = modelhook.generate(MODEL, [PDF, "Hi"], output=Home, tools=["url_context"])
    assert (reply.output.minimum, kinds(reply)) == (2, [])
    sent = claude.bodies[0]["output_config"]["format"]["schema"]
    assert [each["additionalProperties"] for each in (sent, *sent["$defs"].values())] == [False] * 3
    assert sent["properties"]["pet"].keys() <= {"anyOf", "title"}
    assert "minimum" not in sent["properties"]["minimum"]
    assert '"minimum": 1' in sent["properties"]["minimum"]["description"]


@pytest.mark.parametrize(
    ("wanted", "answer"),
    [
        (dict[str, int], '{"a": 1}'),
        (Tree, '{"children": []}'),
        (list[Any], "[1]"),
        (tuple[int, str], '[1, "a"]'),
    ],
)
def test_a_schema_that_cannot_be_enforced_goes_in_the_prompt(claude, wanted, answer):
    claude.replies = [message(answer)]
    assert kinds(modelhook.generate(MODEL, "Hi", output=wanted)) == ["output_schema"]
    assert "output_config" not in claude.bodies[0]
    assert "follows this schema" in claude.bodies[0]["system"]


def test_so_does_one_that_the_server_finds_too_large(claude):
    claude.replies = [refusal(400, "The compiled grammar is too large, which would..."), message("[1]")]
    reply = modelhook.generate(MODEL, "Hi", output=list[int])
    assert (reply.output, kinds(reply)) == ([1], ["output_schema"])
    assert ["output_config" in each for each in claude.bodies] == [True, False]


def test_built_in_tools_by_name_and_as_objects(claude):
    modelhook.generate(MODEL, "Hi", tools=["web_search", "url_context", "code_execution", weather])
    typed = [
        WebSearch(max_uses=2, allowed_domains="yr.no", country="NO"),
        WebFetch(max_content_tokens=9),
        CodeExecution(),
    ]
    modelhook.generate("anthropic/claude-haiku-4-5", "Hi", tools=typed)
    bare, (search, fetch, code) = (each["tools"] for each in claude.bodies)
    assert [each["name"] for each in bare] == ["weather", "web_search", "web_fetch", "code_execution"]
    assert (search["allowed_domains"], search["user_location"]["country"]) == (["yr.no"], "NO")
    assert (fetch["max_content_tokens"], code["type"]) == (9, "code_execution_20250825")
    for bad in {"max_uses": 0}, {"allowed_domains": ["a"], "blocked_domains": ["b"]}:
        with pytest.raises(ConfigError):
            WebSearch(**bad)


def test_tokens_are_counted_without_generating(claude):
    short = modelhook_anthropic.count_tokens(MODEL, "Hi")
    tools = [Tool("notes.find"), "web_search"]
    assert modelhook_anthropic.count_tokens(MODEL, [PDF, "Hi"], system="Be brief.", tools=tools) > short > 0


async def test_every_page_of_models_is_listed(claude):
    claude.replies = [(200, {"data": [{"id": name}], "has_more": name == "a"}) for name in "ab"]
    assert [each.id for each in await modelhook.Registry().list_models("anthropic")] == [
        "anthropic/a",
        "anthropic/b",
    ]
