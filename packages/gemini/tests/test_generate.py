"""Requests, replies and errors, against the stand-in."""

import base64
import pickle
from typing import Literal

import pytest
from gemini_standin import Raw, Turn
from gemini_standin import call as calls
from pydantic import BaseModel

import modelhook
import modelhook_gemini
from modelhook import Capabilities, Media, Message, Retry, Thinking, ToolCall, Usage
from modelhook_gemini import Config

MODEL = "gemini/gemini-4-hydrogen"
ONCE = {"middleware": [Retry(attempts=1)]}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def parts(request, index):
    return request.body["contents"][index]["parts"]


def signatures(request, index):
    return [part.get("thoughtSignature") for part in parts(request, index)]


def test_every_public_name_loads():
    assert all(getattr(modelhook_gemini, name) for name in modelhook_gemini.__all__)


def test_a_plain_call_sends_no_defaults(gemini, call):
    gemini.queue("Hello there")
    reply = call(MODEL, "Hi", system="Be brief.")
    assert (reply.text, reply.finish_reason, reply.raw_finish_reason) == ("Hello there", "stop", "STOP")
    [request] = gemini.requests
    assert request.path.startswith("/v1beta/models/gemini-4-hydrogen:")
    assert request.body == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
    }


def test_only_a_stream_uses_the_streaming_endpoint(gemini):
    gemini.default = "a b"
    modelhook.generate(MODEL, "Hi")
    with modelhook.stream(MODEL, "Hi") as stream:
        assert [chunk.text for chunk in stream if chunk.text] == ["a ", "b"]
    assert [request.stream for request in gemini.requests] == [False, True]


def test_usage_counts_thinking_and_tool_prompts_once(gemini, call):
    usage = {"promptTokenCount": 10, "toolUsePromptTokenCount": 5, "thoughtsTokenCount": 7}
    gemini.queue(Turn("a b c", usage=usage | {"candidatesTokenCount": 3, "cachedContentTokenCount": 4}))
    assert call(MODEL, "Hi").usage == Usage(15, 10, 7, 4)


def test_thinking_is_kept_apart_and_goes_back(gemini, call):
    gemini.queue([{"text": "Let me see", "thought": True}, "Four"], "Yes")
    reply = call("gemini/gemini-2.5-flash", "2+2?", config={"include_thoughts": True})
    assert (reply.thinking, reply.text, len(reply.parts)) == ("Let me see", "Four", 2)
    call("gemini/gemini-2.5-flash", "Sure?", messages=reply.messages)
    assert parts(gemini.requests[1], 1) == [{"text": "Let me see", "thought": True}, {"text": "Four"}]


def test_parallel_calls_keep_ids_signatures_and_order(gemini, call):
    gemini.queue([calls("add", a=1, b=2), calls("add", a=3, b=4)], "3 and 7")
    reply = call(MODEL, "Add", tools=[add])
    sent = gemini.requests[1]
    assert [bool(each) for each in signatures(sent, 1)] == [True, False]
    assert [part["functionResponse"] for part in parts(sent, 2)] == [
        {"id": made.id, "name": "add", "response": {"output": total}}
        for made, total in zip(reply.messages[1].tool_calls, (3, 7), strict=True)
    ]
    assert not reply.adjustments


def test_an_id_that_the_server_never_gave_is_not_sent(gemini):
    gemini.queue(calls("add", a=1, b=2), "3")
    reply = modelhook.generate("gemini/gemini-2.5-flash", "Add", tools=[add])
    assert reply.messages[1].tool_calls[0].id
    assert b'"id"' not in gemini.requests[1].data


@pytest.mark.parametrize("model", [MODEL, "gemini/gemini-2.5-flash"])
def test_foreign_calls_get_the_placeholder_and_foreign_thinking_is_left_out(gemini, model):
    made = [ToolCall("add", {"a": 1, "b": n}, f"c{n}") for n in (1, 2)]
    history = [
        Message.user("Add"),
        Message.model(Thinking("hm"), *made),
        Message.tool(*(c.result(2) for c in made)),
    ]
    gemini.queue("Done")
    reply = modelhook.generate(model, messages=history, tools=[add])
    assert {each.kind for each in reply.adjustments} == {"placeholder_signature", "foreign_history"}
    assert gemini.requests[0].data.count(b"skip_thought_signature_validator") == 1
    assert len(parts(gemini.requests[0], 1)) == 2


