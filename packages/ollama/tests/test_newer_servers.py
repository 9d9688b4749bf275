"""Cloud models, Jinja templates, think levels and sound, on the stand-in."""

import asyncio
import base64

import pytest
from pydantic import BaseModel

import modelhook
import modelhook_ollama
from modelhook import ContextLengthError, MalformedReplyError, Media, Retry, UnsupportedError

MODEL = "ollama/test"
THINKS = {"capabilities": ["completion", "tools", "thinking"]}
CALL = {"tool_calls": [{"function": {"name": "get_order", "arguments": {"order_id": "7"}}}]}
SWITCH = (
    "{%- if enable_thinking is defined and enable_thinking is false %}{{- '<think></think>' }}{%- endif %}"
)
CLOUD = [
    ("ollama/test:cloud", {}),
    ("ollama/test:120b-cloud", {}),
    ("ollama/renamed", {"remote_host": "https://ollama.com:443"}),
]
RAMBLES = ["Ten times 17 is"], {"done_reason": "length"}
UNENFORCED = [*CLOUD, (MODEL, {"details": {"format": "safetensors"}})]


class Order(BaseModel):
    whereabouts: str


def get_order(order_id: str) -> str:
    """Look up an order."""
    return "shipped"


def get_time() -> str:
    """Tell the time."""
    return "noon"


def chunks(prompt="Hi", **options):
    with modelhook.stream(MODEL, prompt, **options) as stream:
        return [chunk.text for chunk in stream if chunk.text], stream.response


@pytest.mark.parametrize(("model", "show"), UNENFORCED)
def test_a_schema_that_the_server_would_ignore_goes_in_the_prompt(server, model, show):
    server.show |= show
    server.say('```json\n{"whereabouts": "Oslo"}\n```')
    assert modelhook.generate(model, "Where?", output=Order).output == Order(whereabouts="Oslo")
    assert "whereabouts" in server.chats[0]["messages"][-1]["content"]


@pytest.mark.parametrize(("model", "show"), UNENFORCED)
def test_a_call_that_cannot_be_forced_is_asked_for_and_checked(server, model, show):
    server.show |= show
    options = {"tools": [get_order, get_time], "tool_choice": "get_order", "run_tools": False}
    server.say("On it.", CALL)
    assert modelhook.generate(model, "7?", **options).tool_calls[0].arguments == {"order_id": "7"}
    assert [each["function"]["name"] for each in server.chats[0]["tools"]] == ["get_order"]
    assert "Call get_order" in server.chats[0]["messages"][-1]["content"]
    with pytest.raises(MalformedReplyError, match="did not follow tool_choice"):
        modelhook.generate(model, "7?", **options, middleware=[Retry(attempts=1)])


@pytest.mark.parametrize(("model", "show"), CLOUD)
def test_an_overflow_in_the_cloud_is_sent_once(server, call, model, show):
    server.show |= show
    server.fail(400, "prompt too long; exceeded max context length by 9 tokens")
    with pytest.raises(ContextLengthError, match="20000 tokens"):
        call(model, "word " * 3000)
    assert ([each["options"] for each in server.chats], server.sent["/api/ps"]) == ([{}], [])


def test_a_long_reply_from_the_cloud_that_stops_for_length_is_kept(server):
    server.say("Long", done_reason="length", eval_count=9000)
    reply = modelhook.generate("ollama/test:cloud", "Hi", config={"num_ctx": 100})
    assert (reply.finish_reason, [each.kind for each in reply.adjustments]) == ("length", ["context_window"])


@pytest.mark.parametrize(("model", "show"), [*CLOUD, ("ollama/wordcloud", {}), ("ollama/a-cloud:7b", {})])
async def test_only_local_models_are_free(server, model, show):
    server.show |= show
    can = await modelhook.lookup_model(*model.split("/")).resolve_capabilities()
    assert can.free is ((model, show) not in CLOUD)


async def test_the_context_window_is_the_largest_that_a_call_can_get(server):
    registry = modelhook.Registry()
    modelhook_ollama.init(modelhook_ollama.Config(max_window=8192), registry=registry)
    models = [modelhook_ollama.model(name, registry=registry) for name in ("test", "test:cloud")]
    assert [(await each.resolve_capabilities()).context_window for each in models] == [8192, 20000]


