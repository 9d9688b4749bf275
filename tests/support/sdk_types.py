"""Holds JSON against the TypedDicts of a vendor's SDK. Unlike pydantic, it refuses a field that they lack."""

import collections.abc
import types
import typing
from functools import cache

import typing_extensions as extensions


def check(value, kind):
    problem = _problem(value, kind, "body")
    assert problem is None, problem


@cache
def _fields(kind):
    return extensions.get_type_hints(kind, include_extras=True)


def _problem(value, kind, path):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (extensions.Required, extensions.NotRequired, typing.Annotated):
        return _problem(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        problems = [_problem(value, each, path) for each in arguments]
        return (
            None
            if None in problems
            else max(problems, key=lambda each: (".type " not in each, each.count(".")))
        )
    if extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = _fields(kind)
        for name in sorted(value, key=lambda name: name != "type"):
            if name not in fields:
                return f"{path}.{name} is unknown"
            if problem := _problem(value[name], fields[name], f"{path}.{name}"):
                return problem
        required = [name for name, each in fields.items() if typing.get_origin(each) is extensions.Required]
        return next((f"{path}.{name} is missing" for name in required if name not in value), None)
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) and isinstance(value, list):
        problems = (_problem(each, arguments[0], f"{path}.{index}") for index, each in enumerate(value))
        return next(filter(None, problems), None)
    if origin in (typing.Literal, extensions.Literal):
        fits = value in arguments
    else:
        plain = origin or kind
        fits = not extensions.is_typeddict(kind) and isinstance(
            value, int | float if plain is float else plain
        )
        fits = fits and not (arguments and isinstance(value, str | dict) and plain is not dict)
    return None if fits else f"{path} is not {kind}"
