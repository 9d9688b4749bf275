import asyncio
import contextlib
import contextvars
import enum
import functools
import gc
import sqlite3
import threading
import types
import weakref
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import modelhook
from modelhook import Capabilities, Citation, Media, Message, Retry, Tool, ToolCall, ToolContext, Usage
from modelhook_mock import scripted


def add(a: int, b: int = 1) -> int:
    """Adds numbers.

    Args:
        a: The first.
    """
    return a + b


class Colour(enum.Enum):
    RED = "red"


class Node(BaseModel):
    children: list["Node"] = []


def results(reply):
    return [result for message in reply.messages for result in message.tool_results]


def once(function, **arguments):
    """The result of one call, and the tool as the model saw it."""
    model = scripted(lambda request: ToolCall(request.tools[0].name, arguments), "done")
    return results(modelhook.generate(model, "go", tools=[function], context="hidden"))[0], model.requests[
        0
    ].tools[0]


def test_the_loop(call):
    model = scripted([ToolCall("add", {"a": 2}), Usage(1, 1)], ["3", Usage(2, 2)])
    reply = call(model, "go", tools=[add], tool_choice="required")
    assert (reply.text, reply.usage, results(reply)[0].content) == ("3", Usage(3, 3), 3)
    assert [each.tool_choice for each in model.requests] == ["required", "auto"]


def test_the_schema_comes_from_the_signature_and_docstring():
    _, tool = once(add, a=1)
    assert tool.description == "Adds numbers."
    assert tool.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["a"],
        "properties": {
            "a": {"type": "integer", "description": "The first."},
            "b": {"type": "integer", "default": 1},
        },
    }


def test_arguments_arrive_as_their_types():
    def typed(
        tree: Node, /, colour: Colour | None, json: Annotated[date, Field(strict=True)], _n: int = Field(4)
    ):
        return repr((tree, colour, json, _n))

    result, _ = once(typed, tree={"children": [{}]}, colour="red", json="2020-01-02")
    assert result.content == repr((Node(children=[Node()]), Colour.RED, date(2020, 1, 2), 4))


@pytest.mark.parametrize("arguments", [{}, {"a": "x"}, {"a": 1, "c": 2}])
@pytest.mark.parametrize(
    "tool", [add, Tool("add", parameters={"properties": {"a": {"type": "integer"}}}, function=add)]
)
def test_bad_arguments_go_back_to_the_model(tool, arguments):
    result, _ = once(tool, **arguments)
    assert result.is_error
    assert "Invalid arguments" in result.content


def test_the_model_sees_neither_context_nor_bound_arguments():
    def peek(user: str, context: ToolContext[str]):
        return [user, context.value]

    result, tool = once(functools.partial(peek, user="ann"))
    assert (result.content, tool.parameters["properties"]) == (["ann", "hidden"], {})
    assert once(functools.partial(peek, user="ann"), user="bob")[0].is_error


def test_methods_are_tools_and_keep_their_options():
    class Shop:
        def __init__(self, name):
            self.name = name

        @modelhook.tool(name="shop_name")
        def get(self):
            return self.name

    assert [once(Shop(name).get)[0].content for name in "ab"] == ["a", "b"]
    assert once(Shop("a").get)[1].name == "shop_name"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tools": [lambda: 1]}, "cannot name a tool"),
        ({"tools": [add, Tool("add")]}, "Two tools"),
        ({"tools": add}, "list"),
        ({"tools": [add], "tool_choice": "ad"}, "Did you mean 'add'"),
        ({"tool_choice": "required"}, "at least one"),
    ],
)
def test_bad_tool_setups_are_refused(options, cause):
    with pytest.raises(modelhook.ConfigError, match=cause):
        modelhook.generate(scripted(), "go", **options)


def test_a_forced_choice_that_the_model_ignores_is_an_error():
    with pytest.raises(modelhook.MalformedReplyError, match="tool_choice"):
        modelhook.generate(
            scripted("no"), "go", tools=[add], tool_choice="add", middleware=[Retry(attempts=1)]
        )


def test_async_tools_run_together_and_answer_in_call_order(call):
    barrier = asyncio.Barrier(2)

    async def meet(n: int):
        await barrier.wait()
        await asyncio.sleep(0.01 * (2 - n))
        return n

    reply = call(
        scripted([ToolCall("meet", {"n": n}, "same") for n in (1, 2)], "ok"), "go", tools=[meet], timeout=5
    )
    assert [each.content for each in results(reply)] == [1, 2]
    assert len({each.id for each in results(reply)}) == 2


