"""Checks a call's `context=` against what its tools ask for."""

from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typing_extensions import get_protocol_members, is_protocol, is_typeddict

from .._base.errors import ConfigError
from .callables import cached, open_signature
from .kinds import Tool, ToolContext, is_context

_PROMOTED: dict[Any, Any] = {float: (int, float), complex: (int, float, complex)}


def check_context(tool: Tool, value: Any) -> None:
    """Raises `ConfigError` if the tool takes a `ToolContext[X]` and `value` is not an `X`."""
    for wanted in _wanted(tool.function) if tool.function else ():
        if not _fits(value, wanted):
            given = "none was given" if value is None else f"it is of type {type(value).__name__}"
            name = wanted.__name__ if isinstance(wanted, type) else wanted
            raise ConfigError(f"The tool {tool.name} needs a context= of type {name}, but {given}.")


@cached
def _wanted(function: Any) -> list[Any]:
    parameters = open_signature(function).parameters.values()
    hints = [_plain(each.annotation) for each in parameters if is_context(each.annotation)]
    members = [member for hint in hints for member in (hint, *get_args(hint))]
    return [get_args(member)[0] for member in members if get_origin(member) is ToolContext]


def _plain(hint: Any) -> Any:
    """Looks through `Annotated`, `NewType` and a `type` statement."""
    inner = get_args(hint)[0] if get_origin(hint) is Annotated else getattr(hint, "__supertype__", hint)
    inner = getattr(inner, "__value__", inner)
    return hint if inner is hint else _plain(inner)


def _fits(value: Any, wanted: Any) -> bool:
    """Only the outer type is checked, since the value is the program's own and may be large or live."""
    wanted = _plain(wanted)
    origin = get_origin(wanted) or wanted
    if origin in (Union, UnionType):
        return any(_fits(value, each) for each in get_args(wanted))
    if origin is Literal:
        return value in get_args(wanted)
    if is_typeddict(origin):
        return isinstance(value, dict) and origin.__required_keys__ <= value.keys()
    if is_protocol(origin):
        return all(hasattr(value, name) for name in get_protocol_members(origin))
    return origin is Any or not isinstance(origin, type) or isinstance(value, _PROMOTED.get(origin, origin))
