import pytest

import modelhook
from modelhook import ToolCall
from modelhook_mock import scripted


def red() -> str:
    return "red"


def green() -> str:
    return "green"


def blue() -> str:
    return "blue"


class Mentioned(modelhook.Toolset):
    async def list_tools(self):
        return [modelhook.as_tool(red), modelhook.as_tool(green)]

    async def offer(self, tools, messages):
        said = repr(messages)
        return [tool for tool in tools if tool.name in said]


def offers(prompt, *turns, tools=(), toolset=Mentioned, **options):
    seen = []

    async def note(request, call_next):
        seen.append([tool.name for tool in request.tools])
        async for event in call_next(request):
            yield event

    tools = [toolset(), *tools]
    return seen, modelhook.generate(scripted(*turns), prompt, tools=tools, middleware=[note], **options)


def test_a_toolset_chooses_before_each_turn_and_what_it_left_out_still_runs():
    seen, reply = offers("Say red.", ToolCall("green"), "Done.", tools=[blue])
    assert seen == [["red", "blue"], ["red", "green", "blue"]]
    assert reply.messages[2].tool_results[0].content == "green"
    assert [(each.kind, each.message) for each in reply.adjustments] == [
        ("tools_offered", "Left out 1 of 3 tools. Offered only red, blue.")
    ]


def test_a_tool_that_is_also_given_by_itself_is_offered_once():
    assert offers("Say red.", "Done.", tools=[red, green])[0] == [["red", "green"]]


@pytest.mark.parametrize(("choice", "first"), [("green", ["green"]), ("required", ["red", "green"])])
def test_a_forced_call_has_its_tool(choice, first):
    assert offers("Go.", ToolCall("green"), "Done.", tool_choice=choice)[0] == [first, ["green"]]


def test_offering_a_tool_that_was_not_listed_is_refused():
    class Inventive(Mentioned):
        async def offer(self, tools, messages):
            return [modelhook.as_tool(blue)]

    with pytest.raises(modelhook.PluginError, match=r"Inventive\.offer"):
        offers("Go.", "Done.", toolset=Inventive)
