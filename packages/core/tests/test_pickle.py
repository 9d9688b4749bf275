import pickle

import pytest

import modelhook
import modelhook_mock
from modelhook import Capabilities, Message, ToolCall
from modelhook_mock import scripted

ERRORS = [
    each
    for each in (getattr(modelhook, name) for name in modelhook.__all__)
    if isinstance(each, type) and issubclass(each, modelhook.ModelhookError)
]


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("cls", ERRORS)
def test_an_error_keeps_its_type_and_state(cls):
    error = cls("why")
    error.messages, error.retry_after = [Message.user("hi")], 3
    copy = copied(error)
    assert (type(copy), str(copy), vars(copy)) == (cls, "why", vars(error))


def test_replies_configs_tools_and_middleware():
    reply = modelhook.generate(scripted(ToolCall("f")), "go", tools=[modelhook.Tool("f")])
    for value in (
        reply,
        modelhook_mock.GenerationConfig(seed=1),
        modelhook.Tool("f", function=len),
        modelhook.Retry(2),
    ):
        assert copied(value) == value
    middleware = copied([modelhook.Fallback("mock/echo"), modelhook.RateLimit(1000, 1)])
    assert (
        modelhook.generate(scripted(modelhook.ProviderError("down")), "go", middleware=middleware).text
        == "go"
    )


def test_a_plugins_model_is_looked_up_again():
    assert copied(modelhook_mock.model("echo")) is modelhook_mock.model("echo")


def test_a_model_takes_its_own_settings_along_and_no_others():
    registry = modelhook.Registry()
    registry.configure("other", "other-key")
    modelhook_mock.init(modelhook_mock.Config(delay=0.001), registry=registry)
    model = modelhook_mock.define_model("plain", Capabilities(tools=False), registry=registry)
    assert b"other-key" not in pickle.dumps(model)
    copy = copied(model)
    assert (copy.capabilities.tools, copy.registry.config("mock", modelhook_mock.Config).delay) == (
        False,
        0.001,
    )
    assert modelhook.generate("mock/plain", "hi", registry=copied(registry)).text == "hi"