@pytest.mark.parametrize(
    "show",
    [
        {"template": SWITCH},
        {"template": "{% if not thinking %}</think>{% else %}<think>{% endif %}"},
        {"thinking": {"values": [False, True]}},
        {"remote_host": "https://ollama.com:443"},
    ],
)
def test_a_model_that_can_stop_thinking_streams_at_once(server, show):
    server.show |= THINKS | show
    server.say("One", " two", " three")
    assert chunks(config={"think": False})[0] == ["One", " two", " three"]


@pytest.mark.parametrize(
    "template",
    [
        "{%- if add_generation_prompt %}\n    {{- '<|im_start|>assistant\\n<think>\\n' }}\n{%- endif %}",
        "{% if add_generation_prompt %}<|assistant|><think>\n{% endif %}",
        '{% if enable_thinking is false %}</think>{% else %}{{ "<think>" }}{% endif %}',
    ],
)
def test_reasoning_that_a_jinja_template_opens_stays_out_of_the_answer(server, call, template):
    server.show["template"] = template
    server.say(*"Is 1 < 2?</think>\n\nYes.")
    reply = call(MODEL, "Hi")
    assert (reply.thinking, reply.text) == ("Is 1 < 2?", "Yes.")


@pytest.mark.parametrize(
    "show", [THINKS, {"template": SWITCH}, THINKS | {"remote_host": "https://ollama.com"}]
)
@pytest.mark.parametrize("answer", [(["140 + 98</think>238"], {}), RAMBLES])
@pytest.mark.parametrize("prompt", ["Hi", "What is </think>?"])
def test_reasoning_stays_out_of_the_first_reply_when_the_switch_is_ignored(
    server, call, show, answer, prompt
):
    server.show |= show
    server.test_answer = answer
    server.say(*"Zuerst zähle ich.</think>\n\nYes.")
    reply = call(MODEL, prompt, config={"think": False})
    assert (reply.text, reply.thinking) == ("Yes.", "Zuerst zähle ich.")


@pytest.mark.parametrize(
    "answer", [["238"], ["</think>238"], ["<think>So.</think>238"], [{"thinking": "So."}]]
)
def test_an_answer_streams_at_once_whatever_words_it_opens_with(server, answer):
    server.show |= THINKS
    server.test_answer = answer, {}
    server.say("Okay, the user", " table")
    assert chunks(config={"think": False})[0] == ["Okay, the user", " table"]


async def test_the_question_is_put_once_and_is_paid_for(server):
    async def streamed():
        config = {"think": False, "num_ctx": 512, "max_output_tokens": 3, "stop_sequences": ["2"]}
        async with modelhook.astream(MODEL, "Hi", tools=[get_time], config=config) as stream:
            assert [chunk.text async for chunk in stream] == ["Hello"]
        return stream.response.usage.output_tokens, [each.kind for each in stream.response.adjustments]

    server.show |= THINKS
    spent = await asyncio.gather(streamed(), streamed(), streamed())
    assert sorted(spent) == [(3, []), (3, []), (6, ["think_check"])]
    question = server.chats[0]
    assert question["options"] == {"num_ctx": 512, "num_predict": 100, "temperature": 0, "stop": []}
    assert (question["think"], "tools" in question, len(server.chats)) == (False, False, 4)


def test_no_question_is_put_where_it_is_not_needed(server):
    chunks(config={"think": False})
    server.show |= THINKS
    modelhook.generate("ollama/thinker", "Hi", config={"think": False})
    with modelhook.stream("ollama/thinker", "Hi") as stream:
        list(stream)
    assert len(server.chats) == 3


@pytest.mark.parametrize(
    ("show", "config", "thought"),
    [
        ({"template": "{{ .Prompt }}<think>\n"}, {}, "Is 1 < 2? It"),
        (THINKS | {"template": "{{ .Prompt }}<think>\n"}, {"think": False}, "Is 1 < 2? It"),
        (THINKS | {"template": SWITCH}, {"think": False}, "Is 1 < 2? It"),
    ],
)
def test_reasoning_that_is_cut_off_before_its_closing_tag_is_no_answer(server, call, show, config, thought):
    server.show |= show
    server.test_answer = RAMBLES
    server.say(*thought, done_reason="length", eval_count=9)
    with pytest.raises(modelhook.ReplyError, match="length limit") as caught:
        call(MODEL, "Hi", config=config | {"max_output_tokens": 9})
    assert caught.value.partial.parts == (modelhook.Thinking(thought),)


