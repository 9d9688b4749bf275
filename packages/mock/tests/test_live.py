import pytest

import modelhook
from modelhook import LiveSignal, Media, Message, NetworkError, ToolCall
from modelhook_mock import scripted_live


async def answer(live):
    return "".join([chunk.text async for chunk in live.turn()])


def add(a: int, b: int) -> int:
    return a + b


async def test_the_echo_repeats_text_and_audio():
    async with modelhook.live("mock/echo") as live:
        await live.send("One two")
        assert await answer(live) == "One two"
        await live.send_audio(b"abcd")
        await live.end_audio()
        assert [chunk.audio async for chunk in live.turn()] == [b"abcd"]


async def test_the_echo_refuses_a_limit_that_it_would_not_keep():
    with pytest.raises(modelhook.UnsupportedError, match="max_output_tokens"):
        await modelhook.live("mock/echo", config={"max_output_tokens": 1}).__aenter__()


async def test_a_script_goes_on_once_every_call_is_answered():
    calls = [ToolCall("add", {"a": 1, "b": 2}), ToolCall("add", {"a": 3, "b": 4})]
    model = scripted_live(calls, lambda last: f"It is {last.content}.", "Heard you.")
    async with modelhook.live(model, tools=[add], system="Add.") as live:
        await live.send("Sums?")
        assert await answer(live) == "It is 7."
        await live.send_audio(b"ab")
        await live.end_audio()
        assert await answer(live) == "Heard you."
    assert model.received[0] == Message.user("Sums?")
    assert model.received[3] == Media("audio/pcm;rate=16000", b"ab")
    assert [tool.name for tool in model.requests[0].tools] == ["add"]


async def test_a_script_can_drop_the_connection():
    model = scripted_live([LiveSignal("handle", "h"), "Once", NetworkError("Dropped.")], "Again.")
    async with modelhook.live(model) as live:
        await live.send("Go")
        assert [chunk.interrupted async for chunk in live.turn()][-1]
        await live.send("Go on")
        assert (await answer(live), len(model.requests)) == ("Again.", 2)


async def test_a_script_that_has_run_out_says_so():
    async with modelhook.live(scripted_live()) as live:
        await live.send("Hi")
        with pytest.raises(modelhook.PluginError, match="has 0 turns"):
            await answer(live)
