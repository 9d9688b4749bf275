import asyncio
import base64

import ollama
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import modelhook
import modelhook_ollama
from modelhook import Capabilities, Media, Message, Thinking, UnsupportedError, Usage
from modelhook.adapters import ThinkingSplitter

MODEL = "ollama/test"
CALL = {"tool_calls": [{"id": "call_x", "function": {"name": "get_order", "arguments": {"order_id": "7"}}}]}
IMAGE = Media("image/png", b"\x89PNG")


class Order(BaseModel):
    status: str


def get_order(order_id: str) -> str:
    """Look up an order."""
    return "shipped"


def test_a_reply_takes_one_request_and_the_model_is_asked_about_once(server, call):
    server.say("Hel", "lo")
    reply = call(MODEL, "Hi", system="Be brief.", messages=[Message.user("A"), Message.model("B")])
    assert (reply.text, reply.usage, reply.finish_reason, reply.adjustments) == (
        "Hello",
        Usage(7, 3),
        "stop",
        [],
    )
    assert [each["role"] for each in server.chats[0]["messages"]] == ["system", "user", "assistant", "user"]
    call(MODEL, "Hi")
    assert {path: len(sent) for path, sent in server.sent.items()} == {"/api/show": 1, "/api/chat": 2}


async def test_calls_that_begin_together_ask_about_the_model_once(server):
    await asyncio.gather(*(modelhook.agenerate(MODEL, "Hi") for _ in range(10)))
    assert len(server.sent["/api/show"]) == 1


def test_a_call_ahead_of_the_last_chunk_is_run_and_keeps_its_id(server, call):
    server.say(CALL)
    reply = call(MODEL, "Where is 7?", tools=[get_order])
    assert (reply.text, reply.usage, len(server.chats)) == ("Hello", Usage(14, 6), 2)
    assert server.chats[1]["messages"][1:] == [
        {"role": "assistant", "content": "", **CALL},
        {"role": "tool", "content": "shipped", "tool_name": "get_order", "tool_call_id": "call_x"},
    ]


def test_the_format_is_left_off_until_the_tools_have_run(server):
    for piece in CALL, "It shipped.", '{"status": "shipped"}':
        server.say(piece)
    assert (
        modelhook.generate(MODEL, "Where is 7?", tools=[get_order], output=Order).output.status == "shipped"
    )
    assert [("tools" in each, "format" in each) for each in server.chats] == [(True, False)] * 2 + [
        (False, True)
    ]


def test_an_output_schema_is_shown_only_if_it_says_more_than_the_grammar(server):
    class Described(BaseModel):
        status: str = Field(description="In French.")

    for output, shown in (Order, False), (Described, True):
        server.say('{"status": "parti"}')
        reply = modelhook.generate(MODEL, "Status?", output=output)
        assert server.chats[-1]["format"]["properties"] == {"status": {"type": "string"}}
        assert (
            ("In French." in server.chats[-1]["messages"][0]["content"]) is shown is bool(reply.adjustments)
        )


def test_a_call_that_the_server_cannot_parse_is_asked_for_again(server, call):
    server.fail(500, "error parsing tool call: raw='{\"order_id\": 7', err=unexpected end of JSON input")
    server.say(CALL)
    assert call(MODEL, "Where is 7?", tools=[get_order], run_tools=False).tool_calls[0].name == "get_order"
    assert server.chats[0] != server.chats[1]


@pytest.mark.parametrize("before", ["", "Here is the call:\n\n", "Use this\n```json\n", "One moment.\n"])
def test_a_call_that_the_server_swallowed_is_asked_for_again(server, call, before):
    server.say(*before, eval_count=40)
    server.say(CALL)
    reply = call(MODEL, "Where is 7?", tools=[get_order], run_tools=False)
    assert (len(reply.tool_calls), reply.usage.output_tokens) == (1, 43)


@pytest.mark.parametrize(("text", "tokens"), [("Yes.", 40), ("Tell me the order number:", 7), ("1 2 3\n", 7)])
def test_an_answer_is_not_taken_for_a_swallowed_call(server, text, tokens):
    server.say(text, eval_count=tokens)
    assert modelhook.generate(MODEL, "Hi", tools=[get_order]).text == text


