from decimal import Decimal

import pytest

import modelhook
from modelhook import Capabilities, RateLimitError, Thinking, ToolCall
from modelhook_mock import scripted


def test_a_script_drives_the_tool_loop_and_keeps_its_requests(call):
    def double(number: int) -> int:
        return number * 2

    model = scripted(
        ToolCall("double", {"number": 4}), lambda request: request.messages[-1].tool_results[0].text
    )
    assert call(model, "Go", tools=[double]).text == "8"
    assert [len(request.messages) for request in model.requests] == [1, 3]


def test_a_list_is_streamed_as_its_chunks():
    with modelhook.stream(scripted([Thinking("Hm"), "a b", "c"]), "Go") as stream:
        assert [chunk.text for chunk in stream] == ["", "a b", "c"]


def test_a_scripted_error_is_retried_like_a_real_one(call):
    assert call(scripted(RateLimitError("Slow down", retry_after=0), "Done"), "Go").text == "Done"


def test_a_script_that_runs_out_says_so():
    with pytest.raises(modelhook.PluginError, match="has 0 turns"):
        modelhook.generate(scripted(), "Go")


def test_a_script_has_only_the_capabilities_given():
    with pytest.raises(modelhook.UnsupportedError):
        modelhook.generate(scripted("Hi", capabilities=Capabilities()), "Go", system="Be brief.")


def test_a_turn_spends_only_what_it_lists():
    model = scripted("Hello there", ["Hi", modelhook.Usage(3, 1)])
    assert modelhook.generate(model, "Hi").usage == modelhook.Usage()
    assert modelhook.generate(model, "Hi").usage == modelhook.Usage(3, 1)


def test_a_script_is_free_unless_it_says_otherwise():
    assert scripted(capabilities=modelhook.Capabilities(tools=True)).capabilities.free
    assert not scripted(capabilities=modelhook.Capabilities(free=False)).capabilities.free


def test_a_script_stands_in_for_a_model_whose_server_is_away():
    model = scripted(modelhook.ToolCall("now"), "Noon")
    with modelhook.intercept(lambda _: model):
        reply = modelhook.generate(
            "ollama/absent", "When?", tools=[modelhook.Tool("now", function=lambda: 12)]
        )
    assert reply.text == "Noon"
    assert model.requests[1].messages[-1].tool_results[0].content == 12


def test_a_scripted_cost_is_kept_and_a_turn_without_one_is_free():
    model = scripted("Hi", ["Hi", modelhook.Usage(3, 1)], ["Hi", modelhook.Usage(3, 1, cost=Decimal("0.01"))])
    assert [modelhook.generate(model, "Hi").cost for _ in range(3)] == [0, 0, Decimal("0.01")]
