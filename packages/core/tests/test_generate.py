import asyncio
import threading
import time

import pytest

import modelhook
from modelhook import (
    Capabilities,
    Finish,
    Media,
    Message,
    ProviderData,
    Retry,
    Text,
    Thinking,
    ToolCall,
    Usage,
)
from modelhook.adapters import with_output_schema, with_system_role
from modelhook_mock import scripted

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def define(generate, **options):
    return modelhook.Registry().define_model("test", "model", generate, **options)


def noop():
    """Does nothing."""


def test_echo(call):
    reply = call("mock/echo", "Hello there", system="Be brief.")
    assert (reply.text, reply.finish_reason, reply.model) == ("Hello there", "stop", "mock/echo")
    assert reply.usage == Usage(4, 2)
    assert reply.messages == [
        Message.system("Be brief."),
        Message.user("Hello there"),
        Message.model("Hello there"),
    ]


def test_text_that_stops_at_the_length_limit_is_returned(call):
    reply = call("mock/echo", "one two three", config={"max_output_tokens": 2})
    assert (reply.text, reply.finish_reason) == ("one two ", "length")


def test_passing_a_conversation_back_keeps_one_system_message():
    first = modelhook.generate("mock/echo", "a", system="S")
    same = modelhook.generate("mock/echo", "b", system="S", messages=first.messages)
    other = modelhook.generate("mock/echo", "b", system="T", messages=first.messages)
    assert [each.text for each in same.messages] == ["S", "a", "a", "b", "b"]
    assert same.adjustments == []
    assert other.messages[0].text == "T"
    assert [each.kind for each in other.adjustments] == ["system_replaced"]


def test_media_from_a_path_or_bytes_is_typed_by_content(tmp_path):
    (path := tmp_path / "CAT.JPG").write_bytes(PNG)
    reply = modelhook.generate("mock/echo", ["look", path, PNG])
    assert [each.mime_type for each in reply.media] == ["image/png", "image/png"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Media.from_path("no-such-file.png"), "Cannot read"),
        (lambda: Media.from_bytes(b""), "empty"),
        (lambda: Media.from_bytes(b"\x01\x02"), "mime_type"),
        (lambda: Media.from_url("file:///etc/hosts"), "from_path"),
        (lambda: modelhook.generate("mock/echo"), "Give a prompt"),
        (lambda: modelhook.generate("mock/echo", ""), "empty"),
        (lambda: modelhook.generate("mock/echo", "hi", system=PNG), "only text"),
        (lambda: ToolCall("shot").result("done", PNG), "Media objects"),
        (lambda: Media.from_bytes("cat.png"), "not str"),
        (lambda: modelhook.generate("mock/echo", 3), "not int"),
        (lambda: modelhook.generate("mock/echo", messages=[{"role": "user"}]), "not dict"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(modelhook.InputError, match=cause):
        make()


@pytest.mark.parametrize(
    ("options", "capability"),
    [
        ({"messages": [Message.user("a"), Message.model("b")]}, "multiturn"),
        ({"system": "x"}, "system_role"),
        ({"prompt": Media.from_bytes(PNG)}, "media"),
        ({"tools": [noop]}, "tools"),
        ({"output": int}, "output_schema"),
    ],
)
def test_what_is_not_declared_is_refused_before_the_call(call, options, capability):
    model = scripted("never", capabilities=Capabilities())
    with pytest.raises(modelhook.UnsupportedError, match=capability):
        call(model, **{"prompt": "hi", **options})
    assert model.requests == []


def test_media_types_and_urls_are_checked():
    model = scripted(capabilities=Capabilities(media=("image/*",)))
    with pytest.raises(modelhook.UnsupportedError, match="application/pdf"):
        modelhook.generate(model, b"%PDF-1.4 ...")
    with pytest.raises(modelhook.UnsupportedError, match="media_urls"):
        modelhook.generate(model, Media.from_url("https://example.com/a.png"))


class Other(modelhook.GenerationConfig):
    flavour: str = "plain"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"temperature": "0.5"}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"max_output_tokens": True}, "max_output_tokens"),
        ({"stop_sequences": "END"}, "stop_sequences"),
        (Other(), "Other"),
    ],
)
def test_bad_options_are_refused(config, cause):
    with pytest.raises(modelhook.ConfigError, match=cause):
        modelhook.generate("mock/echo", "hi", config=config)


def test_the_common_config_fits_any_model():
    model = scripted("ok")
    modelhook.generate(model, "hi", config=modelhook.GenerationConfig(seed=3))
    assert model.requests[0].config.seed == 3