@pytest.mark.parametrize("text", ["One, two", "We have three"])
def test_an_answer_that_is_cut_off_is_still_an_answer(server, call, text):
    server.show |= THINKS | {"template": SWITCH}
    server.say(*text, done_reason="length", eval_count=9)
    assert call(MODEL, "Hi", config={"think": False, "max_output_tokens": 9}).text == text


@pytest.mark.parametrize("config", [{"think": False}, {}])
def test_a_model_that_reasons_only_now_and_then_is_an_error_once(server, config):
    server.show |= THINKS | {"template": SWITCH}
    for _ in range(2):
        server.say(*"Is 1 < 2?</think>\n\nYes.")
    with pytest.raises(MalformedReplyError, match="reasoned in its answer"):
        chunks(config=config)
    assert "".join(chunks(config=config)[0]) == "Yes."


@pytest.mark.parametrize(
    ("prompt", "text"),
    [("Hi", "End it with `</think>`."), ("What is </think>?", "A </think> tag."), ("Hi", "Hmm.")],
)
def test_an_answer_that_only_looks_like_reasoning_is_kept(server, call, prompt, text):
    server.show |= THINKS | {"template": SWITCH}
    server.say(*text)
    assert call(MODEL, prompt, config={"think": False}).text == text


def test_think_levels_are_the_models_own(server):
    server.show |= THINKS | {"thinking": {"values": ["minimal", "xhigh"], "default": "minimal"}}
    modelhook.generate(MODEL, "Hi", config={"think": "xhigh"})
    with pytest.raises(modelhook.ConfigError, match="'minimal', 'xhigh'"):
        modelhook.generate(MODEL, "Hi", config={"think": "high"})
    reply = modelhook.generate(MODEL, "Hi", config={"think": False})
    assert [each.get("think") for each in server.chats] == ["xhigh", None]
    assert [each.kind for each in reply.adjustments] == ["think"]


def test_sound_goes_to_a_model_that_hears(server):
    server.show["capabilities"].append("audio")
    sound = Media("audio/wav", b"RIFF....WAVE")
    modelhook.generate(MODEL, ["What is this?", sound])
    assert server.chats[0]["messages"][0]["images"] == [base64.b64encode(sound.data).decode()]
    with pytest.raises(UnsupportedError, match="audio/ogg"):
        modelhook.generate(MODEL, Media("audio/ogg", b"OggS"))


def test_cached_tokens_are_counted(server, call):
    server.say("Hi", prompt_eval_cached_count=5)
    assert call(MODEL, "Hi").usage == modelhook.Usage(7, 3, cached_tokens=5)


def test_an_option_that_the_server_gave_up_is_refused_by_name(server):
    server.fail(400, "typical_p is no longer supported")
    with pytest.raises(UnsupportedError, match="typical_p"):
        modelhook.generate(MODEL, "Hi", config={"typical_p": 0.5})


@pytest.mark.parametrize(
    ("again", "text"),
    [
        (["Let me ", "look:\n", CALL], "Let me look:\n"),
        (["I will check.", CALL], "Let me look:\n"),
        (["Let me look:\n", "It shipped."], "Let me look:\nIt shipped."),
        (["It ", "shipped."], "Let me look:\nIt shipped."),
    ],
)
def test_the_preamble_of_a_swallowed_call_is_streamed_once(server, again, text):
    server.say("Let me ", "look:\n", eval_count=40)
    server.say(*again)
    texts, reply = chunks(tools=[get_order], run_tools=False)
    assert ("".join(texts), reply.text, len(reply.tool_calls)) == (text, text, int(CALL in again))


@pytest.mark.parametrize("again", ["Let me look: It shipped.", "\nLet me look: It shipped.", "It shipped."])
def test_an_answer_does_not_run_into_the_preamble_of_a_swallowed_call(server, again):
    server.say("Let me ", "look:", eval_count=40)
    server.say("Let me look:", eval_count=40)
    server.say(*again)
    assert "".join(chunks(tools=[get_order])[0]) == "Let me look: It shipped."
