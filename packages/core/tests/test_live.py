"""Sessions, turns and tools, on a connection that each test drives by hand."""

import asyncio
import io
import pickle
import struct
import threading
import wave
from contextlib import asynccontextmanager

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import (
    Capabilities,
    Citation,
    Finish,
    LiveSignal,
    Media,
    Message,
    NetworkError,
    Retry,
    ToolCall,
    ToolResult,
    Usage,
)
from modelhook._api.live import audio as _audio
from modelhook._api.live import inbox as _inbox
from modelhook._api.live import link as _link
from modelhook._api.live import turn as _turn
from modelhook_mock import scripted, scripted_live

PNG = Media("image/png", b"\x89PNG")
SPEECH = Media("audio/pcm;rate=24000", bytes(4800))
INTERRUPTED, DROP = LiveSignal("interrupted"), NetworkError("Dropped.")
FAST = Retry(delay=0.001)


class Provider:
    """`say` queues events, and `got` waits for what the session sends."""

    def __init__(self, **capabilities):
        self.handles, self.requests, self.refusals = [], [], []
        self.schedule = "blocking"
        self.open = 0
        self.sent, self.queue = asyncio.Queue(), asyncio.Queue()
        can = {"live": True, "tools": True, "media": ("audio/*", "image/*"), "multiturn": True}
        self.model = modelhook.Registry().define_model(
            "test", "live", capabilities=Capabilities(**can | capabilities), live=self.connect
        )

    @asynccontextmanager
    async def connect(self, request, handle):
        self.requests.append(request)
        self.handles.append(handle)
        if self.refusals:
            raise self.refusals.pop(0)
        self.open += 1
        try:
            yield self
        finally:
            self.open -= 1

    async def send(self, item):
        self.sent.put_nowait(item)

    async def events(self):
        while True:
            event = await self.queue.get()
            if isinstance(event, Exception) and not isinstance(event, modelhook.ReplyError):
                raise event
            yield event

    def scheduling(self, tool):
        return self.schedule

    def say(self, *events):
        for event in events:
            self.queue.put_nowait(event)

    async def got(self):
        return await asyncio.wait_for(self.sent.get(), 5)

    def live(self, **options):
        return modelhook.live(self.model, **{"retry": FAST, "timeout": 5} | options)


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(_turn, "ANSWER_SECONDS", 0.02)
    monkeypatch.setattr(_turn, "DOUBT_SECONDS", 0.02)
    monkeypatch.setattr(_turn, "HEAD_START_SECONDS", 0)


@pytest.fixture(autouse=True)
def _long_waits(monkeypatch):
    """A turn that is wrongly held open runs into the session's timeout."""
    monkeypatch.setattr(_turn, "ANSWER_SECONDS", 60)
    monkeypatch.setattr(_turn, "DOUBT_SECONDS", 60)
    monkeypatch.setattr(_turn, "BRIEF_SECONDS", 60)


async def read(live):
    return [chunk async for chunk in live.turn()]


def text(chunks):
    return "".join(chunk.text for chunk in chunks)


def results(chunks):
    return [chunk.part for chunk in chunks if isinstance(chunk.part, ToolResult)]


async def settle():
    for _ in range(30):
        await asyncio.sleep(0)


async def double(number: int) -> int:
    return number * 2


def doubling(id="c1", number=2):
    return ToolCall("double", {"number": number}, id)


class Gate:
    """A tool that runs until it is let go."""

    def __init__(self):
        self.started, self.go = asyncio.Event(), asyncio.Event()
        self.runs = self.cancelled = 0
        self.call = ToolCall("wait", {}, "w1")

    async def wait(self) -> str:
        self.runs += 1
        self.started.set()
        try:
            await self.go.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return "done"


