"""Tool names and call ids, changed for a server and changed back."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import Capabilities, Message, Tool, ToolCall
from modelhook.adapters import with_safe_names

CAN = Capabilities(multiturn=True, tools=True, tool_choice=True, output_schema=True)
QUICK = settings(derandomize=True, deadline=None, max_examples=60)


def adapted(adapter, answer, **options):
    """A model that yields `answer(request)`, and the requests that reach it."""
    seen = []

    async def generate(request):
        seen.append(request)
        for event in answer(request):
            yield event

    function = adapter(generate, **options)
    return modelhook.Registry().define_model("test", "model", function, capabilities=CAN), seen


def call_all(request):
    return [ToolCall(tool.name) for tool in request.tools if request.tool_choice in ("auto", tool.name)]


NAMES = st.builds("{}{}".format, st.sampled_from(["a", "x" * 62, "x" * 100]), st.text("._:b", max_size=3))


@QUICK
@given(st.lists(NAMES, min_size=1, unique=True), st.sets(st.text("a.é", min_size=1, max_size=10), max_size=4))
def test_names_and_ids_go_out_valid_distinct_and_stable_and_come_back(names, ids):
    model, seen = adapted(with_safe_names, call_all, call_ids="[a-zA-Z0-9]{9}")
    history = [Message.user("Go")]
    for each in ids:
        call = ToolCall(names[0], {}, each)
        history += [Message.model(call), Message.tool(call.result("done"))]
    for order in names, names[::-1]:
        reply = modelhook.generate(model, messages=history, tools=[Tool(name) for name in order])
        assert [call.name for call in reply.tool_calls] == order
        assert reply.messages[:-1] == history
    sent = [tool.name for tool in seen[0].tools]
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in sent)
    assert (sent[::-1], seen[0].messages) == ([tool.name for tool in seen[1].tools], seen[1].messages)
    steps = [(part.name, part.id) for message in seen[0].messages[1:] for part in message.parts]
    assert steps[::2] == steps[1::2]
    assert len(set(steps)) == len(ids)
    assert all(name == sent[0] and re.fullmatch("[a-z0-9]{9}", id) for name, id in steps)


def test_a_forced_tool_is_forced_under_its_alias():
    model, seen = adapted(with_safe_names, call_all)
    reply = modelhook.generate(model, "Go", tools=[Tool("notes.create")], tool_choice="notes.create")
    assert (seen[0].tool_choice, reply.tool_calls[0].name) == ("notes_create", "notes.create")