def test_a_tool_error_goes_to_the_model_and_any_other_stops_the_run(call):
    def polite():
        raise modelhook.ToolError("try again")

    def broken():
        raise KeyError("secret")

    model = scripted([ToolCall("polite"), ToolCall("add", {"a": 1}), ToolCall("broken")])
    with pytest.raises(modelhook.ToolFailed) as caught:
        call(model, "go", tools=[polite, add, broken])
    assert isinstance(caught.value.__cause__, KeyError)
    assert [each.content for each in results(caught.value)] == [
        "try again",
        2,
        "The call was interrupted, and may have taken effect.",
    ]
    assert "secret" not in modelhook.dump_messages(caught.value.messages)


def test_the_turn_limit_can_be_resumed():
    step = ToolCall("add", {"a": 1})
    with pytest.raises(modelhook.TurnLimitError) as caught:
        modelhook.generate(scripted(step, step), "go", tools=[add], max_turns=2)
    reply = modelhook.generate(scripted("done"), messages=caught.value.messages, tools=[add])
    assert len(results(reply)) == 2


def test_the_caller_answers_calls_in_any_order():
    model = scripted([ToolCall("add", {"a": 1}), ToolCall("add", {"a": 2})], "done")
    reply = modelhook.generate(model, "go", tools=[add], run_tools=False)
    first, second = reply.tool_calls
    assert reply.finish_reason == "tool_calls"
    with pytest.raises(modelhook.InputError, match="has no result"):
        modelhook.generate(model, "next", messages=reply.messages, tools=[add])
    with pytest.raises(modelhook.InputError, match="no open tool call"):
        modelhook.generate(model, messages=[*reply.messages, Message.tool(first.result(1), first.result(1))])
    answers = [Message.tool(second.result(3)), Message.tool(first.result(2))]
    modelhook.generate(model, messages=reply.messages + answers, tools=[add], run_tools=False)
    assert model.requests[-1].messages[-1] == Message.tool(first.result(2), second.result(3))


@pytest.mark.parametrize("approved", [True, False])
def test_approval_after_saving_runs_no_tool_twice(call, approved):
    ran = []

    def look():
        ran.append("look")

    @modelhook.tool(confirm=True)
    def pay():
        ran.append("pay")

    with pytest.raises(modelhook.ApprovalRequired) as caught:
        call(scripted([ToolCall("pay"), ToolCall("look")]), "go", tools=[look, pay])
    assert ([each.name for each in caught.value.calls], ran) == (["pay"], ["look"])
    saved = modelhook.load_messages(modelhook.dump_messages(caught.value.messages))
    reply = call(scripted("done"), messages=saved, tools=[look, pay], approve=lambda call: approved)
    assert ran == ["look", "pay"][: 1 + approved]
    assert [(each.name, each.approved) for each in results(reply)] == [("pay", approved), ("look", None)]


def test_only_true_approves():
    with pytest.raises(modelhook.ConfigError, match="True or False"):
        modelhook.generate(
            scripted(ToolCall("add", {"a": 1})),
            "go",
            tools=[modelhook.tool(add, confirm=True)],
            approve=lambda _: "no",
        )


def test_media_results_follow_in_a_user_message_where_a_result_cannot_hold_them():
    image = Media("image/png", b"x")
    can = Capabilities(tools=True, multiturn=True, media=True)
    model = scripted(ToolCall("shot"), "ok", capabilities=can)
    reply = modelhook.generate(model, "go", tools=[Tool("shot", function=lambda: {"page": image})])
    assert results(reply)[0].media == (image,)
    assert model.requests[1].messages[-1].media == [image]
    assert [each.kind for each in reply.adjustments] == ["tool_media"]


def test_a_portable_built_in_shows_as_server_parts_with_its_sources():
    source = Citation("file", "a.txt")
    tool = Tool("find", function=lambda: modelhook.ToolOutput("x", citations=[source]), builtin=True)
    reply = modelhook.generate(scripted(ToolCall("find"), "ok"), "go", tools=[tool], run_tools=False)
    assert [type(each).__name__ for each in reply.parts] == ["ServerToolCall", "ServerToolResult", "Text"]
    assert reply.citations == [source]


