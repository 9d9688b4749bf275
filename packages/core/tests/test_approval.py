import asyncio
import threading
import time
from decimal import Decimal

import pytest

import modelhook
from modelhook import ApprovalRequired, Approve, Chat, Decline, Message, ToolCall
from modelhook_mock import scripted


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    @modelhook.tool(confirm=True)
    def refund(order: str, amount: int = 100):
        refunds.append((order, amount))
        return "refunded"

    return refund


def asks(*orders, id=""):
    return [ToolCall("refund", {"order": order}, id) for order in orders]


def pause(call, *args, **options):
    with pytest.raises(ApprovalRequired) as caught:
        call(*args, **options)
    return caught.value


def test_each_kind_of_answer_and_a_missing_one(call, refund, refunds):
    model = scripted(asks("a", "b", "c", "d", "e"), "Done.")
    first = pause(call, model, "go", tools=[refund])
    a, b, c, d, e = first.calls
    answers = {
        a.id: True,
        b.id: False,
        c.id: Decline("Too much."),
        d.id: Approve({"order": "d", "amount": 20}),
    }
    second = pause(call, model, messages=first.messages, tools=[refund], approve=answers)
    assert (second.calls, refunds) == ([e], [("a", 100), ("d", 20)])
    saved = modelhook.load_messages(modelhook.dump_messages(second.messages))
    reply = call(model, messages=saved, tools=[refund], approve=answers | {e.id: True})
    assert refunds == [("a", 100), ("d", 20), ("e", 100)]
    assert [each.approved for each in reply.messages[2].tool_results] == [True, False, False, True, True]
    told = model.requests[-1].messages[-1].tool_results
    assert ("Too much." in told[2].text, "20" in told[3].text) == (True, True)


def test_a_function_gives_the_same_answers(call, refund, refunds):
    answers = iter([Approve({"order": "z"}), Decline("No.")])
    call(scripted(asks("a", "b"), "Done."), "go", tools=[refund], approve=lambda _: next(answers))
    assert refunds == [("z", 100)]


def test_edited_arguments_are_validated_and_the_call_still_waits(refund, refunds):
    model = scripted(asks("a"), "Done.")
    paused = pause(modelhook.generate, model, "go", tools=[refund])
    answer = {paused.calls[0].id: Approve({"order": "a", "amount": "lots"})}
    with pytest.raises(modelhook.InputError, match="amount") as caught:
        modelhook.generate(model, messages=paused.messages, tools=[refund], approve=answer)
    assert (caught.value.messages, refunds) == (paused.messages, [])


@pytest.mark.parametrize("answers", [{"call_1": "no"}, {1: True}, {"call_1": None}, True, ["call_1"]])
def test_answers_of_another_kind_are_refused(answers):
    with pytest.raises(modelhook.ConfigError, match="approve="):
        modelhook.generate("mock/echo", "go", approve=answers)


@pytest.mark.parametrize("given_id", ["", "call_0"])
@pytest.mark.parametrize("trim", ["keep=0", "keep=1", "cut", "cleared", "reloaded"])
def test_an_approval_covers_no_later_call(refund, refunds, trim, given_id):
    model = scripted(asks("a", id=given_id), "Done.", "Hi.", "Hi.", asks("a", id=given_id))
    chat = Chat(model, tools=[refund], keep={"keep=0": 0, "keep=1": 1, "reloaded": 1}.get(trim))
    approved = {pause(chat.send, "go").calls[0].id: True}
    for prompt in None, "hello", "hello":
        chat.send(prompt, approve=approved)
    if trim == "reloaded":
        chat = Chat(
            model, tools=[refund], messages=modelhook.load_messages(modelhook.dump_messages(chat.messages))
        )
    chat.messages = {"cut": chat.messages[-2:], "cleared": []}.get(trim, chat.messages)
    assert pause(chat.send, "go", approve=approved).calls[0].id not in approved
    pause(chat.send, approve=approved)
    assert len(refunds) == 1


