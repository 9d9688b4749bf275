"""Makes a tool of a function, and binds the arguments of a call to it."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from pydantic_core import ValidationError

from .._base.errors import ConfigError, ToolError
from .._base.validation import describe, schema_checker
from .callables import bound_names, cached, open_signature
from .kinds import ServerTool, Tool, ToolContext, Toolset, is_context, options_of
from .signature import InvalidArguments, read_signature

_signature = cached(read_signature)
_open_signature = cached(open_signature)


def as_tool(item: Any) -> Tool | ServerTool | Toolset:
    """A tool object as it is, or a function as a `Tool`."""
    if type(item) is Tool:
        return item
    if not inspect.isfunction(item):
        if isinstance(item, Tool | ServerTool | Toolset):
            return item
        if isinstance(item, type) and issubclass(item, ServerTool | Toolset):
            raise ConfigError(f"Pass an instance as a tool: {item.__name__}(), not {item.__name__}.")
        if not callable(item):
            raise ConfigError(f"A tool is a function, a tool object or a name, not {type(item).__name__}.")
    tool = object.__new__(Tool)  # its fields were checked when they were read
    vars(tool).update(_fields(item), **options_of(item), function=item)
    return tool


@cached
def _fields(function: Any) -> dict[str, Any]:
    """They leave out the function, which keys a weak cache, and its options, which may refer to it."""
    read, own = _signature(function), options_of(function)
    options: dict[str, Any] = {"name": read.name, "description": read.description, **own}
    checked = Tool(parameters=read.arguments.schema, typed=True, **options)
    return {name: value for name, value in vars(checked).items() if name not in own}


def bind(tool: Tool, context: ToolContext) -> Callable[[], Any]:
    """The tool's function with its arguments bound. Bad arguments raise `ToolError`, for the model."""
    assert tool.function is not None
    arguments = context.call.arguments
    try:
        if fixed := bound_names(tool.function) & arguments.keys():
            raise InvalidArguments(f"there is no parameter {min(fixed)}")
        # Pydantic reads "false" as False, so a call that is judged before it runs must have the exact types.
        if (tool.confirm or context.call.confirm or not tool.typed) and (
            problem := schema_checker(tool.parameters, f"the tool {tool.name}")(arguments)
        ):
            raise InvalidArguments(problem)
        if tool.typed:
            return _signature(tool.function).bind(tool.function, context)
        return _bind_keywords(tool.function, context)
    except (InvalidArguments, ValidationError) as error:
        problem = describe(error) if isinstance(error, ValidationError) else str(error)
        raise ToolError(f"Invalid arguments for {tool.name}: {problem}") from None


def _bind_keywords(function: Callable[..., Any], context: ToolContext) -> Callable[[], Any]:
    signature = _open_signature(function)
    keywords = copy.deepcopy(context.call.arguments)  # the history keeps what the model wrote
    keywords |= {name: context for name, each in signature.parameters.items() if is_context(each.annotation)}
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise InvalidArguments(error) from None
    return functools.partial(function, **keywords)
