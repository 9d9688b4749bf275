import asyncio
import itertools
import pickle
import sqlite3
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import modelhook


class Server:
    """Answers a prompt "name steps" with its name, after that many steps of the event loop."""

    def __init__(self):
        self.running = self.most = 0
        self.asked = []
        self.model = modelhook.Registry().define_model("test", "server", self.answer)

    async def answer(self, request):
        name, _, steps = request.messages[-1].text.partition(" ")
        self.asked.append(name)
        self.running += 1
        self.most = max(self.most, self.running)
        try:
            while name == "overtaken" and len(self.asked) <= 10:
                await asyncio.sleep(0.001)
            for _ in range(int(steps or 1)):
                await asyncio.sleep(0)
            if name == "bad":
                raise modelhook.BlockedError("No.")
            if name == "cancelled":
                raise asyncio.CancelledError
            yield name
        finally:
            self.running -= 1


@pytest.fixture(params=["sync", "async"])
def collect(request):
    """Runs a batch of either kind, and puts up to `most` results in `into`."""

    def sync(*args, most=None, into=None, **options):
        into = [] if into is None else into
        with modelhook.batch(*args, **options) as results:
            for result in itertools.islice(results, most):
                into.append(result)
        return into

    async def concurrent(*args, most=None, into=None, **options):
        into = [] if into is None else into
        async with modelhook.abatch(*args, **options) as results:
            async for result in results:
                into.append(result)
                if len(into) == most:
                    break
        return into

    return sync if request.param == "sync" else lambda *a, **k: asyncio.run(concurrent(*a, **k))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 30), max_size=40), st.integers(1, 6), st.booleans())
def test_each_result_is_tied_to_its_input_whatever_the_finishing_order(steps, concurrency, ordered):
    server = Server()
    prompts = [f"p{index} {count}" for index, count in enumerate(steps)]
    results = list(modelhook.batch(server.model, iter(prompts), concurrency=concurrency, ordered=ordered))
    results = results if ordered else sorted(results, key=lambda result: result.index)
    assert [(each.index, each.input, each.reply.text) for each in results] == [
        (index, prompt, f"p{index}") for index, prompt in enumerate(prompts)
    ]
    assert server.most <= concurrency


def test_calls_fill_the_concurrency(collect):
    server = Server()
    assert len(collect(server.model, ["a 50"] * 30, concurrency=5)) == 30
    assert server.most == 5


def test_unordered_results_do_not_wait_for_a_slow_one(collect):
    assert [each.index for each in collect(Server().model, ["slow 99", "quick"], ordered=False)] == [1, 0]


def test_an_error_belongs_to_its_input_alone(collect):
    good, blocked, empty, cancelled, last = collect(Server().model, ["a", "bad", "", "cancelled", "z"])
    assert (good.unwrap().text, last.unwrap().text) == ("a", "z")
    assert isinstance(empty.error, modelhook.InputError)
    assert "cancelled" in str(cancelled.error)
    assert blocked.reply is None
    with pytest.raises(modelhook.BlockedError):
        blocked.unwrap()


def test_an_endless_input_is_read_as_needed_and_leaving_cancels_the_rest(collect):
    server = Server()
    assert len(collect(server.model, (f"{n} 20" for n in itertools.count()), concurrency=4, most=10)) == 10
    assert len(server.asked) < 30
    assert server.running == 0


def test_a_slow_first_call_holds_back_a_bounded_number_of_results(collect):
    server = Server()
    collect(server.model, itertools.chain(["overtaken 3000"], itertools.repeat("a")), concurrency=2, most=1)
    assert 10 < len(server.asked) < 50


async def test_a_reader_who_pauses_pauses_the_calls():
    server = Server()
    async with modelhook.abatch(server.model, itertools.repeat("a"), concurrency=4) as results:
        async for _ in results:
            await asyncio.sleep(0.05)
            break
    assert len(server.asked) < 20


def test_a_failing_iterable_is_raised_after_the_calls_under_way(collect):
    def prompts():
        yield from ["a 50", "b 50"]
        raise KeyError("source")

    results = []
    with pytest.raises(KeyError, match="source"):
        collect(Server().model, prompts(), into=results)
    assert [each.reply.text for each in results] == ["a", "b"]


async def test_results_arrive_while_an_async_source_waits():
    queue = asyncio.Queue()

    async def prompts():
        while prompt := await queue.get():
            yield prompt

    queue.put_nowait("xxx")
    texts = []
    async for result in modelhook.abatch("mock/echo", prompts()):
        texts.append(result.reply.text)
        queue.put_nowait(result.reply.text[1:])
    assert texts == ["xxx", "xx", "x"]