async def test_turns_carry_text_audio_and_what_was_heard(provider):
    async with provider.live() as live:
        await live.send("Hi", PNG)
        assert await provider.got() == Message.user("Hi", PNG)
        provider.say("Hel", SPEECH, "lo", Usage(3, 4), Finish())
        first = await read(live)
        await live.send_audio(bytearray(4), rate=8000)
        await live.end_audio()
        assert await provider.got() == Media("audio/pcm;rate=8000", bytes(4))
        assert await provider.got() == LiveSignal("audio_end")
        provider.say(LiveSignal("heard", " Bye"), "Bye!", Usage(1, 1), Finish())
        second = await read(live)
    assert (text(first), b"".join(chunk.audio for chunk in first)) == ("Hello", SPEECH.data)
    assert [(chunk.turn, chunk.heard, chunk.text) for chunk in second] == [(2, " Bye", ""), (2, "", "Bye!")]
    assert [each.text for each in live.messages] == ["Hi", "Hello", "Bye", "Bye!"]
    assert not any(each.media for each in live.messages)
    assert (live.usage, provider.open) == (Usage(4, 5), 0)
    assert pickle.loads(pickle.dumps(first)) == first


async def test_one_stream_runs_across_turns_until_closed(provider):
    async with provider.live() as live:
        provider.say("a", Finish(), Finish(), "b", Finish())
        seen = []
        async for chunk in live:
            seen.append("|" if chunk.end_of_turn else chunk.text)
            if chunk.text == "b":
                closing = asyncio.create_task(live.close())
        await closing
    assert "".join(seen) == "a|b|"


async def test_citation_spans_index_the_text_of_the_whole_turn(provider):
    async with provider.live(tools=[double]) as live:
        provider.say("Wait. ", doubling(), Finish())
        await provider.got()
        provider.say("Four.", Citation("web", start=0, end=4), Finish())
        chunks = await read(live)
    assert text(chunks)[chunks[-1].part.start : chunks[-1].part.end] == "Four"


@pytest.mark.parametrize("schedule", ["blocking", "when_idle", "interrupt"])
async def test_a_turn_waits_for_a_late_result_and_its_answer(provider, schedule):
    gate, provider.schedule = Gate(), schedule
    async with provider.live(tools=[gate.wait]) as live:
        reading = asyncio.create_task(read(live))
        provider.say("Wait. ", gate.call, Finish())
        await settle()
        gate.go.set()
        assert await provider.got() == ToolResult("wait", "done", "w1")
        await settle()
        provider.say("Done.", Finish())
        assert text(await reading) == "Wait. Done."


@pytest.mark.parametrize(
    ("schedule", "crossing"),
    [
        ("blocking", [Finish()]),
        ("when_idle", [Finish(), LiveSignal("idle")]),
        ("when_idle", ["Wait. ", Finish()]),
        ("interrupt", ["Wait. ", INTERRUPTED, Finish()]),
    ],
)
async def test_an_end_that_crosses_a_result_does_not_end_the_turn(provider, schedule, crossing):
    provider.schedule = schedule
    async with provider.live(tools=[double]) as live:
        provider.say(doubling())
        await provider.got()
        provider.say(*crossing)
        await settle()
        provider.say("Four.", Finish())
        assert text(await read(live)).endswith("Four.")


@pytest.mark.parametrize(
    ("schedule", "after"),
    [
        ("blocking", ["Four.", Finish()]),
        ("when_idle", ["Four.", Finish(), LiveSignal("idle")]),
        ("when_idle", ["Four.", Finish(), LiveSignal("heard", "Thanks")]),
        ("when_idle", ["Four.", INTERRUPTED, Finish()]),
        ("silent", ["Four.", Finish()]),
        ("blocking", ["Four.", LiveSignal("cancelled", "c1"), INTERRUPTED, Finish()]),
    ],
)
async def test_a_sure_end_is_not_waited_on(provider, schedule, after):
    provider.schedule = schedule
    async with provider.live(tools=[double]) as live:
        provider.say(doubling())
        await provider.got()
        provider.say(*after)
        assert text(await read(live)) == "Four."