def test_a_signature_never_goes_to_the_other_backend(gemini):
    gemini.queue(calls("add", a=1, b=2), "3")
    first = modelhook.generate(MODEL, "Add", tools=[add], run_tools=False)
    registry = modelhook.Registry()
    modelhook_gemini.init(Config(gemini.key, vertex=True, base_url=gemini.url), registry=registry)
    reply = modelhook.generate(MODEL, messages=first.messages, tools=[add], registry=registry)
    assert gemini.requests[1].path.startswith("/v1beta1/publishers/google/models/")
    assert [each.kind for each in reply.adjustments] == ["placeholder_signature"]


def test_unknown_parts_and_fields_survive_saving(gemini, call):
    turn = [
        {"hologram": {"depth": 3}, "thoughtSignature": "AAAA"},
        {"text": "Look", "tone": "warm", "thoughtSignature": "BBBB"},
        {
            "inlineData": {"mimeType": "image/png", "data": "AAEC"},
            "thought": True,
            "thoughtSignature": "CCCC",
        },
        {
            "functionCall": {"name": "add", "args": {"a": 1, "b": 2}, "id": "x", "new": 1},
            "thoughtSignature": "DDDD",
        },
    ]
    gemini.queue(turn, "3")
    reply = call(MODEL, "Go", tools=[add], run_tools=False)
    assert (reply.text, reply.media) == ("Look", [])
    call(MODEL, messages=modelhook.load_messages(modelhook.dump_messages(reply.messages)), tools=[add])
    assert parts(gemini.requests[1], 1) == turn


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("required", {"mode": "ANY"}),
        ("add", {"mode": "ANY", "allowedFunctionNames": ["add"]}),
        ("none", {"mode": "NONE"}),
    ],
)
def test_tool_choice(gemini, choice, sent):
    gemini.queue("No" if choice == "none" else calls("add", a=1, b=2))
    modelhook.generate(MODEL, "Add", tools=[add], tool_choice=choice, run_tools=False)
    assert gemini.requests[0].body["toolConfig"] == {"functionCallingConfig": sent}


def test_results_with_errors_references_and_media(gemini):
    def fetch(kind: str):
        if kind == "error":
            raise modelhook.ToolError("No such thing")
        return {"items": [{"$ref": "#/a"}]} if kind == "ref" else Media.from_bytes(PNG)

    gemini.queue([calls("fetch", kind=kind) for kind in ("error", "ref", "image")], "Done")
    modelhook.generate(MODEL, "Go", tools=[fetch])
    error, ref, image = (part["functionResponse"] for part in parts(gemini.requests[1], 2))
    assert error["response"] == {"error": "No such thing"}
    assert ref["response"] == {"output": '{"items":[{"$ref":"#/a"}]}'}
    assert base64.b64decode(image["parts"][0]["inlineData"]["data"]) == PNG


def test_media_goes_inline_or_by_url(gemini):
    gemini.queue("A cat")
    modelhook.generate(MODEL, ["What?", PNG, Media.from_url("https://youtu.be/abc")])
    assert parts(gemini.requests[0], 0)[1:] == [
        {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(PNG).decode()}},
        {"fileData": {"fileUri": "https://youtu.be/abc"}},
    ]


def test_a_drawn_image_goes_back_signed_for_editing(gemini, call):
    drawn = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(PNG).decode()}}
    gemini.queue(drawn, drawn)
    config = {"response_modalities": ["image"], "aspect_ratio": "16:9"}
    reply = call("gemini/gemini-3-pro-image", "Draw", config=config)
    assert reply.media[0].data == PNG
    call("gemini/gemini-3-pro-image", "Bluer", messages=reply.messages)
    first, second = gemini.requests
    assert first.body["generationConfig"] == {
        "responseModalities": ["IMAGE"],
        "imageConfig": {"aspectRatio": "16:9"},
    }
    assert signatures(second, 1)[0]


def test_every_option_reaches_the_wire(gemini):
    gemini.queue("Hi")
    config = modelhook_gemini.GenerationConfig(
        temperature=0,
        top_p=0.5,
        top_k=3,
        max_output_tokens=9,
        stop_sequences=["x"],
        seed=0,
        thinking_budget=0,
        media_resolution="low",
        safety_settings={"HARM_CATEGORY_HARASSMENT": "BLOCK_NONE", "hate_speech": "off"},
        extra_body={"generationConfig": {"responseLogprobs": True}},
    )
    modelhook.generate("gemini/gemini-2.5-flash", "Hi", config=config)
    body = gemini.requests[0].body
    assert body["generationConfig"] == {
        **{"temperature": 0, "topP": 0.5, "topK": 3, "maxOutputTokens": 9, "stopSequences": ["x"], "seed": 0},
        **{"thinkingConfig": {"thinkingBudget": 0}, "mediaResolution": "MEDIA_RESOLUTION_LOW"},
        "responseLogprobs": True,
    }
    assert [tuple(each.values()) for each in body["safetySettings"]] == [
        ("HARM_CATEGORY_HARASSMENT", "BLOCK_NONE"),
        ("HARM_CATEGORY_HATE_SPEECH", "OFF"),
    ]


