"""Usage, cost, budgets, and calls inside calls."""

import asyncio
import pickle
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from decimal import Decimal

import pytest
from pydantic import BaseModel

import modelhook
from modelhook import ApprovalRequired, Budget, BudgetError, Capabilities, Chat, ToolCall, Usage
from modelhook_mock import scripted


def paid(*steps, dollars="0.01"):
    return [*steps, Usage(8, 2, cost=Decimal(dollars))]


def noop():
    return "ok"


def asks(agent, task="Do it"):
    return ToolCall(agent.name, {"task": task})


def own_model(generate, **can):
    return modelhook.Registry().define_model("own", "v1", generate, capabilities=Capabilities(**can))


def test_failed_rejected_and_fallback_attempts_count_under_their_own_model(call):
    first = scripted(paid("no"), [*paid(), modelhook.ProviderError("down")], name="first")
    second = scripted(paid("7", dollars="0.5"), name="second")
    seen = []

    async def count(request, call_next):
        async for event in call_next(request):
            seen.extend([event.model] if isinstance(event, Usage) else [])
            yield event

    reply = call(first, "go", output=int, middleware=[count, modelhook.Fallback(second)])
    assert seen == [each.model for each in reply.spent] == ["mock/first", "mock/first", "mock/second"]
    assert (reply.usage, reply.cost) == (Usage(24, 6), Decimal("0.52"))
    [*_, turn] = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    assert (turn.model_id, turn.usage, modelhook.cost_of(turn.spent)) == (
        "mock/second",
        reply.usage,
        reply.cost,
    )


def test_an_unknown_price_is_none_and_a_free_model_costs_nothing():
    async def generate(request):
        yield "ok"

    assert modelhook.generate(own_model(generate), "go").cost is None
    assert modelhook.generate(own_model(generate, free=True), "go").cost == 0
    with pytest.raises(modelhook.UnsupportedError, match="price of own/v1"):
        modelhook.generate(own_model(generate), "go", budget=Budget(dollars=1))


def test_a_chat_totals_trimmed_and_failed_calls_too():
    chat = Chat(scripted(paid("a"), [*paid(), modelhook.ProviderError("down")], paid("b")), keep=0)
    chat.send("one")
    with pytest.raises(modelhook.ProviderError):
        chat.send("two")
    chat.send("three")
    assert (chat.usage, chat.cost) == (Usage(24, 6), Decimal("0.03"))
    assert Chat("mock/echo", messages=chat.messages).usage == Usage(8, 2)


def test_a_stream_that_is_left_has_an_estimate():
    async def generate(request):
        for _ in range(1000):
            yield "word "
            await asyncio.sleep(0)

    budget = Budget(tokens=10_000)
    with modelhook.stream(own_model(generate), "Tell a story", budget=budget) as stream:
        assert len([chunk for chunk, _ in zip(stream, range(6), strict=False)]) == 6
    assert (stream.usage.estimated, budget.spent_tokens) == (True, stream.usage.total_tokens)
    assert 6 <= stream.usage.output_tokens < 100


def test_early_counts_are_used_only_where_the_final_ones_never_came():
    async def generate(request):
        yield Usage(900, 1, cached_tokens=800, so_far=True)
        for _ in range(50):
            yield "word "
            await asyncio.sleep(0)
        yield Usage(900, 50)

    with modelhook.stream(own_model(generate), "go") as stream:
        next(iter(stream))
    assert (stream.usage.input_tokens, stream.usage.cached_tokens, stream.usage.estimated) == (900, 800, True)
    assert modelhook.generate(own_model(generate), "go").spent == [Usage(900, 50)]


def test_an_estimate_leaves_out_fetched_pages_and_output_that_was_charged():
    async def generate(request):
        yield "word " * 400
        yield Usage(900, 500)
        yield Usage(1400, 1, so_far=True)
        yield modelhook.ServerToolResult("url_context", "page " * 5000)
        yield "word " * 40
        raise modelhook.ProviderError("Broken.")

    with pytest.raises(modelhook.ProviderError) as caught:
        modelhook.generate(own_model(generate), "go")
    assert caught.value.spent == [Usage(900, 500), Usage(1400, 54, estimated=True)]


@pytest.mark.parametrize("limit", [{"requests": 1}, {"tokens": 10}, {"dollars": 0.01}])
def test_a_budget_stops_before_the_next_request_and_resumes(call, limit):
    model = scripted(paid(ToolCall("noop")), paid("ok"))
    with pytest.raises(BudgetError, match=next(iter(limit))) as caught:
        call(model, "go", tools=[noop], budget=Budget(**limit))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (len(model.requests), error.messages[-1].role, modelhook.cost_of(error.spent)) == (
        1,
        "tool",
        Decimal("0.01"),
    )
    assert call(model, messages=error.messages, tools=[noop], budget=Budget(**limit)).text == "ok"