@pytest.mark.parametrize("after", [[], ["Four."]])
async def test_a_doubtful_end_ends_the_turn_if_nothing_follows(provider, short_waits, after):
    provider.schedule = "when_idle"
    async with provider.live(tools=[double]) as live:
        provider.say(doubling())
        await provider.got()
        provider.say(*after, Finish())
        assert text(await read(live)) == "".join(after)


@pytest.mark.parametrize("filler", [[], ["Wait. "]])
async def test_only_a_model_that_talked_on_during_a_call_is_doubted_for_long(provider, monkeypatch, filler):
    monkeypatch.setattr(_turn, "BRIEF_SECONDS", 0)
    provider.schedule = "when_idle"
    async with provider.live(tools=[double]) as live:
        provider.say(doubling(), *filler)
        await provider.got()
        provider.say("So. ", Finish())
        if filler:
            asyncio.get_running_loop().call_later(0.1, provider.say, "Four.", Finish())
        assert text(await read(live)) == ("Wait. So. Four." if filler else "So. ")


async def test_a_result_that_crossed_its_cancellation_answers_the_repeated_call(provider):
    gate = Gate()
    gate.go.set()
    async with provider.live(tools=[gate.wait]):
        for id in "abc":
            provider.say(ToolCall("wait", {}, id))
            assert await provider.got() == ToolResult("wait", "done", id)
            provider.say(LiveSignal("cancelled", id), INTERRUPTED, Finish())
    assert gate.runs == 1


async def test_a_model_that_ends_in_silence_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(_turn, "BRIEF_SECONDS", 0)
    model = scripted_live(ToolCall("note"), [])
    async with modelhook.live(
        model, tools=[modelhook.Tool("note", function=lambda: "ok")], timeout=20
    ) as live:
        await live.send("Note this.")
        assert [type(chunk.part) for chunk in await read(live)] == [ToolCall, modelhook.ToolResult]


async def test_a_silent_result_after_the_reply_ends_the_turn_without_a_second_answer(provider):
    gate, provider.schedule = Gate(), "silent"
    async with provider.live(tools=[gate.wait]) as live:
        provider.say("Noted.", gate.call, Finish())
        await settle()
        gate.go.set()
        chunks = await read(live)
        assert [await provider.got()] == results(chunks)


async def test_tools_run_beside_the_stream_and_results_match_by_id(provider):
    gate = Gate()
    async with provider.live(tools=[gate.wait, double]) as live:
        provider.say(gate.call, doubling("c2", 5), "Still here.")
        assert await provider.got() == ToolResult("double", 10, "c2")
        async for chunk in live.turn():
            if chunk.text:
                gate.go.set()
                break
        assert (await provider.got()).id == "w1"


async def test_a_cancellation_stops_the_tool_and_sends_no_result(provider):
    gate = Gate()
    async with provider.live(tools=[gate.wait]) as live:
        provider.say(gate.call)
        await gate.started.wait()
        provider.say(LiveSignal("cancelled", "w1"), INTERRUPTED, Finish())
        chunks = await read(live)
        await settle()
        assert (gate.cancelled, provider.sent.qsize()) == (1, 0)
    assert [chunk.cancelled for chunk in chunks if chunk.cancelled] == [gate.call]
    assert chunks[-1].interrupted


async def test_a_cancelled_tool_shows_no_result_but_stays_in_the_messages(provider):
    gate = Gate()
    async with provider.live(tools=[gate.wait]) as live:
        provider.say(gate.call)
        await gate.started.wait()
        provider.say(LiveSignal("cancelled", "w1"))
        await settle()
        provider.say(Finish())
        assert [chunk.part for chunk in await read(live) if chunk.part] == [gate.call]
    assert "may have taken effect" in live.messages[-1].tool_results[0].content