def test_two_conversations_share_no_id_that_the_core_gave(refund):
    ids = {pause(modelhook.generate, scripted(asks("a")), "go", tools=[refund]).calls[0].id for _ in "ab"}
    assert len(ids) == 2


def test_an_answer_counts_only_for_a_call_that_was_shown(refund, refunds):
    pause(modelhook.generate, scripted(asks("a", id="c1")), "go", tools=[refund], approve={"c1": True})
    assert refunds == []


def test_a_decline_holds_though_the_call_no_longer_needs_approval():
    ran = []
    tool = modelhook.Tool("f", function=lambda: ran.append(1))
    history = [Message.user("go"), Message.model(ToolCall("f", id="c1"))]
    modelhook.generate(scripted("ok"), messages=history, tools=[tool], approve={"c1": False})
    assert ran == []


@pytest.mark.parametrize("repeatable", [False, True])
def test_an_approval_is_spent_by_a_run_that_fails(call, repeatable):
    charges = []

    @modelhook.tool(confirm=True, repeatable=repeatable)
    def charge():
        charges.append(1)
        raise ConnectionError

    model = scripted(ToolCall("charge"), "Sorry.")
    paused = pause(call, model, "go", tools=[charge])
    options = {"tools": [charge], "approve": {paused.calls[0].id: True}}
    with pytest.raises(modelhook.ToolFailed) as caught:
        call(model, messages=paused.messages, **options)
    assert (call(model, messages=caught.value.messages, **options).text, charges) == ("Sorry.", [1])


def over_limit(context: modelhook.ToolContext):
    return context.call.arguments["amount"] > context.value


async def over_limit_later(call, context):
    return over_limit(context)


@pytest.mark.parametrize(
    "confirm", [over_limit, over_limit_later, lambda call, limit=50: call.arguments["amount"] > limit]
)
def test_confirm_can_see_the_context(confirm):
    @modelhook.tool(confirm=confirm)
    def pay(amount: int):
        return "paid"

    model = scripted([ToolCall("pay", {"amount": amount}) for amount in (10, 90)])
    paused = pause(modelhook.generate, model, "go", tools=[pay], context=50)
    assert [call.arguments for call in paused.calls] == [{"amount": 90}]


def test_a_plain_tool_cannot_be_paused_and_is_not_run_again(call, refund):
    entered = []

    def delegate():
        entered.append(1)
        return modelhook.generate(scripted(asks("a")), "go", tools=[refund]).text

    model = scripted(ToolCall("delegate"), "ok")
    with pytest.raises(modelhook.ToolFailed, match=r"modelhook\.agent") as caught:
        call(model, "go", tools=[delegate])
    call(model, messages=caught.value.messages, tools=[delegate], approve=lambda call: True)
    assert entered == [1]


def test_a_tool_that_did_not_start_runs_on_resuming(call):
    problems = [modelhook.NotStarted("The server is down.")]

    def send():
        if problems:
            raise problems.pop()
        return "sent"

    model = scripted(ToolCall("send"), "ok")
    with pytest.raises(modelhook.ToolFailed, match="did not start") as caught:
        call(model, "go", tools=[send])
    assert (
        call(model, messages=caught.value.messages, tools=[send]).messages[2].tool_results[0].content
        == "sent"
    )


def test_a_tool_that_times_out_is_reported_to_the_model(call):
    release = threading.Event()

    def blocking():
        release.wait(30)

    async def awaiting():
        await asyncio.Event().wait()

    tools = [modelhook.tool(each, timeout=0.05) for each in (blocking, awaiting)]
    reply = call(scripted([ToolCall("blocking"), ToolCall("awaiting")], "ok"), "go", tools=tools)
    release.set()
    assert all("timed out after 0.05 s" in each.content for each in reply.messages[2].tool_results)
    assert "may have taken effect" in reply.messages[2].tool_results[1].content


