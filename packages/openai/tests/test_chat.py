"""Chat completions and their dialects."""

import json
from decimal import Decimal
from typing import Annotated

import pytest
from faulty import status
from pydantic import BaseModel, Field

import modelhook
import modelhook_openai as openai
from modelhook import Media, Message, Retry, Usage

MODEL = "openai/test"
ONCE = {"middleware": [Retry(1)]}
SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2ln"}}}


def events(*chunks):
    return status(200, "".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode())


def answer(message, deltas=None, reason="stop", **rest):
    """Sends `message` whole, or as `deltas` to a request for a stream."""

    def action(handler):
        if not handler.streamed:
            body = {"choices": [{"message": message, "finish_reason": reason}], **rest}
            return handler.answer(200, json.dumps(body).encode())
        chunks = [{"choices": [{"delta": each}], **rest} for each in deltas or [message]]
        ending = {"choices": [{"delta": {}, "finish_reason": reason}]}
        return events(*chunks, ending, {"choices": [], **rest})(handler)

    return action


def fragment(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def calls(*fragments):
    return [{"tool_calls": [each]} for each in fragments]


def now() -> str:
    """Tell the time."""
    return "noon"


def test_a_request_holds_the_conversation_images_and_options(server):
    server.actions.append(answer({"content": "A cat"}))
    prompt = ["What?", Media("image/png", b"png"), Media.from_url("https://example.com/cat")]
    config = {"max_output_tokens": 5, "stop_sequences": ["x"], "temperature": 0, "extra_body": {"min_p": 0.1}}
    history = [Message.user("Hi"), Message.model("Hello")]
    modelhook.generate("openai/org/name", prompt, system="Be brief.", messages=history, config=config)
    [request] = server.requests
    assert request.path == "/v1/chat/completions"
    images = [
        {"type": "image_url", "image_url": {"url": url}}
        for url in ("data:image/png;base64,cG5n", "https://example.com/cat")
    ]
    assert request.json == {
        "model": "org/name",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": "Hello"},
            {"role": "user", "content": [{"type": "text", "text": "What?"}, *images]},
        ],
        **{"max_tokens": 5, "stop": ["x"], "temperature": 0, "min_p": 0.1},
    }


def test_opaque_data_on_a_call_and_its_message_goes_back_as_it_came(server, call):
    whole = {"tool_calls": [fragment("now", "", id="a", **SIGNATURE)], "state": "s", "audio": None}
    deltas = [*calls(fragment("now", "", id="a"), SIGNATURE), {"state": "s", "audio": None}]
    server.actions += [answer(whole, deltas), answer({"content": "Noon"})]
    first = call(MODEL, "Time?", tools=[now], tool_choice="now", run_tools=False)
    call(MODEL, messages=modelhook.load_messages(modelhook.dump_messages(first.messages)), tools=[now])
    sent = {"type": "function", **fragment("now", "{}", id="a", **SIGNATURE)}
    assert server.requests[1].json["messages"][1:] == [
        {"role": "assistant", "content": "", "state": "s", "tool_calls": [sent]},
        {"role": "tool", "tool_call_id": "a", "content": "noon"},
    ]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_thinking_and_returns_only_to_its_own_server(server, other, call, field):
    block = {"type": "reasoning.text", "index": 0}
    whole = {field: "Hm, so", "reasoning_details": [{**block, "text": "Hm, so", "signature": "s"}]}
    deltas = [{field: text, "reasoning_details": [{**block, "text": text}]} for text in ("Hm,", " so")]
    deltas += [{"reasoning_details": [{**block, "signature": "s"}]}, {"content": "Yes"}]
    server.actions.append(answer({**whole, "content": "Yes"}, deltas))
    reply = call(MODEL, "Well?")
    assert (reply.thinking, reply.text) == ("Hm, so", "Yes")
    assert call(MODEL, "More", messages=reply.messages).adjustments == []
    assert server.requests[1].json["messages"][1] == {"role": "assistant", "content": "Yes", **whole}
    elsewhere = openai.define_model("test", base_url=other.url, registry=modelhook.Registry())
    [note] = call(elsewhere, "More", messages=reply.messages).adjustments
    assert note.kind == "foreign_history"
    assert other.requests[0].json["messages"][1] == {"role": "assistant", "content": "Yes"}


@pytest.mark.parametrize(("output", "text"), [(None, "7"), (int, '{"value": 7}')])
def test_reasoning_in_tags_stays_out_of_the_answer(server, call, output, text):
    pieces = ["<thi", "nk>Hm</th", "ink>\n", text]
    server.actions.append(answer({"content": "".join(pieces)}, [{"content": each} for each in pieces]))
    reply = call(MODEL, "Well?", output=output)
    assert (reply.thinking, reply.text) == ("Hm", "7")