def test_deltas_join_but_signed_parts_stay_apart(call):
    signed = Text("", provider_data=ProviderData("mock", {"signature": "s"}))
    reply = call(scripted([Thinking("h"), Thinking("m"), "a", "b", signed, "c"]), "hi")
    assert reply.messages[-1].parts == (Thinking("hm"), Text("ab"), signed, Text("c"))
    assert (reply.text, reply.thinking) == ("abc", "hm")


def test_a_provider_never_sees_the_data_of_another():
    theirs = ProviderData("other", {"signature": "s"})
    past = Message.model(modelhook.Opaque(provider_data=theirs), Text("a", provider_data=theirs))
    model = scripted("ok")
    reply = modelhook.generate(model, "more", messages=[Message.user("hi"), past])
    assert model.requests[0].messages[1] == Message.model("a")
    assert reply.messages[1] == past
    assert [each.kind for each in reply.adjustments] == ["foreign_history"]


@pytest.mark.parametrize("turn", [[], [" \n"], [Thinking("hm")], [modelhook.ServerToolResult("search")]])
def test_an_empty_reply_is_never_a_success(call, turn):
    with pytest.raises(modelhook.MalformedReplyError, match="empty"):
        call(scripted(turn), "hi", middleware=[Retry(attempts=1)])


def test_thinking_that_uses_up_the_limit_says_so():
    model = scripted([Usage(1, 256, thinking_tokens=256), Finish("length")])
    with pytest.raises(modelhook.ReplyError, match=r"256 tokens of thinking.*max_output_tokens"):
        modelhook.generate(model, "hi")


def test_an_error_carries_what_arrived(call):
    with pytest.raises(modelhook.BlockedError) as caught:
        call(scripted(["So ", "far", Usage(3, 2), modelhook.BlockedError("no")]), "hi")
    assert caught.value.partial.text == "So far"
    assert caught.value.messages == [Message.user("hi")]
    assert caught.value.usage == Usage(3, 2)


def test_a_plain_generator_is_a_model(call):
    threads = set()

    def blocking(request):
        for letter in "abc":
            threads.add(threading.get_ident())
            yield letter

    assert call(define(blocking), "hi").text == "abc"
    assert len(threads) == 1


def test_plugin_faults_are_typed():
    async def returns(request):
        return "text"

    for model in define(returns), scripted([KeyError("x")]), scripted([3]), scripted(lambda _: Usage(None)):
        with pytest.raises(modelhook.PluginError):
            modelhook.generate(model, "hi")


def test_the_deadline_stops_and_closes_the_model(call):
    closed = []

    async def stalls(request):
        try:
            yield "a"
            await asyncio.Event().wait()
        finally:
            closed.append(True)

    with pytest.raises(modelhook.DeadlineError) as caught:
        call(define(stalls), "hi", timeout=0.2)
    assert closed == [True]
    assert caught.value.messages == [Message.user("hi")]


def test_leaving_a_stream_closes_the_model_through_careless_middleware():
    closed = []

    async def endless(request):
        try:
            while True:
                yield "a"
        finally:
            closed.append(True)

    async def careless(request, call_next):
        async for event in call_next(request):
            yield event

    with modelhook.stream(define(endless), "hi", middleware=[careless]) as stream:
        next(iter(stream))
    assert closed == [True]
    with pytest.raises(modelhook.InputError, match="not read to its end"):
        _ = stream.response


def test_a_chunk_is_delivered_before_the_model_blocks():
    made = []

    async def slow(request):
        for letter in "abc":
            made.append(letter)
            yield letter
            time.sleep(0.01)

    assert [(chunk.text, made[-1]) for chunk in modelhook.stream(define(slow), "hi")] == list(
        zip("abc", "abc", strict=True)
    )


def test_the_system_role_adapter():
    inner = scripted("ok")

    async def generate(request):
        async for event in inner.generate(request):
            yield event

    model = define(with_system_role(generate), capabilities=Capabilities(system_role=True, multiturn=True))
    reply = modelhook.generate(model, "hi", system="Be brief.")
    assert [each.role for each in inner.requests[0].messages] == ["user", "model", "user"]
    assert reply.messages[0] == Message.system("Be brief.")
    assert [each.kind for each in reply.adjustments] == ["system_role"]