def test_a_plain_tool_runs_on_the_sync_callers_thread_even_inside_a_loop():
    async def main():
        database = sqlite3.connect(":memory:")
        try:
            return once(Tool("query", function=lambda: database.execute("select 7").fetchone()))[0].content
        finally:
            database.close()

    assert asyncio.run(main()) == [7]


def test_tools_of_either_kind_see_context_variables_and_may_call_models(call):
    variable = contextvars.ContextVar("variable")
    variable.set("seen")

    def plain():
        return modelhook.generate("mock/echo", variable.get()).text

    async def awaiting():
        return plain()

    reply = call(scripted([ToolCall("awaiting"), ToolCall("plain")], "ok"), "go", tools=[plain, awaiting])
    assert [each.content for each in results(reply)] == ["seen", "seen"]


def test_a_plain_tool_that_outlasts_the_deadline_keeps_its_result():
    slow = Tool("slow", function=lambda: threading.Event().wait(0.4) or "finished")
    with pytest.raises(modelhook.DeadlineError) as caught:
        modelhook.generate(scripted(ToolCall("slow"), "late"), "go", tools=[slow], timeout=0.3)
    assert [each.content for each in results(caught.value)] == ["finished"]


async def test_a_thread_that_is_still_running_at_the_deadline_is_not_run_again():
    release = threading.Event()
    with pytest.raises(modelhook.DeadlineError) as caught:
        await modelhook.agenerate(
            scripted(ToolCall("slow")),
            "go",
            tools=[Tool("slow", function=lambda: release.wait(5))],
            timeout=0.2,
        )
    release.set()
    assert "may have taken effect" in results(caught.value)[0].content


def test_leaving_a_stream_at_a_call_does_not_run_it():
    ran = []
    with modelhook.stream(
        scripted(["a", ToolCall("f")]), "go", tools=[Tool("f", function=lambda: ran.append(1))]
    ) as stream:
        for chunk in stream:
            if chunk.part:
                break
    assert ran == []


def test_ctrl_c_in_a_tool_loses_no_finished_turn():
    def interrupt():
        raise KeyboardInterrupt

    chat = modelhook.Chat(
        scripted(ToolCall("add", {"a": 1}), ToolCall("interrupt"), "ok"), tools=[add, interrupt]
    )
    with pytest.raises(KeyboardInterrupt):
        chat.send("go")
    assert results(chat)[0].content == 2
    assert chat.send("again").text == "ok"


def test_a_value_that_would_be_converted_cannot_slip_past_confirm():
    @modelhook.tool(confirm=lambda call: not call.arguments["dry_run"])
    def delete(dry_run: bool):
        return dry_run

    assert once(delete, dry_run=True)[0].content is True
    assert "boolean" in once(delete, dry_run="false")[0].content


def test_confirm_may_be_async():
    async def large(call):
        return call.arguments["a"] > 9

    assert once(modelhook.tool(add, confirm=large), a=1)[0].content == 2
    with pytest.raises(modelhook.ApprovalRequired):
        once(modelhook.tool(add, confirm=large), a=10)


def test_an_approval_by_id_does_not_pass_to_a_later_call():
    model = scripted(*(ToolCall("add", {"a": a}, "call_0") for a in (1, 1000)), "done")
    tools = [modelhook.tool(add, confirm=True)]
    reply = modelhook.generate(model, "go", tools=tools, approve=lambda call: call.id == "call_0")
    assert [each.approved for each in results(reply)] == [True, False]


def test_an_approve_function_that_raises_loses_no_result(call):
    answers = iter([True])
    model = scripted([ToolCall("add", {"a": 1}), ToolCall("add", {"a": 2})])
    tools = [modelhook.tool(add, confirm=True)]
    with pytest.raises(modelhook.ModelhookError, match="StopIteration") as caught:
        call(model, "go", tools=tools, approve=lambda _: next(answers))
    assert [each.content for each in results(caught.value)] == [2]