def test_every_option_is_sent_where_the_official_client_has_it(server):
    server.show |= {"capabilities": ["completion", "thinking"], "parameters": 'top_k 1\nstop   "<|end|>"'}
    own = set(modelhook_ollama.GenerationConfig.model_fields) - {"extra_body", "min_p", "response_modalities"}
    config = dict.fromkeys(own, 1) | {"think": "low", "use_mmap": False, "stop_sequences": ["END"]}
    modelhook.generate(MODEL, "Hi", config=config)
    sent = server.chats[0]
    known = ollama._types.ChatRequest(**sent).model_dump(exclude_none=True)
    assert sent == known | {"truncate": False, "shift": False}
    assert sent["options"].keys() <= ollama.Options.model_fields.keys()
    assert len(sent["options"]) == len(own) - 2
    assert sent["options"]["stop"] == ["END", "<|end|>"]


def test_extra_body_is_merged(server):
    modelhook.generate(MODEL, "Hi", config={"seed": 1, "extra_body": {"new": 1, "options": {"newer": 2}}})
    assert (server.chats[0]["new"], server.chats[0]["options"]) == (1, {"seed": 1, "newer": 2})


def test_images_go_to_a_model_with_vision(server):
    server.show["capabilities"].append("vision")
    modelhook.generate(MODEL, ["What is this?", IMAGE])
    assert server.chats[0]["messages"][0]["images"] == [base64.b64encode(IMAGE.data).decode()]
    with pytest.raises(UnsupportedError, match="application/pdf"):
        modelhook.generate(MODEL, Media("application/pdf", b"%PDF"))


def test_capabilities_that_the_user_sets_override_the_servers(server):
    can = Capabilities(media=True, tools=False)
    model = modelhook_ollama.define_model("test", can, registry=modelhook.Registry())
    assert modelhook.generate(model, IMAGE, system="Be brief.").text == "Hello"
    with pytest.raises(UnsupportedError, match="tools"):
        modelhook.generate(model, "Hi", tools=[get_order])


def test_thinking_is_its_own_part_and_goes_back(server, call):
    server.show["capabilities"].append("thinking")
    server.say({"thinking": "Let me "}, {"thinking": "see."}, "Write </think>", " there.")
    reply = call(MODEL, "Hi", config={"think": True})
    assert (reply.thinking, reply.text) == ("Let me see.", "Write </think> there.")
    call(MODEL, "More", messages=reply.messages)
    assert server.chats[1]["messages"][1]["thinking"] == "Let me see."


@pytest.mark.parametrize(
    ("show", "config", "start"),
    [
        ({}, {}, "\n<think>"),
        ({"capabilities": ["completion", "thinking"]}, {"think": False}, ""),
        ({"template": "{{ .Prompt }}<think>\n{{ end }}\n{{- end }}"}, {}, ""),
    ],
    ids=["tagged", "cannot-stop", "opened-by-template"],
)
def test_reasoning_left_in_the_text_never_reaches_the_answer(server, call, show, config, start):
    server.show |= show
    server.test_answer = ["14 * 17</think>238"], {}
    server.say(*f"{start}Is 1 < 2?</think>\n\nYes. <think> is a tag.")
    reply = call(MODEL, "Hi", config=config)
    assert (reply.thinking, reply.text) == ("Is 1 < 2?", "Yes. <think> is a tag.")


def test_a_stray_closing_tag_is_dropped(server, call):
    server.say("</", "think>\n", "Yes.")
    assert call(MODEL, "Hi").text == "Yes."


@pytest.mark.parametrize("tools", [[], [get_order]])
def test_a_model_that_can_stop_thinking_streams_at_once(server, tools):
    server.show |= {"capabilities": ["completion", "tools", "thinking"], "template": "{{ if $.Think -}}"}
    server.say("One", " two", " three")
    with modelhook.stream(MODEL, "Count", tools=tools, config={"think": False}) as stream:
        assert [chunk.text for chunk in stream] == ["One", " two", " three"]


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<", "</th", "ink>", "think>", " ", "a"])), st.booleans()
)
def test_thinking_is_split_alike_however_the_text_is_cut(pieces, unopened):
    def split(pieces):
        splitter = ThinkingSplitter(unopened)
        events = [each for text in pieces for each in ([text] if splitter.answering else splitter.feed(text))]
        events += splitter.flush()
        thought = "".join(each.text for each in events if isinstance(each, Thinking))
        return thought, "".join(each for each in events if isinstance(each, str))

    text = "".join(pieces)
    assert split(pieces) == split([text]) == split(text)
    if "think>" not in text:
        assert split(pieces) == ("", text)


