"""The demo, and one conversation across providers."""

import demo
import pytest
from gemini_standin import call as wire_call

import modelhook


def test_the_demo_on_the_real_ollama(real_ollama, capsys):
    demo.main()
    shown = capsys.readouterr().out
    assert "Model: ollama/granite350" in shown
    assert "[call] get_order_status" in shown
    assert "Result: Order(order_id='123'" in shown


def test_the_demo_on_gemini_when_a_key_is_set(gemini, capsys):
    gemini.queue(wire_call("get_order_status", order_id="123"), '{"order_id": "123", "status": "shipped"}')
    demo.main()
    assert "Result: Order(order_id='123', status='shipped')" in capsys.readouterr().out


@pytest.mark.parametrize("server", ["ollama"], indirect=True)
def test_the_demo_on_the_mock_when_ollama_has_no_model(server, monkeypatch, capsys):
    monkeypatch.setattr(demo.ollama_server, "URL", server.url)
    demo.main()
    shown = capsys.readouterr().out
    assert "Model: mock/scripted" in shown
    assert "[result] 'Order 123 has been shipped.'" in shown


def test_a_conversation_moves_between_gemini_and_the_real_ollama(gemini, real_ollama):
    tools = [demo.get_order_status]
    gemini.queue(wire_call("get_order_status", order_id="123"), "It has shipped.", "Both have shipped.")
    first = modelhook.generate("gemini/gemini-3.8-flash", "Where is order 123?", tools=tools)
    second = modelhook.generate(
        "ollama/granite350",
        "And order 456?",
        messages=modelhook.load_messages(modelhook.dump_messages(first.messages)),
        tools=tools,
        tool_choice="get_order_status",
        config={"temperature": 0, "max_output_tokens": 60},
    )
    assert second.messages[: len(first.messages)] == first.messages
    third = modelhook.generate("gemini/gemini-3.8-flash", messages=second.messages[:-1], tools=tools)
    assert third.text == "Both have shipped."
    assert any("placeholder" in each.message for each in third.adjustments)