async def test_a_cancelled_plain_function_keeps_its_place_in_the_order(provider):
    order, started, go = [], threading.Event(), threading.Event()

    def step(name: str) -> None:
        started.set()
        if name == "first":
            go.wait(5)
        order.append(name)

    async with provider.live(tools=[step]) as live:
        provider.say(ToolCall("step", {"name": "first"}, "a"), ToolCall("step", {"name": "never"}, "b"))
        await asyncio.to_thread(started.wait, 5)
        provider.say(LiveSignal("cancelled", "a"), LiveSignal("cancelled", "b"))
        provider.say(ToolCall("step", {"name": "last"}, "c"))
        await asyncio.sleep(0.02)
        go.set()
        assert (await provider.got()).id == "c"
        provider.say(ToolCall("step", {"name": "first"}, "a-again"))
        assert (await provider.got()).id == "a-again"
    assert order == ["first", "last"]
    assert [result.id for each in live.messages for result in each.tool_results] == ["a", "c"]


async def test_bad_arguments_and_unknown_tools_go_back_to_the_model(provider):
    async with provider.live(tools=[double]):
        provider.say(doubling(number="many"), ToolCall("triple"))
        answers = [await provider.got(), await provider.got()]
    assert all(each.is_error and each.id for each in answers)
    assert "Invalid arguments" in answers[0].content
    assert "no tool 'triple'" in answers[1].content


async def test_approval_is_asked_one_call_at_a_time_and_context_reaches_tools(provider):
    asking = []

    async def approve(call):
        asking.append(call.id)
        await settle()
        asking.append(call.id)
        return call.id == "yes"

    @modelhook.tool(confirm=True)
    async def pay(context: modelhook.ToolContext) -> str:
        return context.value

    async with provider.live(tools=[pay], approve=approve, context="paid"):
        provider.say(ToolCall("pay", {}, "no"), ToolCall("pay", {}, "yes"))
        declined, paid = await provider.got(), await provider.got()
    assert asking == ["no", "no", "yes", "yes"]
    assert (declined.approved, declined.is_error, paid.approved, paid.content) == (False, True, True, "paid")


async def test_an_error_in_approve_is_the_callers_own(provider):
    async with provider.live(
        tools=[modelhook.tool(double, confirm=True)], approve=lambda call: {}[0]
    ) as live:
        provider.say(doubling())
        with pytest.raises(KeyError):
            await read(live)


async def test_a_call_that_awaits_approval_ends_the_session_and_generate_resumes_it(provider):
    tools = [modelhook.tool(double, confirm=True)]
    async with provider.live(tools=tools) as live:
        await live.send("Double 2")
        provider.say(doubling())
        with pytest.raises(modelhook.ApprovalRequired) as caught:
            await read(live)
    messages = caught.value.messages
    reply = await modelhook.agenerate(scripted("4"), messages=messages, tools=tools, approve=lambda _: True)
    assert reply.messages[-2].tool_results[0].content == 4


async def test_a_failing_tool_ends_the_session_after_started_tools_and_tells_the_model_nothing(provider):
    gate = Gate()

    async def broken() -> None:
        asyncio.get_running_loop().call_later(0.02, gate.go.set)
        raise KeyError("secret")

    async with provider.live(tools=[gate.wait, broken]) as live:
        provider.say(gate.call, ToolCall("broken"))
        with pytest.raises(modelhook.ToolFailed) as caught:
            await read(live)
        with pytest.raises(modelhook.ToolFailed):
            await live.send("Hello?")
    assert isinstance(caught.value.__cause__, KeyError)
    assert caught.value.messages[-1].tool_results[0].content == "done"
    assert (provider.sent.qsize(), provider.open) == (0, 0)


async def test_a_failure_that_nobody_read_is_raised_on_leaving(provider):
    async def broken() -> None:
        raise KeyError

    provider.say(ToolCall("broken"))
    with pytest.raises(modelhook.ToolFailed):
        async with provider.live(tools=[broken]):
            await settle()