async def test_a_database_cursor_is_read_on_the_callers_thread_inside_a_running_loop():
    database = sqlite3.connect(":memory:")
    rows = database.execute("select 7, 'a' union select 9, 'b'")
    results = list(modelhook.batch("mock/echo", rows, prompt=lambda row: row[1]))
    database.close()
    assert [(each.input[0], each.reply.text) for each in results] == [(7, "a"), (9, "b")]


class Number(BaseModel):
    n: int


def test_options_serve_every_call_even_when_given_as_iterators(collect):
    history = iter([modelhook.Message.user("Hi"), modelhook.Message.model("Hello")])
    results = collect("mock/echo", [1, 2], prompt=lambda n: f'{{"n": {n}}}', output=Number, messages=history)
    assert [(each.reply.output.n, len(each.reply.messages)) for each in results] == [(1, 4), (2, 4)]
    assert pickle.loads(pickle.dumps(collect("mock/echo", ["a"])))[0].reply.text == "a"


def test_the_rate_limit_spans_the_calls(collect):
    start = time.monotonic()
    collect("mock/echo", ["a"] * 6, rate_limit=modelhook.RateLimit(50, seconds=1))
    assert time.monotonic() - start >= 0.09


def calling(name):
    """A model that calls this tool, and then answers."""

    async def answer(request):
        yield modelhook.ToolCall(name) if len(request.messages) == 1 else "done"

    return modelhook.Registry().define_model(
        "test", "calling", answer, capabilities=modelhook.Capabilities(multiturn=True, tools=True)
    )


def test_waiting_for_the_rate_limit_uses_up_no_timeout_in_any_turn(collect):
    async def ping() -> str:
        return "pong"

    limit = modelhook.RateLimit(15, seconds=1)
    results = collect(calling("ping"), ["a"] * 6, tools=[ping], rate_limit=limit, timeout=0.5)
    assert [each.unwrap().text for each in results] == ["done"] * 6


def test_a_slow_call_still_times_out_under_a_rate_limit(collect):
    (result,) = collect(Server().model, ["a 99999999"], rate_limit=modelhook.RateLimit(1), timeout=0.02)
    assert isinstance(result.error, modelhook.DeadlineError)


def test_blocking_tools_run_side_by_side(collect):
    everyone = threading.Barrier(4, timeout=10)

    def meet() -> int:
        return everyone.wait()

    assert [each.unwrap().text for each in collect(calling("meet"), ["a"] * 4, tools=[meet])] == ["done"] * 4


def test_approvals_are_asked_one_at_a_time(collect):
    keyboard = threading.Lock()

    def approve(call):
        assert keyboard.acquire(blocking=False)
        time.sleep(0.01)
        keyboard.release()
        return True

    tool = modelhook.Tool("send", "Sends.", function=lambda: "sent", confirm=True)
    results = collect(calling("send"), ["a"] * 4, tools=[tool], approve=approve)
    assert [each.unwrap().messages[2].tool_results[0].content for each in results] == ["sent"] * 4


def test_calls_go_on_while_the_loops_body_blocks():
    started, in_body, finished = threading.Event(), threading.Event(), threading.Event()

    async def answer(request):
        if request.messages[0].text == "slow":
            started.set()
            await asyncio.to_thread(in_body.wait, 10)
            finished.set()
        await asyncio.to_thread(started.wait, 10)
        yield "done"

    for _ in modelhook.batch(modelhook.Registry().define_model("test", "m", answer), ["quick", "slow"]):
        in_body.set()
        assert finished.wait(10)


def test_a_prompt_function_that_runs_dry_does_not_pass_for_the_end(collect):
    with pytest.raises(RuntimeError, match="StopIteration"):
        collect("mock/echo", [1], prompt=lambda _: next(iter([])))


def test_a_program_that_leaves_a_batch_half_read_ends_quietly():
    code = "import modelhook; results = iter(modelhook.batch('mock/echo', ['a'] * 999)); next(results)"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=30, check=True)
    assert ended.stderr == b""


@pytest.mark.parametrize(
    "wrong",
    [
        {"concurrency": 0},
        {"config": {"temprature": 1}},
        {"rate_limit": 5},
        {"prompt": "{a}"},
        {"max_turns": 0},
        {"model": "mock/nothing"},
        {"inputs": "one prompt"},
    ],
)
def test_a_wrong_argument_is_raised_at_once(wrong):
    with pytest.raises((modelhook.ConfigError, modelhook.InputError)):
        modelhook.batch(**{"model": "mock/echo", "inputs": ["a"], **wrong})


