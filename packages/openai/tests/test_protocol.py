"""What goes over the wire, against a loopback stand-in."""

import json
import pickle

import pytest
from faulty import FaultyServer, status
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import validate
from pydantic import BaseModel

import modelhook
import modelhook_openai as openai
from modelhook import Media, Message, Retry, Usage
from modelhook_openai._config import Server
from modelhook_openai._encode import encode
from modelhook_openai._output import Unwrapper, as_object

MODEL = "openai/test"
ONCE = {"middleware": [Retry(1)]}
SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2ln"}}}


@pytest.fixture
def server(monkeypatch):
    with FaultyServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
        monkeypatch.setenv("OPENAI_API_KEY", "environment-key")
        yield server


@pytest.fixture
def other():
    with FaultyServer() as server:
        yield server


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


def test_openai_itself_gets_its_own_name_for_the_length_limit():
    model = openai.model("test")
    request = modelhook.Request(model, [], openai.GenerationConfig(max_output_tokens=5), model.registry)
    body, _ = encode(request, "test", Server("", "api.openai.com", "", None))
    assert body == {"model": "test", "messages": [], "max_completion_tokens": 5}


def test_media_that_the_protocol_cannot_carry_is_refused(server):
    model = openai.define_model("test", modelhook.Capabilities(media=True), registry=modelhook.Registry())
    with pytest.raises(modelhook.UnsupportedError, match="only images"):
        modelhook.generate(model, Media("audio/wav", b"wav"))
    with pytest.raises(modelhook.UnsupportedError, match="model's turn"):
        modelhook.generate(
            model, "And?", messages=[Message.user("Draw"), Message.model(Media("image/png", b"x"))]
        )
    assert not server.requests


def test_opaque_data_on_a_call_and_its_message_goes_back_as_it_came(server, call):
    whole = {"tool_calls": [fragment("now", "", id="a", **SIGNATURE)], "state": "s", "audio": None}
    deltas = [*calls(fragment("now", "", id="a"), SIGNATURE), {"state": "s", "audio": None}]
    server.actions += [answer(whole, deltas), answer({"content": "Noon"})]
    first = call(MODEL, "Time?", tools=[now], tool_choice="now", run_tools=False)
    assert server.requests[0].json["tool_choice"] == {"type": "function", "function": {"name": "now"}}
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


class Node(BaseModel):
    children: list["Node"]


def test_an_output_that_is_no_object_travels_inside_one(server, call):
    text = '{"value": [{"children": [{"children": []}]}]}'
    server.actions.append(answer({"content": text}, [{"content": each} for each in text]))
    assert call(MODEL, "Go", output=list[Node]).output == [Node(children=[Node(children=[])])]
    sent = server.requests[0].json["response_format"]["json_schema"]["schema"]
    assert sent["type"] == "object"
    validate(json.loads(text), sent)


def test_a_reference_to_the_root_follows_it_into_the_wrapper():
    validate({"value": [[], [[]]]}, as_object({"type": "array", "items": {"$ref": "#"}}))


VALUES = st.recursive(
    st.none() | st.integers() | st.text('} "{a'),
    lambda inner: st.lists(inner) | st.dictionaries(st.just("value"), inner),
)


@settings(derandomize=True, deadline=None)
@given(VALUES, st.integers(1, 9), st.sampled_from([None, 2]))
def test_a_value_is_unwrapped_however_it_is_cut(value, size, indent):
    text, unwrapper = json.dumps({"value": value}, indent=indent) + "\n", Unwrapper()
    pieces = [unwrapper.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert json.loads("".join(pieces) + unwrapper.flush()) == value


def test_embeddings_are_put_in_the_order_of_their_texts(server):
    data = [{"index": 1, "embedding": [1.0]}, {"index": 0, "embedding": [0.0]}]
    server.actions.append(status(200, json.dumps({"data": data}).encode()))
    assert modelhook.embed(MODEL, ["a", "b"]) == [[0.0], [1.0]]
    assert server.requests[0].json == {"model": "test", "input": ["a", "b"]}


@pytest.mark.parametrize(
    ("config", "own", "reached", "key"),
    [
        ({}, {}, "server", "environment-key"),
        ({"base_url": "server"}, {}, "server", "environment-key"),
        ({"api_key": "config-key"}, {}, "server", "config-key"),
        ({"api_key": "config-key"}, {"api_key": "own-key"}, "server", "own-key"),
        ({"base_url": "other"}, {}, "other", None),
        ({"base_url": "other", "api_key": "config-key"}, {}, "other", "config-key"),
        ({}, {"base_url": "other"}, "other", None),
        ({"api_key": "config-key", "http_client": object()}, {"base_url": "other"}, "other", None),
        ({"api_key": "config-key"}, {"base_url": "other", "api_key": "own-key"}, "other", "own-key"),
    ],
)
def test_a_key_goes_only_to_the_server_that_it_was_given_for(server, other, config, own, reached, key):
    servers = {"server": server, "other": other}

    def placed(given):
        return given | {name: f"{servers[given[name]].url}/v1" for name in given.keys() & {"base_url"}}

    registry = modelhook.Registry()
    openai.init(openai.Config(**placed(config)), registry=registry)
    modelhook.generate(openai.define_model("test", registry=registry, **placed(own)), "Hi")
    assert servers[reached].requests[0].headers["authorization"] == (key and f"Bearer {key}")


def test_without_a_key_or_a_server_the_error_says_what_to_set():
    with pytest.raises(modelhook.AuthError, match="OPENAI_API_KEY"):
        Server.of(modelhook.Registry(), openai.Config())


@pytest.mark.parametrize(
    "url", ["", "localhost:8000", "http://me:secret@host/v1", "http://host/v1?key=secret"]
)
def test_a_bad_base_url_is_refused_without_being_shown(url):
    with pytest.raises(modelhook.ConfigError, match="base URL") as error:
        openai.define_model("test", base_url=url, registry=modelhook.Registry())
    assert "secret" not in str(error.value)


def test_a_model_with_its_own_server_and_name_pickles(other):
    model = openai.define_model("near", base_url=other.url, served_as="far", registry=modelhook.Registry())
    assert modelhook.generate(pickle.loads(pickle.dumps(model)), "Hello").text == "Hello"
    assert other.requests[0].json["model"] == "far"
