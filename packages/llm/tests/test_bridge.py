"""Small llm plugins of each kind, through llm's own classes."""

import asyncio
import pickle
import traceback

import httpx
import llm
import pytest
from llm.parts import StreamEvent
from llm.plugins import pm
from pydantic import BaseModel

import modelhook
import modelhook_llm
from modelhook import Media, Message, Usage

KEY = "planted-key-123"
ONCE = [modelhook.Retry(attempts=1)]


class Scripted(llm.KeyModel):
    """Each turn is a list of what to yield, raise, or call with the response."""

    model_id, needs_key, key_env_var = "scripted", "acme", "ACME_KEY"
    can_stream = supports_tools = supports_schema = True
    attachment_types = frozenset({"image/png"})

    class Options(llm.Options):
        max_tokens: int | None = None
        stop: str | None = None
        colour: str | None = None

    def __init__(self):
        self.turns, self.seen = [], []

    def execute(self, prompt, stream, response, conversation, key):
        self.seen.append((prompt, conversation, key))
        for step in self.turns.pop(0) if self.turns else ["Hel", "lo"]:
            if isinstance(step, Exception):
                raise step
            if callable(step):
                step(response)
            else:
                yield step


class Plain(llm.Model):
    model_id, supports_conversation = "plain", False

    def execute(self, prompt, stream, response, conversation):
        yield prompt.prompt.upper()


class Slow(llm.AsyncModel):
    model_id, cancelled = "slow", False

    async def execute(self, prompt, stream, response, conversation):
        try:
            yield await asyncio.sleep(60)
        finally:
            self.cancelled = True


@pytest.fixture
def models(monkeypatch):
    class Plugin:
        scripted, slow = Scripted(), Slow()

        @llm.hookimpl
        def register_models(self, register):
            register(self.scripted, aliases=["s"])
            register(Plain())
            register(Plain(), self.slow)

    monkeypatch.setenv("ACME_KEY", KEY)
    pm.register(plugin := Plugin())
    yield plugin
    pm.unregister(plugin)


@pytest.fixture
def scripted(models):
    return models.scripted


def get_order(order_id: str) -> str:
    """Look up an order."""
    return "shipped"


def calling(response):
    response.add_tool_call(llm.ToolCall("get_order", {"order_id": "7"}, "c1"))


def test_a_reply_comes_with_its_usage_in_every_style(scripted, call):
    details = {"prompt_tokens_details": {"cached_tokens": 4}, "output_details": {"reasoning_tokens": 2}}
    scripted.turns = [["Hel", "lo", lambda response: response.set_usage(input=9, output=3, details=details)]]
    reply = call("llm/s", "Hi")
    assert (reply.text, reply.usage, reply.finish_reason) == ("Hello", Usage(9, 3, 2, 4), "stop")


def test_our_loop_runs_tools_and_old_and_new_plugins_both_see_the_history(scripted, call):
    scripted.turns = [["Looking.", calling]]
    image = Media("image/png", b"\x89PNG")
    assert call("llm/scripted", ["Where is 7?", image], system="Be brief.", tools=[get_order]).text == "Hello"
    prompt, conversation, _ = scripted.seen[1]
    assert [each.role for each in prompt.messages] == ["system", "user", "assistant", "tool"]
    earlier, _ = conversation.responses  # llm adds the last when it ends
    assert (earlier.prompt.prompt, earlier.attachments[0].content) == ("Where is 7?", image.data)
    assert (earlier.text(), earlier.tool_calls()[0].tool_call_id) == ("Looking.", "c1")
    assert (prompt.system, prompt.prompt, prompt.tool_results[0].output) == ("Be brief.", "", "shipped")
    assert prompt.tools[0].input_schema["required"] == ["order_id"]


def test_signatures_go_back_to_their_model_alone_after_saving(scripted):
    scripted.turns = [
        [
            StreamEvent("reasoning", "Hm"),
            StreamEvent("reasoning", ".", provider_metadata={"acme": {"signature": "s1"}}),
            StreamEvent("tool_call_name", "search", tool_call_id="w", server_executed=True),
            StreamEvent("tool_call_args", '{"q": 1}', tool_call_id="w", server_executed=True),
            StreamEvent("tool_result", "found", tool_call_id="w", tool_name="search", server_executed=True),
            StreamEvent("text", "So.", provider_metadata={"acme": "s2"}),
            StreamEvent("tool_call_name", "get_order", tool_call_id="c1", provider_metadata={"acme": "s3"}),
            StreamEvent("tool_call_args", '{"order_id": "7"}', tool_call_id="c1"),
            calling,
            lambda response: responses.append(response),
        ]
    ]
    responses = []
    reply = modelhook.generate("llm/s", "7?", tools=[get_order])
    saved = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    modelhook.generate("llm/scripted", "More", messages=saved, tools=[get_order])
    assert scripted.seen[-1][0].messages[1].parts == responses[0].messages()[0].parts
    scripted.model_id = "renamed"
    other = modelhook.generate("llm/s", "More", messages=saved, tools=[get_order])
    assert [part.provider_metadata for part in scripted.seen[-1][0].messages[1].parts] == [None, None]
    assert [each.kind for each in other.adjustments] == ["foreign_history"]