def test_threads_and_batches_never_overshoot_a_budget_of_requests():
    budget = Budget(requests=50)

    def work(_):
        return sum(each.error is None for each in modelhook.batch("mock/echo", ["hi"] * 20, budget=budget))

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(work, range(4))) == budget.spent_requests == 50


def test_a_call_in_a_plain_tool_counts_toward_the_outer_one(call):
    def consult():
        return modelhook.generate(scripted(paid("inner")), "go").text

    reply = call(scripted(paid(ToolCall("consult")), paid("ok")), "go", tools=[consult])
    assert (reply.cost, [each.usage.total_tokens for each in reply.messages]) == (
        Decimal("0.03"),
        [0, 10, 10, 10],
    )
    with pytest.raises(BudgetError):
        call(scripted(paid(ToolCall("consult"))), "go", tools=[consult], budget=Budget(requests=1))


def test_a_call_in_a_plain_tool_ends_with_the_outer_deadline(call):
    async def silent(request):
        await asyncio.sleep(60)
        yield "late"

    def consult():
        return modelhook.generate(own_model(silent), "go").text

    with pytest.raises(modelhook.DeadlineError):
        call(scripted(ToolCall("consult")), "go", tools=[consult], timeout=0.05)


def test_a_rate_limit_counts_tokens(monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(waits.append(seconds) or 0))
    limit = modelhook.RateLimit(tokens=10, seconds=1000)
    for _ in range(3):
        modelhook.generate(scripted(paid("ok")), "go", middleware=[limit])
    assert [round(each, -2) for each in waits] == [0, 1000, 2000]


def test_an_approval_two_agents_deep_pauses_the_outermost_call(call):
    ran = []

    def look_up():
        ran.append("look_up")

    @modelhook.tool(confirm=True)
    def refund(context: modelhook.ToolContext):
        ran.append(context.value)

    inner = scripted(paid(ToolCall("look_up")), paid(ToolCall("refund")), paid("Refunded."))
    billing = modelhook.agent(inner, name="billing", description="Refunds.", tools=[look_up, refund])
    desk = modelhook.agent(
        scripted(paid(asks(billing)), paid("Sorted.")), name="desk", description="Helps.", tools=[billing]
    )
    model, options = scripted(paid(asks(desk)), paid("Done.")), {"tools": [desk], "context": "refund"}
    with pytest.raises(ApprovalRequired) as caught:
        call(model, "go", **options)
    [waiting] = caught.value.calls
    saved = modelhook.load_messages(modelhook.dump_messages(caught.value.messages))
    reply = call(model, messages=saved, approve={waiting.id: True}, **options)
    assert (waiting.name, ran, reply.messages[2].tool_results[0].content) == (
        "refund",
        ["look_up", "refund"],
        "Sorted.",
    )
    assert (caught.value.usage.total_tokens, reply.usage.total_tokens) == (40, 30)
    assert Chat(model, messages=reply.messages).cost == Decimal("0.07")


def test_two_agents_whose_calls_have_one_id_are_approved_apart():
    ran = []

    def agent(name):
        refund = modelhook.Tool("refund", function=lambda: ran.append(name), confirm=True)
        return modelhook.agent(
            scripted(ToolCall("refund", id="c"), "ok"), name=name, description="", tools=[refund]
        )

    agents = [agent("a"), agent("b")]
    chat = Chat(scripted([asks(each) for each in agents], "Fine."), tools=agents)
    with pytest.raises(ApprovalRequired) as caught:
        chat.send("go")
    with pytest.raises(ApprovalRequired):
        chat.send(approve={caught.value.calls[1].id: True})
    assert (chat.send("Forget it").text, ran) == ("Fine.", ["b"])
    assert "may have taken effect" in chat.messages[2].tool_results[0].content


def test_an_agent_resumes_after_its_budget_and_gives_typed_output():
    class Total(BaseModel):
        euros: int

    inner = scripted(ToolCall("noop"), '{"euros": 3}')
    adder = modelhook.agent(inner, name="adder", description="Adds.", tools=[noop], output=Total)
    chat = Chat(scripted(asks(adder), "Three."), tools=[adder])
    with pytest.raises(BudgetError):
        chat.send("go", budget=Budget(requests=2))
    assert (chat.send().text, chat.messages[2].tool_results[0].content) == ("Three.", {"euros": 3})


def test_a_stream_shows_an_agents_steps_apart_from_its_own_text():
    helper = modelhook.agent(
        scripted(ToolCall("noop"), "Inner."), name="helper", description="", tools=[noop]
    )
    chunks = list(modelhook.stream(scripted(asks(helper), "Outer."), "go", tools=[helper]))
    inner = [chunk.inner for chunk in chunks if chunk.agent and chunk.agent.name == "helper"]
    assert [each.text or type(each.part).__name__ for each in inner] == ["ToolCall", "ToolResult", "Inner."]
    assert "".join(chunk.text for chunk in chunks) == "Outer."