async def test_leaving_cancels_tools_and_leaves_no_task(provider):
    gate, before = Gate(), asyncio.all_tasks()
    async with provider.live(tools=[gate.wait]):
        provider.say(gate.call)
        await gate.started.wait()
    assert (gate.cancelled, provider.open, asyncio.all_tasks()) == (1, 0, before)


async def test_the_caller_answers_the_calls_left_to_it(provider):
    async with provider.live(tools=[double], run_tools=False, timeout=0.05) as live:
        provider.say(doubling())
        with pytest.raises(modelhook.DeadlineError, match="Answer its call to double"):
            await read(live)
        with pytest.raises(modelhook.InputError, match="no call left to you"):
            await live.send(doubling("other").result(1))
        await live.send(doubling().result(5))
        assert provider.sent.get_nowait().content == 5
        provider.say("Five.", Finish())
        assert text(await read(live)) == "Five."


async def test_a_model_that_keeps_calling_meets_the_turn_limit(provider):
    async with provider.live(tools=[double], max_turns=3) as live:
        for number in range(2):
            provider.say(doubling(f"a{number}"), doubling(f"b{number}"))
            await provider.got(), await provider.got()
        provider.say(doubling())
        with pytest.raises(modelhook.TurnLimitError):
            await read(live)


async def test_media_that_a_result_cannot_carry_is_reported():
    provider = Provider(tool_media=("image/*",))

    async def files() -> list:
        return [PNG, Media("application/pdf", b"%PDF")]

    async with provider.live(tools=[files]) as live:
        provider.say(ToolCall("files"))
        result = await provider.got()
    assert result.media == (PNG,)
    assert "application/pdf" in result.content["note"]
    assert [each.kind for each in live.adjustments] == ["tool_media_left_out"]


async def test_an_interruption_marks_unread_audio_as_stale(provider):
    async with provider.live() as live:
        provider.say(SPEECH, "Once", INTERRUPTED, Finish(), SPEECH, Finish())
        await settle()
        cut, whole = await read(live), await read(live)
    assert [(each.stale, each.interrupted) for each in cut] == [(True, False), (False, False), (False, True)]
    assert not whole[0].stale


async def test_a_blocked_reply_fails_only_its_turn(provider):
    async with provider.live() as live:
        provider.say(modelhook.BlockedError("No."), "Yes.", Finish())
        with pytest.raises(modelhook.BlockedError):
            await read(live)
        assert text(await read(live)) == "Yes."


async def test_a_slow_reader_holds_the_provider_back_and_loses_nothing(provider, monkeypatch):
    monkeypatch.setattr(_inbox, "MOST_BYTES", 10 * len(SPEECH.data))
    async with provider.live() as live:
        provider.say(*[SPEECH] * 100, Finish())
        await settle()
        assert provider.queue.qsize() >= 90
        assert len(await read(live)) == 100


async def test_the_timeout_limits_a_silent_model_but_not_an_idle_stream_or_a_tool(provider):
    gate = Gate()
    async with provider.live(tools=[gate.wait], timeout=0.03) as live:
        stream = aiter(live)
        asyncio.get_running_loop().call_later(0.1, provider.say, gate.call)
        asyncio.get_running_loop().call_later(0.2, gate.go.set)
        assert (await anext(stream)).part == gate.call
        assert (await anext(stream)).part.content == "done"
        with pytest.raises(modelhook.DeadlineError, match="sent nothing"):
            await anext(stream)


async def test_a_send_that_cannot_go_out_times_out(provider):
    async with provider.live(timeout=0.03) as live:
        provider.send = lambda item: asyncio.Event().wait()
        with pytest.raises(modelhook.DeadlineError, match="took no input"):
            await live.send_audio(bytes(2))


async def test_a_drop_resumes_from_the_newest_handle_and_cuts_the_reply(provider):
    async with provider.live() as live:
        provider.say(LiveSignal("handle", "old"), LiveSignal("handle", "new"), "Once", DROP)
        chunks = await read(live)
    assert provider.handles == [None, "new"]
    assert (chunks[1].resumed, chunks[2].interrupted) == (True, True)