def test_a_call_with_broken_arguments_never_runs(scripted):
    scripted.turns = [[StreamEvent("tool_call_name", "get_order"), StreamEvent("tool_call_args", '{"or')]]
    with pytest.raises(modelhook.MalformedReplyError, match="get_order"):
        modelhook.generate("llm/s", "7?", tools=[get_order], middleware=ONCE)


def test_a_schema_is_passed_and_the_reply_validated(scripted):
    class Order(BaseModel):
        status: str

    scripted.turns = [["{}"], ['{"status": "lost"}']]
    assert modelhook.generate("llm/s", "7?", output=Order).output == Order(status="lost")
    assert scripted.seen[0][0].schema["required"] == ["status"]


def test_options_take_the_models_own_names(scripted):
    config = {"max_output_tokens": 5, "stop_sequences": ["END"], "colour": "red"}
    modelhook.generate("llm/s", "Hi", config=config)
    assert scripted.seen[0][0].options == Scripted.Options(max_tokens=5, stop="END", colour="red")


@pytest.mark.parametrize(
    ("name", "options", "error", "says"),
    [
        ("s", {"config": {"color": "red"}}, modelhook.ConfigError, "Did you mean 'colour'"),
        ("s", {"config": {"colour": 1}}, modelhook.ConfigError, "colour: Input should be"),
        ("s", {"config": {"max_tokens": 1, "max_output_tokens": 2}}, modelhook.ConfigError, "twice"),
        ("s", {"config": {"seed": 1}}, modelhook.UnsupportedError, "no option 'seed'"),
        ("s", {"config": {"stop_sequences": ["a", "b"]}}, modelhook.UnsupportedError, "only one"),
        ("s", {"tools": [get_order], "tool_choice": "required"}, modelhook.UnsupportedError, "tool_choice"),
        ("s", {"prompt": Media("audio/wav", b"RIFF")}, modelhook.UnsupportedError, "image/png"),
        ("plain", {"tools": [get_order]}, modelhook.UnsupportedError, "tools"),
        ("plain", {"output": int}, modelhook.UnsupportedError, "schema"),
        ("plain", {"messages": [Message.user("A"), Message.model("B")]}, modelhook.UnsupportedError, "turns"),
        ("scriptd", {}, modelhook.UnknownNameError, "Did you mean 'scripted'"),
    ],
)
def test_what_a_model_cannot_do_is_refused(scripted, name, options, error, says):
    options = {"prompt": "Hi", **options}
    with pytest.raises(error, match=says):
        modelhook.generate(f"llm/{name}", options.pop("prompt"), **options)
    assert not scripted.seen


def test_keys_come_from_the_settings_then_from_llm(scripted, monkeypatch):
    registry = modelhook.Registry()
    modelhook_llm.init(modelhook_llm.Config({"acme": "ours", "other": "theirs"}), registry=registry)
    modelhook.generate(pickle.loads(pickle.dumps(modelhook_llm.model("s", registry=registry))), "Hi")
    modelhook.generate("llm/s", "Hi")
    assert [key for *_, key in scripted.seen] == ["ours", KEY]
    monkeypatch.delenv("ACME_KEY")
    with pytest.raises(modelhook.AuthError, match="llm keys set acme"):
        modelhook.generate("llm/s", "Hi")


def refusal(status, text=f"No: {KEY}"):
    return httpx.HTTPStatusError(text, request=None, response=httpx.Response(status))


@pytest.mark.parametrize(
    ("raised", "error"),
    [
        (refusal(401), modelhook.AuthError),
        (refusal(429), modelhook.RateLimitError),
        (refusal(400, "maximum context length is 8"), modelhook.ContextLengthError),
        (httpx.ReadError(KEY), modelhook.NetworkError),
        (llm.ModelError(KEY), modelhook.ProviderError),
        (KeyError(KEY), modelhook.PluginError),
    ],
)
def test_errors_are_typed_and_hold_no_key(scripted, raised, error):
    scripted.turns = [[raised]]
    with pytest.raises(error) as caught:
        modelhook.generate("llm/s", "Hi", middleware=ONCE)
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "answer",
    [
        {"choices": [{"finish_reason": "length"}]},
        {"stop_reason": "max_tokens"},
        {"done_reason": "length"},
        None,
    ],
)
def test_a_reply_that_hit_the_limit_says_so(scripted, answer):
    def end(response):
        response.response_json = answer
        response.set_usage(input=1, output=1 if answer else 5)

    scripted.turns = [["Cut", end]]
    assert modelhook.generate("llm/s", "Hi", config={"max_output_tokens": 5}).finish_reason == "length"


def test_a_blocked_reply_is_an_error(scripted):
    scripted.turns = [["I", lambda response: setattr(response, "response_json", {"stop_reason": "refusal"})]]
    with pytest.raises(modelhook.BlockedError):
        modelhook.generate("llm/s", "Hi")


async def test_a_timeout_cancels_an_async_model_and_models_are_listed_by_id(models):
    names = [each.name for each in await modelhook.Registry().list_models("llm")]
    assert ({"scripted", "plain", "slow"} <= set(names), "s" in names) == (True, False)
    with pytest.raises(modelhook.DeadlineError):
        await modelhook.agenerate("llm/slow", "Hi", timeout=1)
    assert models.slow.cancelled