def test_the_output_schema_adapter():
    inner = scripted("```json\n[1]\n```")
    model = define(with_output_schema(inner.generate), capabilities=Capabilities(output_schema=True))
    assert modelhook.generate(model, "hi", output=list[int]).output == [1]
    assert '"integer"' in inner.requests[0].messages[0].text


def test_chat_keeps_history_in_every_style():
    chat = modelhook.Chat("mock/echo", system="S")
    chat.send("a")
    list(chat.stream("b"))
    asyncio.run(chat.asend("c"))
    assert "".join(each.text for each in chat.messages) == "Saabbcc"


def test_chat_trims_only_when_asked():
    chat = modelhook.Chat("mock/echo", system="S", keep=1)
    for prompt in "abc":
        chat.send(prompt)
    assert "".join(each.text for each in chat.messages) == "Sbbcc"


def test_chat_keeps_finished_tools_after_an_error_and_resumes():
    down = modelhook.ProviderError("down")
    chat = modelhook.Chat(scripted(down, ToolCall("noop"), down, "done"), tools=[noop])
    for roles in [], ["user", "model", "tool"]:
        with pytest.raises(modelhook.ProviderError):
            chat.send("go")
        assert [each.role for each in chat.messages] == roles
    assert chat.send().text == "done"


def test_embed_batches_in_order_and_retries_a_batch():
    sizes = []

    async def function(request):
        sizes.append(len(request.texts))
        if len(sizes) == 2:
            raise modelhook.RateLimitError("wait", retry_after=0)
        return [[float(text)] for text in request.texts]

    model = define(
        None, embedder=modelhook.Embedder(function, batch_size=2), capabilities=Capabilities(embed=True)
    )
    assert modelhook.embed(model, map(str, range(5))) == [[0], [1], [2], [3], [4]]
    assert sizes == [2, 2, 2, 1]
    with pytest.raises(modelhook.InputError, match="list"):
        modelhook.embed(model, "one")


def test_chat_reports_each_step_before_the_next_begins():
    saved, seen_by_tool = [], []
    tool = modelhook.Tool("peek", function=lambda: seen_by_tool.append(saved[-1][-1].tool_results[0].content))
    chat = modelhook.Chat(scripted(ToolCall("peek"), "done"), tools=[tool], on_change=saved.append)
    chat.send("go")
    assert "may have taken effect" in seen_by_tool[0]
    assert saved[-1] == chat.messages


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": 0}, "config={'temperature'"),
        ({"tool": []}, "Did you mean 'tools'"),
        ({"middleware": [Retry]}, "instance"),
        ({"registry": "mine"}, "Registry"),
        ({"messages": 3}, "not int"),
        ({"timeout": "5"}, "timeout"),
    ],
)
def test_a_wrong_argument_names_the_fix(call, options, cause):
    with pytest.raises(modelhook.ModelhookError, match=cause):
        call("mock/echo", "hi", **options)


def test_a_stream_that_was_closed_early_does_not_pass_for_finished():
    stream = modelhook.stream("mock/echo", "one two three")
    assert next(iter(stream)).text == "one "
    with pytest.raises(modelhook.InputError, match="closed before its end"):
        list(stream)


def test_chat_holds_its_output_type_and_its_tools_for_every_call():
    model = scripted("1", "2")
    chat = modelhook.Chat(model, output=int, tools=iter([noop]))
    assert [chat.send(prompt).output for prompt in "ab"] == [1, 2]
    assert [len(each.tools) for each in model.requests] == [1, 1]


def test_chat_counts_a_formatting_turn_with_its_exchange():
    can = Capabilities(tools=True, multiturn=True, output_schema=True)
    chat = modelhook.Chat(scripted("One.", "1", "Yes.", capabilities=can), tools=[noop], keep=1)
    chat.send("How many?", output=int)
    chat.send("Sure?")
    assert chat.messages[0].text == "How many?"


def test_a_signature_that_follows_thinking_signs_it(call):
    stamp = ProviderData("mock", {"signature": "s"})
    closing = Thinking("", provider_data=stamp)
    reply = call(scripted([Thinking("Let me "), Thinking("see."), closing, closing, "ok"]), "hi")
    assert reply.messages[-1].parts == (Thinking("Let me see.", provider_data=stamp), closing, Text("ok"))


def test_a_plugin_can_say_that_an_empty_reply_is_valid(call):
    model = scripted(["", modelhook.Finish(allow_empty=True)], "ok")
    reply = call(model, "Transcribe this silence")
    assert (reply.text, len(model.requests)) == ("", 1)
    assert call(model, "Go on", messages=reply.messages).text == "ok"