@pytest.mark.parametrize("late_handle", [False, True])
async def test_a_prompt_that_a_drop_left_unanswered_is_sent_again(provider, short_waits, late_handle):
    async with provider.live() as live:
        provider.say(LiveSignal("handle", "h"))
        await settle()
        await live.send("Hi")
        provider.say(*[LiveSignal("handle", "h2")] * late_handle, DROP)
        assert [await provider.got(), await provider.got()] == [Message.user("Hi")] * 2
        provider.say("Hello", Finish())
        assert text(await read(live)) == "Hello"
    assert [each.kind for each in live.adjustments] == ["resent"]


@pytest.mark.parametrize("id_again", ["w1", "w2"])
@pytest.mark.parametrize("finished", [False, True])
async def test_no_tool_runs_twice_across_a_drop(provider, id_again, finished):
    gate = Gate()
    async with provider.live(tools=[gate.wait]) as live:
        provider.say(LiveSignal("handle", "h"), gate.call)
        await gate.started.wait()
        if finished:
            gate.go.set()
            await provider.got()
        provider.say(DROP)
        lost = await provider.got()
        provider.say(ToolCall("wait", {}, id_again))
        gate.go.set()
        assert await provider.got() == ToolResult("wait", "done", id_again)
        provider.say("Done.", Finish())
        chunks = await read(live)
    assert (lost.id, lost.is_error, gate.runs) == ("w1", True, 1)
    assert (text(chunks), len(results(chunks))) == ("Done.", 1)


async def test_the_same_call_in_a_later_turn_runs_again(provider):
    gate = Gate()
    gate.go.set()
    async with provider.live(tools=[gate.wait]) as live:
        for _ in range(2):
            provider.say(gate.call)
            await provider.got()
            provider.say("Done.", Finish())
            await read(live)
    assert gate.runs == 2


async def test_an_expiring_connection_is_left_between_turns_with_the_turns_handle(provider, monkeypatch):
    monkeypatch.setattr(_link, "HANDLE_SECONDS", 60)
    async with provider.live() as live:
        provider.say(LiveSignal("handle", "old"), "One ", LiveSignal("expiring", 30))
        await settle()
        provider.say("two.", Finish())
        assert text(await read(live)) == "One two."
        provider.say(LiveSignal("handle", "new"))
        await live.send("Next")
        assert provider.handles == [None, "new"]
    assert not live.adjustments


async def test_a_connection_whose_time_is_up_is_left_in_mid_turn(provider, monkeypatch):
    monkeypatch.setattr(_link, "HANDLE_SECONDS", 0.01)
    async with provider.live() as live:
        provider.say(LiveSignal("handle", "h"), "One ", LiveSignal("expiring", 0))
        assert (await read(live))[-1].interrupted


async def test_audio_that_met_a_broken_connection_goes_to_the_next(provider):
    async def broken(item):
        del provider.send
        provider.say(LiveSignal("handle", "h"), DROP)
        raise DROP

    async with provider.live() as live:
        provider.send = broken
        await live.send_audio(b"ab")
        assert ((await provider.got()).data, provider.handles) == (b"ab", [None, "h"])


@pytest.mark.parametrize("accepts", [False, True])
async def test_resuming_is_bounded(provider, accepts):
    async with provider.live(retry=Retry(attempts=3, delay=0.001)) as live:
        provider.refusals = [] if accepts else [DROP] * 9
        provider.say(*[LiveSignal("handle", "h"), DROP] * 9)
        with pytest.raises(NetworkError):
            await read(live)
    assert len(provider.handles) == 3


async def test_a_conversation_without_a_handle_is_never_restarted_blank(provider):
    async with provider.live() as live:
        await live.send("Hi")
        provider.say("Hel", NetworkError("Dropped."))
        with pytest.raises(NetworkError) as caught:
            await read(live)
    assert ([each.text for each in caught.value.messages], provider.handles) == (["Hi", "Hel"], [None])