def test_an_agents_chunks_belong_to_the_turn_that_called_it():
    helper = modelhook.agent("mock/echo", name="helper", description="")
    chunks = modelhook.stream(scripted(ToolCall("noop"), asks(helper), "ok"), "go", tools=[helper, noop])
    assert {chunk.turn for chunk in chunks if chunk.agent} == {2}


async def test_cancelling_a_call_stops_the_calls_on_its_tools_thread():
    outcomes = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def cancel():
        loop.call_soon_threadsafe(task.cancel)
        while not task.done():
            time.sleep(0.001)

    def consult():
        try:
            modelhook.generate(scripted(ToolCall("cancel"), "never"), "go", tools=[cancel])
        except modelhook.DeadlineError as error:
            loop.call_soon_threadsafe(outcomes.put_nowait, str(error))

    task = asyncio.create_task(modelhook.agenerate(scripted(ToolCall("consult")), "go", tools=[consult]))
    assert "was cancelled" in await asyncio.wait_for(outcomes.get(), 30)


@pytest.mark.parametrize("whose", ["call", "tool"])
async def test_a_thread_that_outlives_a_timeout_stays_under_the_budget(whose):
    begun, late, outcome = threading.Event(), threading.Event(), Future()

    @modelhook.tool(timeout=0.3 if whose == "tool" else None)
    def research():
        begun.set()
        late.wait(10)
        try:
            outcome.set_result(modelhook.generate("mock/echo", "more"))
        except modelhook.ModelhookError as error:
            outcome.set_result(error)

    model = scripted(ToolCall("research"), "ok")
    calling = asyncio.create_task(
        modelhook.agenerate(model, "go", tools=[research], budget=Budget(requests=2))
    )
    await asyncio.to_thread(begun.wait, 10)
    if whose == "call":
        calling.cancel()
    await asyncio.wait([calling])
    late.set()
    stopped = await asyncio.wrap_future(outcome)
    assert type(stopped) is (BudgetError if whose == "tool" else modelhook.DeadlineError)


def test_a_stream_that_is_left_does_not_stop_all_who_share_a_budget_in_dollars():
    async def generate(request):
        for _ in range(1000):
            yield "word "
        yield Usage(10, 1000, cost=Decimal("0.01"))

    model, budget = own_model(generate, reports_cost=True), Budget(dollars=1)
    modelhook.generate(model, "go", budget=budget)
    with modelhook.stream(model, "go", budget=budget) as stream:
        next(iter(stream))
    modelhook.generate(model, "go", budget=budget)
    assert budget.spent_dollars == Decimal("0.02") + Decimal("0.01") * stream.usage.total_tokens / 1010


def test_moving_on_from_a_paused_agent_tells_the_model_what_did_not_run():
    inner = scripted(ToolCall("noop"))
    helper = modelhook.agent(
        inner, name="helper", description="Helps.", tools=[modelhook.tool(noop, confirm=True)]
    )
    chat = Chat(scripted(asks(helper), "Fine."), tools=[helper])
    with pytest.raises(ApprovalRequired):
        chat.send("go")
    chat.send("Never mind.")
    assert "awaited approval was not run" in chat.messages[2].tool_results[0].content


def test_a_model_that_passes_on_the_usage_of_its_own_call_is_counted_once():
    async def generate(request):
        inner = scripted(paid(ToolCall("noop")), paid("ok"))
        reply = await modelhook.agenerate(inner, messages=request.messages, tools=[noop])
        yield reply.text
        yield reply.usage

    reply = modelhook.generate(own_model(generate), "go")
    assert (reply.usage, reply.cost) == (Usage(16, 4), Decimal("0.02"))


@pytest.mark.parametrize("depth", [1, 2])
def test_a_bad_edit_for_a_call_inside_an_agent_is_refused_before_any_tool_runs(depth):
    paid = []

    @modelhook.tool(confirm=True)
    def pay(amount: int) -> None:
        paid.append(amount)

    tool, call = pay, ToolCall("pay", {"amount": 2})
    for _ in range(depth):
        tool = modelhook.agent(scripted(call, "Paid"), name="clerk", description="Pays.", tools=[tool])
        call = ToolCall("clerk", {"task": "Pay"})
    model = scripted([ToolCall("pay", {"amount": 1}), call], "Done")
    with pytest.raises(modelhook.ApprovalRequired) as pause:
        modelhook.generate(model, "Pay", tools=[pay, tool])
    sibling, inner = pause.value.calls

    def resume(amount):
        approve = {sibling.id: True, inner.id: modelhook.Approve(arguments={"amount": amount})}
        return modelhook.generate(model, messages=pause.value.messages, tools=[pay, tool], approve=approve)

    with pytest.raises(modelhook.InputError, match="still waits"):
        resume("many")
    assert paid == []
    assert (resume(5).text, paid) == ("Done", [1, 5])
