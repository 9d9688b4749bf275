import pytest

import modelhook
import modelhook_ollama
from modelhook import ContextLengthError

MODEL = "ollama/test"
TOO_LONG = "the input length exceeds the context length"
FULL = {"done_reason": "length", "prompt_eval_count": 4000, "eval_count": 96}


def windows(server):
    return [each["options"].get("num_ctx") for each in server.chats]


def loaded(server, size):
    server.answer("/api/ps", {"models": [{"name": "test:latest", "context_length": size}]})


@pytest.mark.parametrize("refusal", [TOO_LONG, "request (7900 tokens) exceeds the available context size"])
def test_the_loaded_window_is_doubled_and_then_remembered(server, call, refusal):
    loaded(server, 2048)
    server.fail(400, refusal)
    replies = [call(MODEL, "Hi"), call(MODEL, "Hi")]
    assert windows(server) == [None, 4096, 4096]
    assert [each.kind for reply in replies for each in reply.adjustments] == ["context_window"] * 2


def test_a_very_long_prompt_skips_the_sizes_between(server):
    server.fail(400, TOO_LONG)
    modelhook.generate(MODEL, "word " * 12000)
    assert windows(server) == [None, 16384]


def test_a_window_that_another_process_loaded_is_kept_for_a_long_prompt(server):
    loaded(server, 16384)
    modelhook.generate(MODEL, "word " * 2000)
    assert windows(server) == [16384]


@pytest.mark.parametrize(
    ("most", "config", "tried", "advice"),
    [
        (32768, {}, [None, 8192, 16384, 20000], "20000 tokens.*model with a longer context"),
        (6000, {}, [None, 6000], "6000 tokens.*max_window"),
        (32768, {"num_ctx": 512}, [512], "512 tokens.*raise num_ctx"),
        (32768, {"extra_body": {"options": {"num_ctx": 512}}}, [512], "512 tokens.*raise num_ctx"),
    ],
)
def test_growth_ends_in_an_error_with_the_limit_and_is_not_remembered(server, most, config, tried, advice):
    registry = modelhook.Registry()
    modelhook_ollama.init(modelhook_ollama.Config(max_window=most), registry=registry)
    for _ in tried:
        server.fail(400, TOO_LONG)
    with pytest.raises(ContextLengthError, match=advice):
        modelhook.generate(MODEL, "Hi", config=config, registry=registry)
    modelhook.generate(MODEL, "Hi", registry=registry)
    assert windows(server) == [*tried, None]


def test_a_whole_reply_that_fills_the_window_is_made_again_in_a_larger_one(server):
    server.say("Half", **FULL)
    reply = modelhook.generate(MODEL, "Hi")
    assert (reply.text, reply.usage.output_tokens, windows(server)) == ("Hello", 99, [None, 8192])


def test_a_streamed_reply_that_fills_the_window_is_an_error_and_the_next_has_room(server):
    server.say("Half", **FULL)
    with pytest.raises(ContextLengthError, match="8192") as caught, modelhook.stream(MODEL, "Hi") as stream:
        list(stream)
    assert caught.value.partial.text == "Half"
    modelhook.generate(MODEL, messages=caught.value.messages)
    assert windows(server) == [None, 8192]


@pytest.mark.parametrize(
    ("config", "ending"), [({"max_output_tokens": 96}, FULL), ({}, {"done_reason": "length"})]
)
def test_a_stop_at_a_length_limit_is_no_overflow(server, config, ending):
    server.say("Half", **ending)
    assert modelhook.generate(MODEL, "Hi", config=config).finish_reason == "length"
