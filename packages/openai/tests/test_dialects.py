"""The looser ways in which servers spell calls, thinking, counts and overflows."""

import pytest

import modelhook
import modelhook_anthropic

ELSEWHERE = "https://example.test/v1"


def whole(usage=None, **message):
    return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        ([("a", "f", "{}"), (None, None, '{"n":'), (None, None, "1}")], [("f", {"n": 1})]),
        ([("a", "f", '{"n":1}'), ("a", "f", '{"n":1}')], [("f", {"n": 1})]),
        ([("a", "f", '{"n":'), ("a", "f", "{}"), ("a", "f", "}"), ("a", "f", "")], [("f", {"n": {}})]),
        ([(None, "f", "{}"), (None, "g", "{}")], [("f", {}), ("g", {})]),
        ([("0", "f", "{}"), ("0", "g", "{}")], [("f", {}), ("g", {})]),
        ([(None, "f", '{"n":1}'), (None, "f", '{"n":2}')], [("f", {"n": 1}), ("f", {"n": 2})]),
        ([("0", "f", '{"n":1}'), ("0", "f", '{"n":2}')], [("f", {"n": 1}), ("f", {"n": 2})]),
    ],
)
def test_streamed_calls_that_share_an_index_are_told_apart(canned, fragments, calls):
    deltas = [
        {"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}]}
        for id, name, arguments in fragments
    ]
    chunks = [{"choices": [{"delta": each}]} for each in deltas] + [{"choices": [{"finish_reason": "stop"}]}]
    made = canned(chunks, url=ELSEWHERE, headers={"content-type": "text/event-stream"})
    reply = modelhook.generate(made.model, "Go", run_tools=False)  # and this server streams unasked
    assert [(each.name, each.arguments) for each in reply.tool_calls] == calls
    assert len({each.id for each in reply.tool_calls}) == len(calls)


@pytest.mark.parametrize(
    "message",
    [
        {"content": "So", "thinking": "Hm"},
        {"content": "So", "reasoning": {"text": "Hm"}},
        {
            "content": [
                {"type": "reasoning", "summary": [{"text": "Hm"}]},
                {"type": "output_text", "text": "So"},
            ]
        },
    ],
)
def test_thinking_is_read_in_any_shape(canned, message):
    reply = modelhook.generate(canned(whole(**message), url=ELSEWHERE).model, "Go")
    assert (reply.thinking, reply.text) == ("Hm", "So")


@pytest.mark.parametrize(
    "counts",
    [{"prompt_token_details": {"cached_tokens": 4}}, {"prompt_tokens_details": {"cache_read_tokens": 4}}],
)
def test_cached_tokens_are_read_under_other_names(canned, counts):
    made = canned(whole({"prompt_tokens": 9, **counts}, content="So"), url=ELSEWHERE)
    assert modelhook.generate(made.model, "Go").usage.cached_tokens == 4


@pytest.mark.parametrize(
    ("words", "overflows"),
    [
        ("too many tokens: total number of tokens in the prompt cannot exceed 4081", True),
        ("prompt token count of 9 exceeds the limit of 8", True),
        ("invalid params, context window exceeds limit", True),
        ("Your request exceeded model token limit: 8192", True),
        ("input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000", True),
        ("max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens", False),
        ("image exceeds 5 MB maximum", False),
    ],
)
def test_an_overflow_is_known_in_the_same_words_on_every_protocol(canned, words, overflows):
    made = canned((400, {"error": {"message": words}}), url=ELSEWHERE)
    where = {"base_url": ELSEWHERE, "http_client": made.client, "registry": modelhook.Registry()}
    for model in made.model, modelhook_anthropic.define_model("test", **where):
        with pytest.raises(modelhook.ProviderError) as raised:
            modelhook.generate(model, "Go")
        assert (raised.type is modelhook.ContextLengthError) == overflows


@pytest.mark.parametrize("url", ["https://api.openai.com/v1", "https://openrouter.ai/api/v1"])
def test_a_schema_that_openai_would_refuse_is_translated(canned, url):
    pair = {"type": "array", "prefixItems": [{"type": "number"}] * 2}
    either = [{"properties": {"at": pair}, "required": ["at"]}, {"properties": {"city": {"type": "string"}}}]
    made = canned((400, {"error": "No."}), url=url)
    with pytest.raises(modelhook.ProviderError):
        modelhook.generate(
            made.model, "Go", tools=[modelhook.Tool("find", "", {"type": "object", "oneOf": either})]
        )
    [tool] = made.bodies[0]["tools"]
    sent = tool.get("function", tool)["parameters"]
    assert sent.keys() == {"type", "properties", "description"}
    assert sent["properties"] == {"at": {**pair, "items": {}}, "city": {"type": "string"}}
    assert '"required":["at"]' in sent["description"]