def test_extra_body_displaces_no_tool_or_option(gemini):
    gemini.queue("Hi")
    extra = {
        "tools": [{"urlContext": {}}],
        "generation_config": {"thinking_config": {"thinking_level": "LOW"}},
    }
    extra["tool_config"] = {"include_server_side_tool_invocations": True}
    modelhook.generate(MODEL, "Hi", tools=[add], config={"include_thoughts": True, "extra_body": extra})
    [request] = gemini.requests
    assert (len(request.body["tools"]), request.functions[0]["name"]) == (2, "add")
    assert request.body["generationConfig"] == {
        "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "LOW"}
    }


def test_the_defaults_of_a_config_subclass_are_sent(gemini):
    class Short(modelhook_gemini.GenerationConfig):
        max_output_tokens: int = 9

    gemini.queue("Hi")
    modelhook.generate(MODEL, "Hi", config=Short())
    assert gemini.requests[0].body["generationConfig"] == {"maxOutputTokens": 9}


def test_an_ignored_sampling_option_is_reported(gemini):
    gemini.queue("Hi")
    reply = modelhook.generate(MODEL, "Hi", config={"temperature": 0, "thinking_level": "XHIGH"})
    assert gemini.requests[0].body["generationConfig"] == {"thinkingConfig": {"thinkingLevel": "XHIGH"}}
    assert "temperature" in str(reply.adjustments[0])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gemini-4-argon", {"config": {"thinking_level": "xhigh"}}, "low, medium, high"),
        ("gemini-2.5-pro", {"config": {"thinking_level": "low"}}, "Use thinking_budget"),
        ("gemini-4-neon", {"config": {"thinking_budget": 5}}, "Use thinking_level"),
        ("gemini-helium", {"config": {"thinking_budget": 5, "thinking_level": "low"}}, "not both"),
        ("gemini-helium", {"config": {"safety_settings": {"rudeness": "off"}}}, "harassment"),
        ("gemini-helium", {"config": {"cached_content": "c"}, "system": "x"}, "belong in the cache"),
        ("gemini-helium", {"tools": [modelhook.Tool(f"t{n}") for n in range(513)]}, "at most 512"),
        ("gemini-helium", {"tools": [modelhook.Tool("t", parameters={"allOf": 3})]}, "wrong kind"),
        ("gemini-nano-banana-2.1", {"tools": [add]}, "does not take tools"),
        ("gemini-embedding-2", {}, "does not generate"),
    ],
)
def test_what_google_would_refuse_is_refused_first(gemini, name, options, message):
    with pytest.raises((modelhook.UnsupportedError, modelhook.ConfigError), match=message):
        modelhook.generate(f"gemini/{name}", "Hi", **options)
    assert not gemini.requests


def test_a_new_name_is_modern_until_defined_otherwise(gemini):
    registry = modelhook.Registry()
    assert modelhook_gemini.model("gemini-lithium", registry=registry).capabilities.server_with_custom_tools
    defined = modelhook_gemini.define_model("gemini-lithium", Capabilities(tools=False), registry=registry)
    assert defined.capabilities.multiturn
    with pytest.raises(modelhook.UnsupportedError):
        modelhook.generate("gemini/gemini-lithium", "Hi", tools=[add], registry=registry)


def test_a_model_name_stays_in_its_place_in_the_url(gemini):
    gemini.default = "Hi"
    modelhook.generate("gemini/files?x=1#y", "Hi")
    assert (gemini.requests[0].path, gemini.requests[0].query) == (
        "/v1beta/models/files?x=1#y:generateContent",
        {},
    )


def test_a_late_system_message_is_moved_with_a_note(gemini):
    gemini.queue("Oui")
    reply = modelhook.generate(MODEL, "Well?", messages=[Message.user("Hi"), Message.system("French")])
    assert [each.kind for each in reply.adjustments] == ["system_moved"]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


def test_old_models_run_tools_first_and_format_afterwards(gemini):
    gemini.queue(calls("add", a=4, b=5), "Nine lives", '{"kind": "cat", "lives": 9}')
    assert modelhook.generate("gemini/gemini-2.5-pro", "Go", tools=[add], output=Cat).output.lives == 9


