import pytest

import modelhook
import modelhook_mock
from modelhook import Capabilities, Media
from modelhook.testing import ModelConformance


class TestEcho(ModelConformance):
    model = "mock/echo"


def test_echo_repeats_text_and_media_exactly(call):
    media = Media("image/png", b"png")
    reply = call("mock/echo", [" Two  wörds\n", media])
    assert (reply.text, reply.media, reply.usage.output_tokens) == (" Two  wörds\n", [media], 3)


def test_echo_stops_at_the_earliest_stop_sequence():
    assert modelhook.generate("mock/echo", "a b c d", config={"stop_sequences": ["d", "b"]}).text == "a "


def test_a_defined_echo_refuses_what_is_turned_off():
    model = modelhook_mock.define_model(
        "plain", Capabilities(system_role=False), registry=modelhook.Registry()
    )
    with pytest.raises(modelhook.UnsupportedError, match="system"):
        modelhook.generate(model, "Hi", system="Be brief.")


def test_a_delay_belongs_to_its_registry():
    slow = modelhook.Registry()
    modelhook_mock.init(modelhook_mock.Config(delay=60), registry=slow)
    with pytest.raises(modelhook.DeadlineError):
        modelhook.generate("mock/echo", "Hi", timeout=0.01, registry=slow)
    assert modelhook.generate("mock/echo", "Hi").text == "Hi"
