"""Functions as people write them, read as tools."""

from __future__ import annotations

import functools
import io
import typing
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict, Unpack

import pytest
from pydantic import AfterValidator, AliasChoices, BaseModel, Field
from typing_extensions import Doc

import modelhook
from modelhook import Tool, ToolCall, ToolContext, as_tool
from modelhook._tools.context import check_context
from modelhook_mock import scripted

if TYPE_CHECKING:
    from decimal import Context as OnlyForMypy

Hidden = ToolContext[str]


def result_of(tool, call=modelhook.generate, **arguments):
    model = scripted(lambda request: ToolCall(request.tools[0].name, arguments), "done")
    return call(model, "go", tools=[tool], context="hidden").messages[2].tool_results[0]


def descriptions(tool):
    return {name: each.get("description") for name, each in tool.parameters["properties"].items()}


def test_types_local_to_the_caller_or_a_factory_resolve(call):
    class Point(BaseModel):
        x: int

    def factory():
        class Size(BaseModel):
            width: int

        def area(size: Size, points: list[Point]) -> OnlyForMypy:
            return [isinstance(size, Size), points[0].x]

        return area

    assert result_of(factory(), call, size={"width": 1}, points=[{"x": 2}]).content == [True, 2]


def test_a_type_that_cannot_be_resolved_is_named():
    def round_up(rules: OnlyForMypy): ...

    with pytest.raises(modelhook.ConfigError, match=r"OnlyForMypy.*rules"):
        as_tool(round_up)


def test_the_context_is_hidden_however_it_is_annotated():
    def peek(first: Hidden, /, second: ToolContext[OnlyForMypy] | None = None):
        return [first.value, second.value]

    assert as_tool(peek).parameters["properties"] == {}
    assert result_of(peek).content == ["hidden", "hidden"]
    assert result_of(Tool("peek", function=lambda: 1)).content == 1


@pytest.mark.parametrize(
    "docstring",
    [
        "Pays.\n\nArgs:\n    a (int): A sum.\n    b: A sum.\n\nReturns:\n    A receipt.\n\nNever twice.",
        "Pays.\n\nParameters\n----------\na, b : int\n    A sum.\n\nNotes\n-----\nNever twice.",
        "Pays.\n\n:param int a: A sum.\n:param b: A sum.\n:returns: A receipt.\n\nNever twice.",
    ],
)
def test_prose_after_the_parameters_reaches_the_model(docstring):
    def pay(a: int, b: int): ...

    pay.__doc__ = docstring
    tool = as_tool(pay)
    assert tool.description.replace("Notes\n-----\n", "") == "Pays.\n\nNever twice."
    assert descriptions(tool) == {"a": "A sum.", "b": "A sum."}


def test_text_in_annotated_describes_a_parameter():
    sentinel = object()

    def weather(city: Annotated[str, "Its English name."], unit=sentinel): ...

    assert descriptions(as_tool(weather)) == {"city": "Its English name.", "unit": None}


@pytest.mark.parametrize("wrap", [lambda function: function, modelhook.tool])
def test_a_callable_object_is_described_by_its_class_and_its_call(wrap):
    class Search:
        """Searches."""

        def __call__(self, query: str):
            """Best match first.

            Args:
                query: A few words.
            """

    tool = as_tool(wrap(Search()))
    assert (tool.name, tool.description) == ("Search", "Searches.\n\nBest match first.")
    assert descriptions(tool) == {"query": "A few words."}


def who(user, **others):
    """Names the user."""
    return user


def test_a_partial_goes_by_its_function_unless_it_is_renamed():
    bound = functools.partial(who, "ann")
    tool = as_tool(modelhook.tool(modelhook.tool(bound)))
    assert (tool.name, tool.description) == ("who", "Names the user.")
    renamed = functools.update_wrapper(functools.partial(who, "ann"), who)
    renamed.__name__, renamed.__doc__ = "ann", "Names Ann."
    tool = as_tool(renamed)
    assert (tool.name, tool.description, descriptions(tool)) == ("ann", "Names Ann.", {})