@pytest.mark.parametrize(
    "fragments",
    [
        [
            *(fragment("f", '{"n"', id="a", index=0), fragment("f", "", id="b", index=1)),
            *(fragment(None, '{"n": 2}', index=1), fragment(None, ": 1}", index=0)),
        ],
        [fragment("f", '{"n": 1}', id="a", index=0), fragment("f", '{"n": 2}', id="b", index=0)],
        [fragment("f", '{"n"'), fragment(None, ": 1}"), fragment("f", {"n": 2})],
        [fragment("f", '{"n"', id="a"), fragment("f", ": 1}", id="a"), fragment("f", '{"n": 2}', id="b")],
    ],
    ids=["interleaved", "one index for all", "no index or id", "name and id repeated"],
)
def test_streamed_fragments_join_into_their_calls(server, fragments):
    server.actions.append(answer(None, calls(*fragments)))
    with modelhook.stream(MODEL, "Go", tools=[modelhook.Tool("f")]) as stream:
        list(stream)
    assert [(each.name, each.arguments) for each in stream.response.tool_calls] == [
        ("f", {"n": 1}),
        ("f", {"n": 2}),
    ]


@pytest.mark.parametrize(
    ("message", "reason", "error", "text"),
    [
        ({"content": None, "refusal": "I cannot."}, "stop", modelhook.BlockedError, "I cannot"),
        ({"content": "So"}, "content_filter", modelhook.BlockedError, "content filter"),
        ({"content": "So"}, None, modelhook.IncompleteReplyError, "no finish reason"),
        ({"content": "So"}, "abort", modelhook.IncompleteReplyError, "abort"),
        ({"content": [{"type": "text"}]}, "stop", modelhook.MalformedReplyError, "unexpected shape"),
        (*calls(fragment("now", '{"a')), "stop", modelhook.MalformedReplyError, "not valid JSON"),
        (*calls(fragment("now", "")), "length", modelhook.ReplyError, "Raise max_output_tokens"),
    ],
)
def test_an_unusable_reply_is_a_typed_error(server, call, message, reason, error, text):
    server.actions.append(answer(message, reason=reason))
    with pytest.raises(error, match=text):
        call(MODEL, "Go", tools=[now], **ONCE)


def test_an_error_inside_a_stream_keeps_its_type_and_hides_the_key(server):
    server.actions.append(events({"error": {"code": 429, "message": "environment-key is busy"}}))
    with pytest.raises(modelhook.RateLimitError, match=r"\[key\] is busy"):
        list(modelhook.stream(MODEL, "Go", **ONCE))


@pytest.mark.parametrize(
    ("code", "name", "error"),
    [
        (400, "context_length_exceeded", modelhook.ContextLengthError),
        (429, "insufficient_quota", modelhook.RateLimitError),
    ],
)
def test_an_overflow_or_a_spent_quota_is_not_retried(server, code, name, error):
    server.default = status(code, json.dumps({"error": {"message": "No.", "code": name}}).encode())
    with pytest.raises(error):
        modelhook.generate(MODEL, "Go")
    assert len(server.requests) == 1


def test_usage_is_counted_once_and_sources_are_kept(server, call):
    details = {
        "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens_details": {"reasoning_tokens": 3},
    }
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15, **details}
    source = {"type": "url_citation", "url_citation": {"url": "https://example.com", "title": "Example"}}
    server.actions.append(answer({"content": "So", "annotations": [source]}, reason="length", usage=usage))
    reply = call(MODEL, "Go")
    assert (reply.usage, reply.finish_reason) == (Usage(10, 5, 3, 4), "length")
    assert [each.url for each in reply.citations] == ["https://example.com"]


def completion(reason="stop", usage=None, **message):
    return {"choices": [{"message": message or {"content": "So"}, "finish_reason": reason}], "usage": usage}


CALLING = completion(**calls(fragment("now", "{}", id="a"))[0])
LOCAL = {"url": "http://localhost:8000/v1", "name": "granite"}


class Answer(BaseModel):
    city: str


def test_a_request_to_openai_fits_its_sdk(canned, fits_sdk):
    made = canned(CALLING, api="chat", can=modelhook.Capabilities(media=True, tools_with_output=True))
    prompt = ["What?", Media("image/png", b"x"), Media("application/pdf", b"x"), Media("audio/wav", b"x")]
    config = {"max_output_tokens": 50, "verbosity": "low", "service_tier": "flex"}
    options = {"tools": [now], "tool_choice": "now", "run_tools": False, "output": Answer}
    modelhook.generate(made.model, prompt, config=config, **options)
    [body] = made.bodies
    fits_sdk(body)
    assert (body["max_completion_tokens"], body["store"]) == (50, False)
    assert body["tool_choice"] == {"type": "function", "function": {"name": "now"}}
    assert body["tools"][0]["function"]["strict"] is body["response_format"]["json_schema"]["strict"] is True
    with pytest.raises(modelhook.UnsupportedError, match="application/zip"):
        modelhook.generate(made.model, Media("application/zip", b"x"))