def test_an_error_in_mid_stream_keeps_what_arrived(server):
    server.answer("/api/chat", {"message": {"content": "Half"}}, {"error": "the runner stopped"})
    with (
        pytest.raises(modelhook.ProviderError, match="runner") as caught,
        modelhook.stream(MODEL, "Hi") as stream,
    ):
        list(stream)
    assert caught.value.partial.text == "Half"


@pytest.mark.parametrize("ending", [{"done": False}, {"done_reason": "unload"}])
def test_a_reply_without_a_proper_end_is_an_error(server, call, ending):
    server.say("Half", **ending)
    with pytest.raises(modelhook.IncompleteReplyError):
        call(MODEL, "Hi", middleware=[modelhook.Retry(attempts=1)])


def test_a_removed_model_fails_alone_and_is_asked_about_afresh(server):
    server.fail(404, "model 'test' not found")
    with pytest.raises(modelhook.NotFoundError, match="`ollama pull test`"):
        modelhook.generate(MODEL, "Hi")
    assert modelhook.generate(MODEL, "Hi").text == "Hello"
    assert len(server.sent["/api/show"]) == 2


def test_a_lack_of_memory_is_not_retried(server):
    server.fail(500, "model requires more system memory (9 GiB) than is available (4 GiB)")
    with pytest.raises(modelhook.ProviderError, match="9 GiB"):
        modelhook.generate(MODEL, "Hi")


def test_a_reply_in_several_lines_is_read_whole_from_a_server_that_tells_nothing(server, call):
    server.show = {"model_info": {"test.context_length": None}}
    server.answer("/api/chat", *({"message": {"content": each}} for each in ("Hel", "lo")), {"done": True})
    assert call(MODEL, "Hi").text == "Hello"


@pytest.mark.parametrize("text", ["1\n2\n3\n" * 9, "1 2 3 " * 9 + "4:", "ಕನ್ನಡ" * 9 + "\n"])
def test_an_answer_of_a_token_a_byte_is_given_once(server, call, text):
    server.say(text, eval_count=len(text.encode()) + 1)
    assert (call(MODEL, "Hi", tools=[get_order]).text, len(server.chats)) == (text, 1)


@pytest.mark.parametrize("arguments", [[7], "[7]", "{broken"])
def test_a_call_whose_arguments_are_no_object_is_asked_for_again(server, call, arguments):
    broken = {"tool_calls": [{"function": {"name": "get_order", "arguments": arguments}}]}
    server.answer("/api/chat", {"message": broken, "done": True})
    server.say(CALL)
    reply = call(MODEL, "Where is 7?", tools=[get_order], run_tools=False)
    assert [each.arguments for each in reply.tool_calls] == [{"order_id": "7"}]


def test_an_answer_that_speaks_of_think_tags_is_kept_whole(server, call):
    server.show["capabilities"].append("thinking")
    text = "Wrap it in <think> and </think> tags."
    server.say(*text)
    reply = call(MODEL, "Hi", config={"think": False})
    assert (reply.thinking, reply.text) == ("", text)


@pytest.mark.parametrize(
    ("think", "pieces"), [(True, [{"thinking": "Hm."}, "Yes."]), (False, ["Hm.", "</think>", "Yes."])]
)
def test_a_model_may_think_if_the_server_lists_no_capabilities(server, call, think, pieces):
    server.show, server.test_answer = {}, (pieces, {})
    server.say(*pieces)
    reply = call(MODEL, "Hi", config={"think": think})
    assert (reply.thinking, reply.text) == ("Hm.", "Yes.")


def test_a_reply_that_the_server_stopped_for_repeating_says_so(server, call):
    server.say("print(2)", *["{}"] * 31, done=False)
    with pytest.raises(modelhook.IncompleteReplyError, match="keeps repeating"):
        call(MODEL, "Hi", middleware=[modelhook.Retry(attempts=1)])