WRAPPERS = {
    "partial": functools.partial,
    "tool": modelhook.tool,
    "cache": lambda function: functools.cache(functools.partial(function)),
    "Tool": lambda function: Tool("wrapped", function=function),
    "nested": lambda function: functools.partial(modelhook.tool(functools.partial(function))),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_model_cannot_override_a_bound_keyword(wrapper):
    tool = WRAPPERS[wrapper](functools.partial(who, user="ann"))
    assert result_of(tool).content == "ann"
    assert result_of(tool, user="bob").is_error


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrapping_a_function_keeps_its_need_for_approval(wrapper):
    with pytest.raises(modelhook.ApprovalRequired):
        result_of(WRAPPERS[wrapper](modelhook.tool(who, confirm=True)), user="ann")


@pytest.mark.parametrize("kind", [TypeError, KeyError])
def test_a_validator_that_breaks_stops_the_run_and_tells_the_provider_nothing(kind):
    def broken(value):
        raise kind("private")

    def look_up(key: Annotated[int, AfterValidator(broken)]): ...

    with pytest.raises(modelhook.ToolFailed) as caught:
        result_of(look_up, key=1)
    assert isinstance(caught.value.__cause__, kind)
    assert "private" not in modelhook.dump_messages(caught.value.messages)


@pytest.mark.parametrize("item", ["a_name", Tool("ready"), staticmethod(who)])
def test_the_decorator_takes_only_functions(item):
    with pytest.raises(modelhook.ConfigError, match="takes a function"):
        modelhook.tool(item, confirm=True)


class Filters(TypedDict):
    year: int
    genre: NotRequired[str]


def test_typed_keyword_arguments_are_declared_and_validated():
    def search(**filters: Unpack[Filters]):
        return filters

    def total(**amounts: int):
        return sum(amounts.values())

    assert as_tool(search).parameters["required"] == ["year"]
    assert result_of(search, year="1999").content == {"year": 1999}
    assert result_of(search, year=1999, other=1).is_error
    assert result_of(total, a="1", b=2).content == 3
    assert result_of(total, a="x").is_error


def test_a_class_does_not_take_the_docstring_of_its_base():
    class Point(BaseModel):
        x: int

    assert as_tool(Point).description == ""


def test_a_constraint_that_pydantic_cannot_check_is_refused():
    Code = Annotated[str, Field(pattern="(?<=a)b")]

    def look_up(code: Code): ...

    for options in {"tools": [look_up]}, {"output": Code}:
        with pytest.raises(modelhook.ConfigError, match="look-around"):
            modelhook.generate(scripted(), "go", **options)


def test_an_alias_names_the_parameter():
    def send(
        from_: Annotated[str, Field(alias="from")],
        in_: Annotated[int, Doc("Minutes.")] | None = Field(None, validation_alias=AliasChoices("in", "at")),
        cc_: str = Field("nobody", alias="cc"),
        **headers: str,
    ):
        """Args:
        from_: The sender.
        cc: A copy.
        """
        return [from_, in_, cc_]

    calls = [ToolCall("send", {"from": "a", "in": 1}), ToolCall("send", {"from": "a", "in_": "x"})]
    model = scripted(calls, "Sent")
    good, bad = modelhook.generate(model, "Send", tools=[send]).messages[2].tool_results
    assert good.content == ["a", 1, "nobody"]
    assert bad.is_error
    properties = model.requests[0].tools[0].parameters["properties"]
    notes = {name: each["description"] for name, each in properties.items()}
    assert notes == {"from": "The sender.", "in": "Minutes.", "cc": "A copy."}


@pytest.mark.parametrize("summary", ["", "Go.\n\n", "Go.\n"])
@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    a: One.\n    b (int): Two.",
        "Args:\na: One.\nb: Two.\nReturns:\n    Nothing.",
        "Args:\n\n    a: One.\n\nKeyword Args:\n    b: Two.",
        "Keyword arguments:\na -- One.\nb -- Two.",
        "parameters:\n- a (str): One.\n- `b`: Two.",
        "## Arguments\n\n* `a` - One.\n* **b**: Two.",
        "Args: a: One.\nb: Two.",
        "Parameters\n----------\na : str\n    One.\n\nOther Parameters\n----------------\nb\n    Two.",
        ":param a: One.\n:keyword int b: Two.",
        "@param a: One.\n@param b: Two.",
    ],
)
def test_each_usual_docstring_describes_the_parameters(summary, section):
    def go(a: str, b: int): ...

    go.__doc__ = summary + section
    modelhook.generate(model := scripted("Hi"), "Hi", tools=[go])
    [tool] = model.requests[0].tools
    assert [each.get("description") for each in tool.parameters["properties"].values()] == ["One.", "Two."]
    assert tool.description == summary.strip()


class Closable(typing.Protocol):
    def close(self): ...


class Session(typing.TypedDict):
    user: str


@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        (Exception, KeyError(), 42),
        (str, "a", None),
        (float | None, 1, "1"),
        (Annotated[list[int], "ids"], [], ()),
        (typing.NewType("UserId", int), 1, "1"),
        (typing.Literal["a"], "a", "b"),
        (Session, {"user": "a"}, {}),
        (Closable, io.StringIO(), 42),
    ],
)
def test_a_context_of_the_wrong_type_is_refused(wanted, good, bad):
    def typed(context: modelhook.ToolContext[wanted]): ...

    def loose(context: modelhook.ToolContext, other: modelhook.ToolContext[typing.Any]): ...

    check_context(modelhook.Tool("typed", function=typed), good)
    check_context(modelhook.Tool("loose", function=loose), bad)
    with pytest.raises(modelhook.ConfigError, match="typed needs a context= of type"):
        check_context(modelhook.Tool("typed", function=typed), bad)