@pytest.mark.parametrize("event", [KeyError("bug"), 7])
async def test_a_plugins_fault_is_named(provider, event):
    async with provider.live() as live:
        provider.say(event)
        with pytest.raises(modelhook.PluginError, match="test/live"):
            await read(live)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"output": dict}, modelhook.UnsupportedError),
        ({"tool_choice": "required"}, modelhook.UnsupportedError),
        ({"middleware": []}, modelhook.UnsupportedError),
        ({"system": "Be brief."}, modelhook.UnsupportedError),
        ({"tols": []}, modelhook.ConfigError),
        ({"config": {"voice": "Kore"}}, modelhook.ConfigError),
        ({"timeout": 0}, modelhook.ConfigError),
        ({"retry": 3}, modelhook.ConfigError),
        ({"approve": True}, modelhook.ConfigError),
        ({"messages": [Message.user("Hi"), Message.model(doubling())]}, modelhook.InputError),
    ],
)
async def test_what_cannot_be_honoured_is_refused_before_connecting(provider, options, error):
    with pytest.raises(error):
        await provider.live(**options).__aenter__()
    assert not provider.requests


async def test_only_a_live_model_is_taken_and_only_inside_the_block(provider):
    with pytest.raises(modelhook.UnsupportedError, match="capability live"):
        await Provider(live=False).live().__aenter__()
    with pytest.raises(modelhook.InputError, match="async with"):
        await provider.live().send("Hi")
    async with Provider(multiturn=False).live() as live:
        pass
    with pytest.raises(modelhook.InputError, match="not open"):
        await live.send("Hi")


def _steps():
    ids = st.sampled_from("abc")
    events = [
        Finish(),
        "word",
        INTERRUPTED,
        DROP,
        LiveSignal("handle", "h"),
        LiveSignal("expiring", 0),
        None,
        0,
    ]
    return st.lists(
        st.sampled_from(events)
        | ids.map(lambda id: doubling(id, ord(id)))
        | ids.map(lambda id: LiveSignal("cancelled", id)),
        max_size=25,
    )


@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(_steps(), st.sampled_from(["blocking", "when_idle", "interrupt", "silent"]))
def test_any_order_of_events_ends_its_turn_and_keeps_a_valid_history(short_waits, steps, schedule):
    async def talk():
        provider = Provider()
        provider.schedule = schedule
        async with provider.live(tools=[double], retry=Retry(99, 0), max_turns=99) as live:
            provider.say(LiveSignal("handle", "h"))
            for step in [*steps, 0, "last", Finish()]:
                if step is None:
                    await live.send("Hi")
                elif step == 0:
                    await settle()
                    while not provider.queue.empty():
                        await asyncio.sleep(0.001)
                    await settle()
                else:
                    provider.say(step)
            while "last" not in text(await read(live)):
                pass
        assert len(asyncio.all_tasks()) == 1
        assert modelhook.load_messages(modelhook.dump_messages(live.messages)) == live.messages
        await provider.live(messages=live.messages).close()

    asyncio.run(talk())


def wav(frames, channels=1, width=2, rate=16000):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((channels, width, rate, 0, "NONE", ""))
        writer.writeframes(frames)
    return file.getvalue()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(-128, 127), min_size=1), st.integers(1, 3), st.integers(1, 4))
def test_every_plain_wav_gives_the_same_samples(levels, channels, width):
    def sample(level):
        return bytes([level + 128]) if width == 1 else bytes(width - 1) + struct.pack("b", level)

    notes, frames = [], b"".join(sample(level) * channels for level in levels)
    pcm = _audio.as_pcm(Media("audio/wav", wav(frames, channels, width, 44100)), notes)
    assert pcm == Media("audio/pcm;rate=44100", struct.pack(f"<{len(levels)}h", *(n * 256 for n in levels)))
    assert bool(notes) == ((channels, width) != (1, 2))