def test_a_tool_cannot_change_the_arguments_in_the_history():
    model = scripted(ToolCall("pop", {"items": [1, 2]}), "done")
    reply = modelhook.generate(model, "go", tools=[Tool("pop", function=lambda items: items.pop())])
    assert reply.messages[1].tool_calls[0].arguments == {"items": [1, 2]}


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (float("nan"), "NaN"),
        ({"a": 1}.keys(), ["a"]),
        (range(2), [0, 1]),
        (types.MappingProxyType({1: date(2020, 1, 2)}), {"1": "2020-01-02"}),
        (modelhook.ToolOutput(Media("image/png", b"x")), "[attachment 1: image/png]"),
    ],
)
def test_a_result_becomes_json_data(value, content):
    assert once(Tool("get", function=lambda: value))[0].content == content


@pytest.mark.parametrize(
    "make", [object, lambda: b"\xff", lambda: 10**5000, lambda: (1 / each for each in [0])]
)
def test_a_result_that_cannot_be_sent_leaves_a_conversation_that_resumes(make):
    with pytest.raises(modelhook.ToolFailed, match="JSON") as caught:
        once(Tool("get", function=make))
    saved = modelhook.load_messages(modelhook.dump_messages(caught.value.messages))
    assert "The tool ran" in modelhook.generate("mock/echo", messages=saved).text


@pytest.mark.parametrize("beside", [0, 1])
def test_a_cancellation_inside_a_tool_is_its_failure(call, beside):
    def plain():
        raise asyncio.CancelledError

    async def awaiting():
        plain()

    for tool in plain, awaiting:
        model = scripted([ToolCall("add", {"a": 1})] * beside + [ToolCall(tool.__name__)])
        with pytest.raises(modelhook.ToolFailed, match="CancelledError") as caught:
            call(model, "go", tools=[add, tool])
        assert len(results(caught.value)) == beside + 1


async def stubborn():
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Event().wait()


def test_a_tool_that_swallows_its_cancellation_does_not_lift_the_deadline(call):
    with pytest.raises(modelhook.DeadlineError):
        call(scripted(ToolCall("stubborn"), "late"), "go", tools=[stubborn], timeout=0.1)


async def test_a_tool_that_swallows_its_cancellation_does_not_hold_a_stream_open():
    async def cancelling():
        reader.cancel()
        await stubborn()

    async def read():
        async with modelhook.astream(scripted(ToolCall("cancelling")), "go", tools=[cancelling]) as stream:
            return [chunk async for chunk in stream]

    reader = asyncio.create_task(read())
    await asyncio.wait([reader], timeout=5)
    assert reader.cancelled()


@pytest.mark.parametrize("id", ["", "same"])
def test_calls_written_by_hand_without_distinct_ids_are_matched_in_order(id):
    first, second = (ToolCall("add", {"a": a}, id) for a in (1, 2))
    written = [Message("user", "go"), Message("model", [first, second]), Message.tool(first.result("given"))]
    reply = modelhook.generate(scripted("done"), messages=written, tools=[add])
    assert [each.content for each in results(reply)] == ["given", 3]
    assert [each.id for each in results(reply)] == [each.id for each in reply.messages[1].tool_calls]
    assert modelhook.load_messages(modelhook.dump_messages(written)) == written


def test_a_call_that_the_provider_flags_needs_approval_also_after_saving():
    with pytest.raises(modelhook.ApprovalRequired) as caught:
        modelhook.generate(scripted(ToolCall("add", {"a": 1}, confirm=True)), "go", tools=[add])
    saved = modelhook.load_messages(modelhook.dump_messages(caught.value.messages))
    with pytest.raises(modelhook.ApprovalRequired):
        modelhook.generate(scripted(), messages=saved, tools=[add])
    reply = modelhook.generate(scripted("done"), messages=saved, tools=[add], approve=lambda call: True)
    assert (results(reply)[0].content, results(reply)[0].approved) == (2, True)


def test_database_rows_keep_their_column_names():
    def query(sql: str):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            return database.execute(sql).fetchall()

    assert once(query, sql="select 1 as a")[0].content == [{"a": 1}]
    with pytest.raises(modelhook.ToolFailed, match="two keys"):
        once(query, sql="select 1 as a, 2 as a")


def test_a_tool_whose_check_refers_to_it_is_freed():
    class Shop:
        def __init__(self):
            self.pay = modelhook.tool(lambda: "paid", name="pay", confirm=self.check)

        def check(self, call):
            return True

    shop = Shop()
    tool = modelhook.as_tool(shop.pay)
    assert (tool.name, tool.confirm) == ("pay", shop.check)
    alive = weakref.ref(shop)
    del shop, tool
    gc.collect()
    assert alive() is None