def test_a_server_that_may_be_llama_cpp_gets_a_named_choice_as_its_only_tool(canned):
    made = canned(CALLING, **LOCAL)
    modelhook.generate(
        made.model, "Go", tools=[modelhook.Tool("other"), now], tool_choice="now", run_tools=False
    )
    [body] = made.bodies
    assert (body["tool_choice"], [each["function"]["name"] for each in body["tools"]]) == (
        "required",
        ["now"],
    )


@pytest.mark.parametrize("text", ["Hello", "Hello " * 50])
def test_a_call_that_the_server_did_not_force_is_forced_by_a_schema(canned, call, text):
    made = canned(completion(content=text), completion(content='{"name": "now", "arguments": {}}'), **LOCAL)
    reply = call(made.model, "Say hi", tools=[now], tool_choice="now", run_tools=False)
    assert (reply.text, [each.name for each in reply.tool_calls]) == ("", ["now"])
    assert "tool_choice" in [each.kind for each in reply.adjustments]
    assert "response_format" in made.bodies[1]


class Codes(BaseModel):
    plain: Annotated[str, Field(pattern=r"^[A-Z]{2}\d+$")]
    hard: Annotated[str, Field(pattern=r"\w+-\w+", max_length=5000)]


def test_limits_that_crash_a_local_engine_go_in_words_and_are_still_checked(canned):
    bad, good = (completion(content=json.dumps({"plain": "AB1", "hard": each})) for each in ("a", "a-b"))
    made = canned(bad, good, **LOCAL)
    assert modelhook.generate(made.model, "Go", output=Codes).output.hard == "a-b"
    sent = made.bodies[0]["response_format"]["json_schema"]["schema"]["properties"]
    assert sent["plain"]["pattern"] == "^[A-Z]{2}[0-9]+$"
    assert not sent["hard"].keys() & {"pattern", "maxLength"}
    assert "5000" in json.dumps(made.bodies[0]["messages"])


def test_mistral_gets_names_ids_and_options_that_it_takes(canned):
    made = canned(
        [{"choices": [{"delta": {"content": "So"}, "finish_reason": "stop"}]}],
        url="https://api.mistral.ai/v1",
    )
    call = modelhook.ToolCall("notes.create", {}, "call_1")
    history = [Message.user("Go"), Message.model(call), Message.tool(call.result("done"))]
    list(modelhook.stream(made.model, "And?", messages=history, config={"seed": 1}))
    [body] = made.bodies
    [sent] = body["messages"][1]["tool_calls"]
    assert (sent["function"]["name"], len(sent["id"]), sent["id"].isalnum()) == ("notes_create", 9, True)
    assert body["messages"][2]["tool_call_id"] == sent["id"]
    assert [each["role"] for each in body["messages"][2:]] == ["tool", "assistant", "user"]
    assert body.keys() == {"model", "messages", "random_seed", "stream"}


@pytest.mark.parametrize(
    ("given", "read"), [("null", {}), (None, {}), ('""', {}), ("[]", {}), (json.dumps('{"n": 1}'), {"n": 1})]
)
def test_arguments_are_read_however_they_are_spelt(canned, given, read):
    made = canned(completion(**calls(fragment("f", given, id="a"))[0]), **LOCAL)
    assert modelhook.generate(made.model, "Go", tools=[modelhook.Tool("f")]).tool_calls[0].arguments == read


def test_a_spoken_reply_is_its_transcript_and_its_sound(canned):
    audio = {"id": "a1", "data": "AAAAAA==", "transcript": "Hello."}
    made = canned(completion(content=None, audio=audio), url="https://openrouter.ai/api/v1")
    reply = modelhook.generate(made.model, "Speak")
    assert (reply.text, reply.media) == ("Hello.", [Media("audio/pcm;rate=24000", bytes(4))])


def test_a_generated_image_is_media_and_the_conversation_goes_on(canned):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
    made = canned(completion(content="", images=[image]), url="https://openrouter.ai/api/v1")
    reply = modelhook.generate(made.model, "Draw")
    assert reply.media == [Media("image/png", b"png")]
    modelhook.generate(made.model, "Bluer", messages=reply.messages)
    assert image in made.bodies[1]["messages"][2]["content"]


