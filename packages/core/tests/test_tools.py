import asyncio
import contextvars
import enum
import functools
import sqlite3
import threading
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
    assert [each.content for each in results(caught.value)] == ["try again", 2]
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


@pytest.mark.parametrize("confirm", [False, True])
async def test_a_cancelled_tool_runs_again_unless_it_was_approved(confirm):
    async def pay():
        task.cancel()
        await asyncio.Event().wait()

    tools = [modelhook.tool(pay, confirm=confirm)]
    chat = modelhook.Chat(scripted(ToolCall("pay")), tools=tools, approve=lambda call: True)
    task = asyncio.create_task(chat.asend("go"))
    await asyncio.wait([task])
    assert len(results(chat)) == confirm