async def test_a_second_call_on_a_chat_is_refused_at_its_start():
    ran = []

    async def work():
        ran.append(1)
        await asyncio.sleep(0)

    chat = Chat(scripted("ok"), tools=[work], messages=[Message.user("go"), Message.model(ToolCall("work"))])
    first, second = await asyncio.gather(chat.asend(), chat.asend(), return_exceptions=True)
    assert (first.text, type(second), ran, len(chat.messages)) == ("ok", modelhook.InputError, [1], 4)


def stuck_on(*calls):
    def turn(request):
        return "Held." if request.tool_choice == "none" else calls[len(request.messages) // 2 % len(calls)]

    return scripted(*[turn] * 20)


@pytest.mark.parametrize("numbers", [["5512"], ["1", "2"]])
def test_a_stuck_model_gets_two_runs_and_must_then_answer(call, numbers):
    ran = []

    def find(number: str):
        ran.append(number)
        return "held at customs"

    reply = call(stuck_on(*(ToolCall("find", {"number": each}) for each in numbers)), "go", tools=[find])
    assert (reply.text, ran) == ("Held.", numbers * 2)
    assert {each.kind for each in reply.adjustments} == {"repeated_call"}
    assert reply.messages[-2].tool_results[0].text.startswith("held at customs")


@pytest.mark.parametrize(("repeatable", "answers"), [(True, "aaaaa"), (False, "ababa")])
def test_polling_is_not_being_stuck(repeatable, answers):
    left = iter(answers)
    tool = modelhook.Tool("poll", function=lambda: next(left), repeatable=repeatable)
    reply = modelhook.generate(scripted(*[ToolCall("poll")] * 5, "ok"), "go", tools=[tool])
    assert "".join(each.content for each in reply.parts if isinstance(each, modelhook.ToolResult)) == answers


@pytest.mark.parametrize("wrong", ["lots", object()])
def test_a_wrong_edit_is_refused_before_any_other_call_runs(refund, refunds, wrong):
    calls = [ToolCall("refund", {"order": order}, f"c{order}") for order in "12"]
    saved = [Message.user("go"), Message.model(calls)]
    answers = {"c1": True, "c2": Approve({"order": "2", "amount": wrong})}
    with pytest.raises(modelhook.InputError, match="still waits"):
        modelhook.generate(scripted("ok"), messages=saved, tools=[refund], approve=answers)
    assert refunds == []


def test_an_edit_keeps_every_digit():
    paid = []

    @modelhook.tool(confirm=True)
    def pay(amount: Decimal, fee: float):
        paid.append((amount, fee))

    asked = ToolCall("pay", modelhook.parse_json('{"amount": 1.234567890123456789, "fee": 1}'))
    modelhook.generate(
        scripted(asked, "ok"),
        "go",
        tools=[pay],
        approve=lambda call: Approve(call.arguments | {"fee": Decimal("0.5")}),
    )
    assert paid == [(Decimal("1.234567890123456789"), 0.5)]


def test_an_approval_is_not_lost_when_its_tool_was_left_out(refund, refunds):
    chat = Chat(scripted(ToolCall("refund", {"order": "1"}, "c1"), "ok"), tools=[modelhook.Tool("other")])
    with pytest.raises(modelhook.ApprovalRequired):
        chat.send("go", tools=[refund])
    with pytest.raises(modelhook.InputError, match="not in tools="):
        chat.send(approve={"c1": True})
    chat.send(approve={"c1": True}, tools=[refund])
    assert refunds == [("1", 100)]


def test_a_tool_does_not_time_out_while_a_plain_one_holds_up_a_sync_call():
    @modelhook.tool(timeout=0.5)
    async def quick():
        for _ in range(20):
            await asyncio.sleep(0)
        return "done"

    def slow(seconds: float):
        time.sleep(seconds)

    calls = [ToolCall("quick"), ToolCall("slow", {"seconds": 0}), ToolCall("slow", {"seconds": 0.6})]
    reply = modelhook.generate(scripted(calls, "ok"), "go", tools=[quick, slow])
    assert reply.messages[2].tool_results[0].content == "done"


async def test_a_thread_that_gives_up_after_its_timeout_leaves_its_call_answered():
    late, ended = threading.Event(), threading.Event()

    @modelhook.tool(timeout=0.05)
    def connect():
        late.wait(5)
        ended.set()
        raise modelhook.NotStarted("No route.")

    def after():
        late.set()
        ended.wait(1)
        time.sleep(0.05)

    model = scripted([ToolCall("connect"), ToolCall("after")], "ok")
    await modelhook.agenerate(model, "go", tools=[connect, after])
    assert [each.name for each in model.requests[1].messages[-1].tool_results] == ["connect", "after"]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("streams", [False, True])
async def test_a_chat_goes_on_after_a_break_out_of_a_bare_stream(streams, wrapped):
    ran = []

    def work():
        ran.append(1)

    async def relayed(chunks):
        async for chunk in chunks:
            yield chunk

    chat = Chat(scripted(ToolCall("work"), "one two " * 500, "ok"), tools=[work])
    async for chunk in relayed(chat.astream("go")) if wrapped else chat.astream("go"):
        if chunk.text:
            break
    assert [each.role for each in chat.messages] == ["user", "model", "tool"]
    if streams:
        assert [chunk.text async for chunk in chat.astream("next")] == ["ok"]
    else:
        await chat.asend("next")
    assert ([each.text for each in chat.messages], ran) == (["go", "", "", "next", "ok"], [1])


async def test_a_chat_refuses_a_call_while_its_stream_is_being_read():
    chat = Chat(scripted("one two " * 500, "never"))
    async with chat.astream("go") as stream:
        async for _ in stream:
            with pytest.raises(modelhook.InputError, match="Another call"):
                await chat.asend("next")
            break


def test_resuming_when_only_the_json_is_owed_offers_no_tools(refund):
    can = modelhook.Capabilities(tools=True, output_schema=True, multiturn=True)
    model = scripted("Seven.", modelhook.ProviderError("Down."), "7", capabilities=can)
    chat = Chat(model, tools=[refund], output=int)
    with pytest.raises(modelhook.ProviderError):
        chat.send("go")
    assert (chat.send().output, model.requests[-1].tools) == (7, ())


@pytest.mark.parametrize("choice", ["required", "send"])
def test_resuming_does_not_force_a_second_call(call, choice):
    sent = []

    def send():
        sent.append(1)

    def turn(request):
        return "Sent." if request.tool_choice == "auto" else ToolCall("send")

    model = scripted(turn, modelhook.ProviderError("Down."), turn, turn)
    with pytest.raises(modelhook.ProviderError) as caught:
        call(model, "go", tools=[send], tool_choice=choice)
    reply = call(model, messages=caught.value.messages, tools=[send], tool_choice=choice)
    assert (reply.text, sent) == ("Sent.", [1])
    by_hand = call(
        scripted(turn), messages=caught.value.messages, tools=[send], tool_choice=choice, run_tools=False
    )
    assert [each.name for each in by_hand.tool_calls] == ["send"]


@pytest.mark.parametrize("calls", [1, 2])
async def test_an_exit_in_a_tool_reaches_the_reader_and_leaves_the_event_loop_running(calls):
    async def parse():
        raise SystemExit(2)

    chat = Chat(scripted([ToolCall("parse")] * calls), tools=[parse])
    with pytest.raises(SystemExit):
        [chunk async for chunk in chat.astream("go")]
    assert [each.is_error for each in chat.messages[-1].tool_results] == [True] * calls


@pytest.mark.parametrize("answer", [lambda paused: {paused.id: False}, lambda paused: lambda call: False])
def test_a_declined_call_does_not_run_after_its_check_has_changed_its_mind(answer, refunds):
    needed = iter([True, False])

    @modelhook.tool(confirm=lambda call: next(needed))
    def refund(order: str):
        refunds.append(order)

    chat = Chat(scripted(asks("A"), "Sorry."), tools=[refund])
    with pytest.raises(ApprovalRequired) as pause:
        chat.send("Refund A.")
    assert chat.send(approve=answer(pause.value.calls[0])).text == "Sorry."
    assert refunds == []