def test_a_second_reading_is_refused_and_not_empty():
    results = modelhook.batch("mock/echo", ["a"])
    assert len(list(results)) == 1
    with pytest.raises(modelhook.InputError, match="once"):
        list(results)


def test_tools_given_as_an_iterator_serve_every_call_and_the_context_stays_itself(collect):
    def peek(context: modelhook.ToolContext):
        return next(context.value)

    async def answer(request):
        results = request.messages[-1].tool_results
        yield results[0].text if results else modelhook.ToolCall("peek")

    can = modelhook.Capabilities(tools=True)
    model = modelhook.Registry().define_model("test", "peek", answer, capabilities=can)
    results = collect(model, ["a", "b"], tools=iter([peek]), context=iter("xy"), concurrency=1)
    assert [each.unwrap().text for each in results] == ["x", "y"]


def test_no_middleware_goes_with_a_rate_limit(collect):
    (result,) = collect("mock/echo", ["a"], middleware=None, rate_limit=modelhook.RateLimit(9))
    assert result.unwrap().text == "a"


def test_an_input_whose_prompt_cannot_be_made_fails_alone(collect):
    def prompt(name):
        return modelhook.Media.from_path(name) if name == "missing.png" else name

    lost, fine = collect("mock/echo", ["missing.png", "a"], prompt=prompt)
    assert ("missing.png" in str(lost.error), fine.unwrap().text) == (True, "a")


def test_each_input_resumes_from_its_own_conversation_with_its_own_context(collect):
    paid, saved = [], {}

    def pay(context: modelhook.ToolContext):
        paid.append(context.value)

    async def answer(request):
        if len(request.messages) > 1 and not saved:
            raise modelhook.ProviderError("Down.")
        yield modelhook.ToolCall("pay") if len(request.messages) == 1 else request.messages[0].text

    can = modelhook.Capabilities(multiturn=True, tools=True)
    model = modelhook.Registry().define_model("test", "pay", answer, capabilities=can)
    arguments = {
        "prompt": lambda name: None if name in saved else name,
        "options": lambda name: {"messages": saved.get(name), "context": name},
        "tools": [pay],
    }
    saved |= {each.input: each.error.messages for each in collect(model, ["a", "b"], **arguments)}
    assert [each.unwrap().text for each in collect(model, ["a", "b"], **arguments)] == ["a", "b"]
    assert sorted(paid) == ["a", "b"]


def test_no_call_starts_during_the_wait_that_a_server_asks_for(collect):
    times = []

    async def answer(request):
        times.append(time.monotonic())
        if len(times) == 1:
            raise modelhook.RateLimitError("Later.", retry_after=0.1)
        yield "done"

    model = modelhook.Registry().define_model("test", "busy", answer)
    first, second = collect(model, ["a", "b"], concurrency=1, middleware=[modelhook.Retry(attempts=1)])
    assert (first.error.retry_after, second.unwrap().text) == (0.1, "done")
    assert times[1] - times[0] >= 0.099


@pytest.mark.parametrize("how", ["batch", "abatch"])
@pytest.mark.parametrize("tool", ["plain", "awaited"])
def test_a_tool_that_exits_stops_the_batch_and_loses_no_call(how, tool):
    ran, results = [], []

    def plain(item: str) -> None:
        ran.append(item)
        if item == "b":
            raise SystemExit(3)

    async def awaited(item: str) -> None:
        plain(item)

    async def answer(request):
        last = request.messages[-1]
        yield modelhook.ToolCall(tool, {"item": last.text}) if last.role == "user" else "Done"

    async def read():
        async for result in modelhook.abatch(model, inputs, tools=tools, concurrency=2):
            results.append(result)

    async def outlive():
        with pytest.raises(SystemExit, match="3"):
            await read()

    can = modelhook.Capabilities(tools=True, multiturn=True)
    model = modelhook.Registry().define_model("own", "v1", answer, capabilities=can)
    inputs, tools = iter("ab" + "c" * 500), [plain, awaited]
    if how == "abatch":
        asyncio.run(outlive())
    else:
        with pytest.raises(SystemExit, match="3"):
            results.extend(modelhook.batch(model, inputs, tools=tools, concurrency=2))
    assert [each.input for each in results if each.error] == ["b"]
    assert modelhook.generate(model, messages=results[1].error.messages, tools=tools).text == "Done"
    assert sorted(ran) == [each.input for each in results]
    assert 0 < len(list(inputs)) == 502 - len(results)