async def test_a_wav_file_is_a_prompt_with_its_channels_mixed(provider, tmp_path):
    (tmp_path / "Q.WAV").write_bytes(wav(struct.pack("<4h", 100, 300, -50, 0), channels=2))
    async with provider.live() as live:
        await live.send(tmp_path / "Q.WAV")
    assert await provider.got() == Message.user(Media("audio/pcm;rate=16000", struct.pack("<2h", 200, -25)))
    assert [each.kind for each in live.adjustments] == ["audio_format"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (Media("audio/mpeg", b"ID3"), "not audio/mpeg"),
        (Media("audio/pcm;rate=16000;channels=2", bytes(4)), "mono"),
        (Media("audio/pcm", bytes(3)), "odd number"),
        (Media("audio/pcm", wav(bytes(2))), "not raw PCM"),
        (Media("audio/wav", wav(bytes(4)).replace(b"\x01\x00", b"\x03\x00", 1)), "unknown format: 3"),
        (Media("audio/wav", wav(bytes(4))[:20]), "cut short"),
        (Media("audio/wav", wav(b"")), "no sound"),
        (Media("audio/wav", url="https://example.com/a.wav"), "by URL"),
        (Media("video/mp4", b"x"), "video/mp4"),
        ("", "empty"),
        (bytes(640), "send_audio"),
        ("a\udc80", "surrogate"),
        (doubling(), "text and media"),
    ],
)
async def test_input_that_the_model_cannot_take_is_refused_with_the_cause(provider, content, cause):
    async with provider.live() as live:
        with pytest.raises(modelhook.ModelhookError, match=cause):
            await live.send(content)
    assert provider.sent.empty()


def guarded(ran):
    @modelhook.tool(confirm=True)
    async def refund(amount: int) -> str:
        ran.append(amount)
        return "refunded"

    return refund


async def test_the_model_hears_that_an_approver_changed_the_arguments(provider):
    async with provider.live(tools=[guarded([])], approve=lambda _: modelhook.Approve({"amount": 20})):
        provider.say(ToolCall("refund", {"amount": 50}))
        assert '{"amount": 20}' in (await provider.got()).content


async def test_an_approval_does_not_cover_a_later_call_with_the_same_id(provider, short_waits):
    ran, seen = [], []

    def only_the_first(call):
        seen.append(call.id)
        return call.id == seen[0]

    async with provider.live(tools=[guarded(ran)], approve=only_the_first):
        for amount in 1, 2:
            provider.say(ToolCall("refund", {"amount": amount}, "same"))
            assert (await provider.got()).id == "same"
    assert ran == [1]


async def test_every_paused_call_resumes_with_generate_also_inside_an_agent(provider):
    ran = []
    inner = scripted(ToolCall("refund", {"amount": 1}), "Refunded.")
    tools = [
        modelhook.agent(inner, name="billing", description="Refunds.", tools=[guarded(ran)]),
        guarded(ran),
    ]
    async with provider.live(tools=tools) as live:
        await live.send("Refund both.")
        provider.say(ToolCall("billing", {"task": "Refund."}), ToolCall("refund", {"amount": 2}))
        with pytest.raises(modelhook.ApprovalRequired) as pause:
            await read(live)
    answers = {call.id: True for call in pause.value.calls}
    await modelhook.agenerate(scripted("Done."), messages=pause.value.messages, tools=tools, approve=answers)
    assert sorted(ran) == [1, 2]


async def test_a_stuck_model_gets_two_runs_in_each_turn(provider, short_waits):
    ran = []

    async def find() -> str:
        ran.append(1)
        return "held"

    async with provider.live(tools=[find]) as live:
        for _ in range(2):
            for _ in range(4):
                provider.say(ToolCall("find"))
                await provider.got()
            provider.say("Held.", Finish())
            await read(live)
    assert (len(ran), [each.kind for each in live.adjustments]) == (4, ["repeated_call"])