def test_continuation_goes_on_until_the_end(gemini, call):
    usage = {"promptTokenCount": 2, "candidatesTokenCount": 3}
    support = {"segment": {"endIndex": 3, "text": "end"}, "groundingChunkIndices": [0]}
    grounding = {"groundingChunks": [{"web": {"uri": "https://a.example"}}], "groundingSupports": [support]}
    gemini.queue(*[Turn("é ", finish="CONTINUATION", usage=usage)] * 2)
    gemini.queue(Turn("end", usage=usage, groundingMetadata=grounding))
    reply = call(MODEL, "Write")
    assert (reply.text, reply.usage, len(reply.messages)) == ("é é end", Usage(6, 9), 2)
    assert (reply.citations[0].start, reply.citations[0].end) == (4, 7)


def test_a_span_may_reach_back_over_a_continuation(gemini):
    support = {"segment": {"startIndex": 3, "endIndex": 10, "text": "the end"}, "groundingChunkIndices": [0]}
    grounding = {"groundingChunks": [{"web": {"uri": "https://a.example"}}], "groundingSupports": [support]}
    gemini.queue(Turn("é the ", finish="CONTINUATION"), Turn("end", groundingMetadata=grounding))
    [citation] = modelhook.generate(MODEL, "Write").citations
    assert (citation.start, citation.end) == (2, 9)


def test_media_may_come_unpadded_in_either_alphabet(gemini):
    gemini.queue({"inlineData": {"mimeType": "image/png", "data": "-/8"}})
    assert modelhook.generate(MODEL, "Draw").media[0].data == b"\xfb\xff"


def test_endless_continuation_stops(gemini):
    gemini.default = Turn("a", finish="CONTINUATION")
    with pytest.raises(modelhook.IncompleteReplyError, match="64 requests") as caught:
        modelhook.generate(MODEL, "Write")
    assert caught.value.partial.text == "a" * len(gemini.requests) == "a" * 64


def test_text_at_the_length_limit_is_returned(gemini, call):
    gemini.queue(Turn("One two", finish="MAX_TOKENS"))
    assert call(MODEL, "Count").finish_reason == "length"


def test_a_limit_spent_on_thinking_says_so(gemini, call):
    gemini.queue(Turn(finish="MAX_TOKENS", usage={"promptTokenCount": 1, "thoughtsTokenCount": 255}))
    with pytest.raises(modelhook.ReplyError, match=r"255 tokens of thinking\. Raise max_output_tokens"):
        call(MODEL, "Think")


def test_a_blocked_prompt_is_an_error_and_is_not_retried(gemini, call):
    gemini.default = Raw(
        {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 4}}
    )
    with pytest.raises(modelhook.BlockedError) as caught:
        call(MODEL, "Hi")
    assert (caught.value.reason, caught.value.usage, len(gemini.requests)) == ("SAFETY", Usage(4), 1)


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("RECITATION", modelhook.BlockedError),
        ("MALFORMED_FUNCTION_CALL", modelhook.MalformedReplyError),
        ("A_NEW_REASON", modelhook.ReplyError),
    ],
)
def test_a_bad_ending_raises_with_what_arrived(gemini, call, reason, kind):
    gemini.queue(Turn("So far", finish=reason, finishMessage="Here is why"))
    with pytest.raises(kind, match=f"{reason}: Here is why") as caught:
        call(MODEL, "Hi", **ONCE)
    assert (caught.value.reason, caught.value.partial.text) == (reason, "So far")
    assert caught.value.usage.output_tokens


def test_a_later_stop_does_not_undo_a_block(gemini):
    endings = [{"content": {"parts": [{"text": "a"}]}, "finishReason": each} for each in ("SAFETY", "STOP")]
    gemini.queue(Raw.sse([{"candidates": [each]} for each in endings]))
    with pytest.raises(modelhook.BlockedError):
        modelhook.generate(MODEL, "Hi")


def test_media_that_comes_by_reference_is_media_and_goes_back(gemini):
    drawn = {"fileData": {"fileUri": "gs://b/a.png", "mimeType": "image/png"}, "thoughtSignature": "AAAA"}
    gemini.queue(drawn, "Yes")
    reply = modelhook.generate(MODEL, "Draw")
    modelhook.generate(MODEL, "Good?", messages=reply.messages)
    assert (reply.media[0].url, parts(gemini.requests[1], 1)) == ("gs://b/a.png", [drawn])


def test_a_malformed_call_is_asked_for_again(gemini, call):
    gemini.queue(Raw({"candidates": [{"content": {}, "finishReason": "MALFORMED_FUNCTION_CALL"}]}), "Fine")
    assert call(MODEL, "Hi", middleware=[Retry(delay=0)]).text == "Fine"


