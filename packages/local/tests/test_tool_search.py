import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import Message, Tool, ToolCall, ToolContext
from modelhook_local import ToolSearch
from modelhook_mock import scripted


def getWeather(city: str) -> str:
    """Tell the forecast."""
    return "Sunny"


@modelhook.tool(confirm=True)
def pay_back(order: int, context: ToolContext[list | None]) -> str:
    """Refund a purchase."""
    context.value.append(order)
    return "Refunded"


class Server(modelhook.Toolset):
    def __init__(self, prefix):
        self.prefix = prefix

    async def list_tools(self):
        return [Tool(f"{self.prefix}_{n}", f"Handles topic{n}.", function=lambda: None) for n in range(50)]


MANY = [getWeather, pay_back, Server("crm"), Server("git")]


def offers(model):
    return [[tool.name for tool in request.tools] for request in model.requests]


def offered(*messages, tools=MANY, **settings):
    model = scripted("Done.")
    modelhook.generate(model, messages=messages, tools=[ToolSearch(tools, **settings)])
    return offers(model)[0][:-1]


def talk(*texts):
    return [message for text in texts for message in (Message.model("Yes."), Message.user(text))][1:]


def test_the_model_sees_what_fits_and_the_caller_is_told(call):
    model = scripted(ToolCall("getWeather", {"city": "Oslo"}), "Sunny.")
    reply = call(model, "What is the weather in Oslo?", tools=[ToolSearch(MANY)])
    assert offers(model) == [["getWeather", "find_tools"]] * 2
    assert reply.messages[2].tool_results[0].content == "Sunny"
    assert list(map(str, reply.adjustments)) == [
        "Left out 101 of 103 tools. Offered only getWeather, find_tools."
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Which cities?", ["getWeather"]),
        ("I want my purchases refunded.", ["pay_back"]),
        ("Refund it, and tell me the weather.", ["getWeather", "pay_back"]),
        ("Weather? " + "Lorem ipsum. " * 100_000, ["getWeather"]),
        ("Hello!", []),
    ],
    ids=lambda each: str(each)[:20],
)
def test_names_descriptions_and_parameters_match(text, names):
    assert sorted(offered(Message.user(text))) == names


def test_a_tool_that_the_user_names_comes_first():
    assert offered(Message.user("For topic1 and topic2, use git_7."))[0] == "git_7"


def test_the_model_can_ask_for_more_until_it_has_them_all():
    ask = ToolCall("find_tools", {"query": "crm"})
    model = scripted(ask, ask, "Done.")
    reply = modelhook.generate(model, "Hello", tools=[ToolSearch(MANY, max_tools=2)], run_tools=False)
    assert [each[:-1] for each in offers(model)] == [[], ["crm_0", "crm_1"], [f"crm_{n}" for n in range(4)]]
    assert isinstance(reply.parts[0], modelhook.ServerToolCall)


def test_a_search_that_finds_nothing_gives_the_names(use):
    result, _ = use(ToolSearch(MANY), "find_tools", {"query": "reimbursement"})
    assert (result.content["found"], len(result.content["names"])) == ([], 102)


def test_a_found_tool_pauses_for_approval_and_resumes_from_saved_messages():
    turns = [ToolCall("find_tools", {"query": "refund"}), ToolCall("pay_back", {"order": 7}), "Done."]
    paid, whole, first, second = [], scripted(*turns), scripted(*turns[:2]), scripted(turns[2])
    search = ToolSearch(MANY)
    with pytest.raises(modelhook.ApprovalRequired) as pause:
        modelhook.generate(first, "Money, please", tools=[search], context=paid)
    assert not paid
    saved = modelhook.load_messages(modelhook.dump_messages(pause.value.messages))
    approve = {pause.value.calls[0].id: True}
    modelhook.generate(second, messages=saved, tools=[ToolSearch(MANY)], context=paid, approve=approve)
    assert paid == [7]
    modelhook.generate(whole, "Money, please", tools=[search], context=[], approve=lambda call: True)
    assert offers(first) + offers(second) == offers(whole)


def test_a_tool_can_be_forced_by_name():
    model = scripted(ToolCall("git_3"), "Done.")
    modelhook.generate(model, "Hello", tools=[ToolSearch(MANY)], tool_choice="git_3")
    assert [sorted(each) for each in offers(model)] == [["find_tools", "git_3"]] * 2


def test_it_works_around_an_agent_and_inside_one():
    inner = scripted(ToolCall("getWeather", {"city": "Oslo"}), "Sunny.")
    agent = modelhook.agent(inner, name="guide", description="Plans trips.", tools=[ToolSearch(MANY)])
    outer = scripted(ToolCall("guide", {"task": "Check the weather."}), "Go.")
    modelhook.generate(outer, "Plan a trip.", tools=[ToolSearch([*MANY, agent])])
    assert (offers(outer)[0], offers(inner)[0]) == (["guide", "find_tools"], ["getWeather", "find_tools"])


def test_tools_keep_their_places_and_the_longest_unused_leave():
    assert offered(*talk("weather", "Thanks", "refund", "weather")) == ["getWeather", "pay_back"]
    assert offered(*talk("weather", "refund", "weather", "git_1"), max_tools=1) == ["getWeather", "git_1"]


def test_a_message_that_modelhook_wrote_adds_nothing():
    automatic = Message("user", (modelhook.Text("refund"),), automatic=True)
    assert offered(Message.user("weather"), Message.model("Yes."), automatic) == ["getWeather"]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.text() | st.integers(0, 60).map("topic{}".format), min_size=1, max_size=12))
def test_any_conversation_gets_a_few_tools(texts):
    names = offered(*talk(*(f"{text}?" for text in texts)), max_tools=2)
    assert len(set(names)) == len(names) <= 4


def test_a_few_tools_are_all_offered_and_it_pickles():
    model = scripted("Done.")
    reply = modelhook.generate(model, "Hi", tools=[pickle.loads(pickle.dumps(ToolSearch([getWeather])))])
    assert (offers(model), reply.adjustments) == ([["getWeather"]], [])


@pytest.mark.parametrize(
    ("tools", "problem"),
    [
        (["url_context"], "beside it"),
        ([*MANY, Tool("find_tools")], "another name"),
        ([*MANY, Tool("git_1")], "Two tools"),
        (42, "not int"),
    ],
)
def test_what_cannot_be_searched_is_refused(tools, problem):
    with pytest.raises(modelhook.ConfigError, match=problem):
        offered(Message.user("Hi"), tools=tools)
