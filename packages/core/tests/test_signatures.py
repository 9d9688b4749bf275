"""Functions as people write them, read as tools."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict, Unpack

import pytest
from pydantic import AfterValidator, BaseModel, Field

import modelhook
from modelhook import Tool, ToolCall, ToolContext, as_tool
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