@pytest.mark.parametrize(
    ("status", "words", "overflow"),
    [
        (400, "the request exceeds the available context size, try increasing it", True),
        (500, "Context size has been exceeded.", True),
        (500, "input (900 tokens) is too large to process. increase the physical batch size", True),
        (400, "The decoder prompt (length 9) is longer than the maximum model length of 8.", True),
        (400, "prompt is too long: 9 tokens > 8 maximum", True),
        (400, "Input is too long for requested model.", True),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", True),
        (400, "This model's maximum prompt length is 8 but the request contains 9 tokens.", True),
        (400, "Please reduce the length of the messages or completion.", True),
        (
            400,
            "The number of tokens to keep from the initial prompt is greater than the context length",
            True,
        ),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8.", True),
        (400, "Your request exceeded model token limit: 8", True),
        (400, "Range of input length should be [1, 8]", True),
        (400, "Prompt contains 9 tokens, too large for model with 8 maximum context length", True),
        (429, "You exceeded your token limit for this minute", False),
        (400, "Invalid 'tools[0].name': string too long.", False),
        (500, "context deadline exceeded", False),
    ],
)
def test_an_overflow_is_known_in_any_words(canned, status, words, overflow):
    made = canned((status, {"error": {"message": words}}), **LOCAL)
    with pytest.raises(modelhook.ProviderError) as error:
        modelhook.generate(made.model, "Go", **ONCE)
    assert (error.type is modelhook.ContextLengthError) == overflow


def test_a_call_that_groq_refuses_is_asked_for_again(canned):
    made = canned((400, {"error": {"code": "tool_use_failed", "message": "Bad call"}}), completion(), **LOCAL)
    assert modelhook.generate(made.model, "Go", middleware=[Retry(2, 0)]).text == "So"


def test_an_error_tells_what_the_upstream_of_a_router_said(canned):
    raw = json.dumps({"error": {"message": "prompt is too long for secret-key"}})
    made = canned((400, {"error": {"message": "Provider returned error", "metadata": {"raw": raw}}}), **LOCAL)
    with pytest.raises(modelhook.ContextLengthError, match=r"too long for \[key\]"):
        modelhook.generate(made.model, "Go")


def test_a_proxy_that_wants_the_newer_name_for_the_limit_gets_it(canned):
    made = canned(
        (400, {"error": {"message": "Use 'max_completion_tokens' instead."}}), completion(), **LOCAL
    )
    modelhook.generate(made.model, "Go", config={"max_output_tokens": 5})
    assert made.bodies[1].keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("where", "mark", "more", "cost"),
    [
        (LOCAL, "fp_ollama", {}, 0),
        (LOCAL, "fp_123", {}, None),
        (LOCAL | {"headers": {"server": "llama.cpp"}}, "b1", {}, 0),
        (LOCAL | {"name": "qwen3:480b-cloud"}, "fp_ollama", {}, None),
        ({"url": "https://ollama.com/v1", "name": "qwen3"}, "fp_ollama", {}, None),
        (
            LOCAL,
            None,
            {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}},
            Decimal("0.3"),
        ),
        (LOCAL, None, {"cost_in_usd_ticks": 5 * 10**9}, Decimal("0.5")),
    ],
)
def test_only_an_engine_on_this_machine_is_free(canned, where, mark, more, cost):
    reply = completion(usage={"prompt_tokens": 1, "completion_tokens": 1, **more}) | {
        "system_fingerprint": mark
    }
    assert modelhook.generate(canned(reply, **where).model, "Go").usage.cost == cost


@pytest.mark.parametrize(
    ("prompt", "content", "thinking"),
    [
        ("Hi", "Two, I count.</think>\n\nYes.", "Two, I count."),
        ("What is </think>?", "A </think> tag.", ""),
        ("Hi", "End it with `</think>`.", ""),
        ("Hi", '{"tag": "a</think>"}', ""),
    ],
)
def test_reasoning_with_only_a_closing_tag_stays_out_of_a_whole_reply(canned, prompt, content, thinking):
    body = {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}
    reply = modelhook.generate(canned(body, url="http://engine.test/v1", name="qwen3").model, prompt)
    assert (reply.thinking, reply.text) == (thinking, "Yes." if thinking else content)


def test_a_stream_with_untagged_reasoning_fails_once_and_is_then_held(canned):
    def chunks(*texts, reason="stop"):
        ending = {"choices": [{"delta": {}, "finish_reason": reason}]}
        return [*({"choices": [{"delta": {"content": text}}]} for text in texts), ending]

    def shown():
        return "".join(chunk.text for chunk in modelhook.stream(model, "Hi"))

    reasoned = chunks("Two, I", " count.</th", "ink>\n\nYes", ".")
    replies = reasoned, reasoned, chunks("Just", " yes."), chunks("Two, I", reason="length")
    model = canned(*replies, url="http://engine.test/v1", name="reasons-in-text").model
    with pytest.raises(modelhook.MalformedReplyError, match="reasoned in its answer"):
        shown()
    assert [shown(), shown()] == ["Yes.", "Just yes."]
    with pytest.raises(modelhook.ReplyError, match="before it answered"):
        shown()