@pytest.mark.parametrize(
    ("turn", "kind"),
    [
        (Turn("So far", calls("add", a=1, b=2), finish=None), modelhook.IncompleteReplyError),
        (Turn("So far", calls("add", a=1, b=2), error=Raw.error(503)), modelhook.ProviderError),
    ],
)
def test_a_broken_stream_raises_with_what_arrived(gemini, turn, kind):
    gemini.queue(turn)
    with pytest.raises(kind) as caught, modelhook.stream(MODEL, "Hi", tools=[add]) as stream:
        list(stream)
    assert (caught.value.partial.text, len(caught.value.partial.tool_calls)) == ("So far", 1)
    assert len(gemini.requests) == 1


@pytest.mark.parametrize(
    "body",
    [
        5,
        {"candidates": [None]},
        {"candidates": [{"content": {"parts": [{"text": 5}]}, "finishReason": "STOP"}]},
        {"candidates": [{"content": {"parts": [{"functionCall": 5}]}, "finishReason": "STOP"}]},
        {"candidates": [{"content": {"parts": [{"functionCall": {}}]}, "finishReason": "STOP"}]},
        {"candidates": [{"content": {"parts": [{"text": "a"}]}}], "usageMetadata": ["promptTokenCount"]},
    ],
)
def test_a_reply_of_the_wrong_shape_is_malformed(gemini, body):
    gemini.queue(Raw(body if isinstance(body, dict) else str(body)))
    with pytest.raises(modelhook.MalformedReplyError):
        modelhook.generate(MODEL, "Hi", **ONCE)


def test_the_wait_in_the_body_is_honoured(gemini, call):
    gemini.queue(Raw.error(429, retry_delay="0.01s"), "Hi", Raw.error(429, retry_delay="7200s"))
    assert call(MODEL, "Hi", middleware=[Retry(delay=100)], timeout=20).text == "Hi"
    with pytest.raises(modelhook.RateLimitError) as caught:
        call(MODEL, "Hi")
    assert (caught.value.retry_after, len(gemini.requests)) == (7200, 3)


@pytest.mark.parametrize("key", ["", "wrong-key-123"])
def test_a_missing_or_bad_key_says_what_to_set(gemini, monkeypatch, key):
    monkeypatch.setenv("GEMINI_API_KEY", key)
    with pytest.raises(modelhook.AuthError, match="GEMINI_API_KEY") as caught:
        modelhook.generate(MODEL, "Hi")
    assert b"wrong-key" not in pickle.dumps(caught.value)
    assert "wrong-key" not in repr(Config())


async def test_a_key_that_no_header_can_carry_is_refused(gemini, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "clé€")
    for attempt in modelhook_gemini.AsyncStores().list, modelhook.live("gemini/gemini-3.8-live").__aenter__:
        with pytest.raises(modelhook.ConfigError, match="non-ASCII"):
            await attempt()


def test_other_refusals_are_typed(gemini):
    gemini.missing_models.add("gemini-0")
    with pytest.raises(modelhook.NotFoundError, match="modelhook models gemini"):
        modelhook.generate("gemini/gemini-0", "Hi")
    gemini.queue(
        Raw.error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8).")
    )
    with pytest.raises(modelhook.ContextLengthError):
        modelhook.generate(MODEL, "Hi")


def test_the_environment_is_read_as_the_sdk_reads_it(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "second")
    monkeypatch.setenv("GOOGLE_API_KEY", "first\n")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    assert (Config().api_key, Config().project, Config("mine").api_key) == ("first", None, "mine")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "True")
    assert (Config().api_key, Config().project, Config().issuer) == (None, "p", "gemini/vertex")
    assert Config("express").project is None


def test_vertex_renews_and_sends_its_credentials(gemini):
    from google.auth import credentials, exceptions

    class Dummy(credentials.Credentials):
        renewals = 0

        def refresh(self, request):
            self.renewals += 1
            if self.renewals > 1:
                raise exceptions.RefreshError("It was revoked.")
            self.token = gemini.key

    dummy, registry = Dummy(), modelhook.Registry()
    config = Config(project="p", location="europe-west4", credentials=dummy, base_url=gemini.url)
    modelhook_gemini.init(config, registry=registry)
    gemini.default = "Hi"
    for _ in range(2):
        modelhook.generate(MODEL, "Hi", registry=registry)
    assert gemini.requests[1].path.startswith("/v1beta1/projects/p/locations/europe-west4/publishers/google/")
    assert modelhook_gemini.count_tokens(MODEL, "Hi", system="Be brief.", registry=registry) > 1
    dummy.token = None
    with pytest.raises(modelhook.AuthError, match="revoked"):
        modelhook.generate(MODEL, "Hi", registry=registry)
