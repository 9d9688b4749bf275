"""The kinds of tool."""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Generic, TypedDict, Unpack, cast, get_args, get_origin, overload

from typing_extensions import TypeVar

from .._base.arguments import check_amount
from .._base.errors import ConfigError
from .._content.messages import Message
from .._content.parts import Citation, Media, ToolCall, ToolResult
from .callables import is_async, layers

F = TypeVar("F", bound=Callable[..., Any])
V = TypeVar("V", default=Any, covariant=True)

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
_OPTIONS = "__modelhook_tool__"


@dataclass(frozen=True)
class Tool:
    """A function that the model may call, described by a JSON Schema.

    Its function gets the valid arguments by keyword. Without one, calls are left in `reply.tool_calls`.
    """

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    function: Callable[..., Any] | None = None
    _: KW_ONLY
    confirm: bool | Callable[..., bool | Awaitable[bool]] = False
    """Runs only once approved. A function of the `ToolCall`, and of a `ToolContext` if it likes, decides."""
    repeatable: bool = False
    """Is safe to run again: after an interruption, or while the model polls it."""
    timeout: float | None = None
    """Seconds until the model is told that it timed out. With it, a plain function runs on a thread."""
    sequential: bool = False
    """Runs in call order, never beside another sequential tool. Plain `def` tools always do."""
    builtin: bool = False
    """Stands in for a built-in tool: it always runs here, and shows to the caller as server parts."""
    provider_options: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Settings for one provider, by its prefix."""
    typed: bool = field(default=False, repr=False)
    """The function's annotations validate the arguments, in place of `parameters`."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise ConfigError(
                f"{self.name!r} cannot name a tool: use up to 128 ASCII letters, digits and _ . : -, "
                "starting with a letter or _. Set a name with modelhook.tool(name=...)."
            )
        if not isinstance(self.parameters, dict) or self.parameters.get("type", "object") != "object":
            raise ConfigError(f"The parameters of {self.name} must be a JSON Schema of type object.")
        if self.function is not None and not callable(self.function):
            raise ConfigError(f"The function of {self.name} cannot be called.")
        for name, value in options_of(self.function).items():
            if name in ("confirm", "repeatable", "timeout") and not getattr(self, name):
                object.__setattr__(self, name, value)
        if self.timeout is not None:
            check_amount(f"The timeout of {self.name}", self.timeout)


class ServerTool:
    """The base of a provider's built-in tools, which only that provider's models take."""

    provider: ClassVar[str]
    name: ClassVar[str]

    def client_tool(self) -> Tool | None:
        """Where the server declares functions by itself, the tool that runs every name that no other has."""
        return None


class Toolset(ABC):
    """Tools that are only known at run time, such as those of a remote server."""

    @abstractmethod
    async def list_tools(self) -> Sequence[Tool]:
        """Called once a call, on whichever event loop runs that call."""

    async def offer(self, tools: Sequence[Tool], messages: Sequence[Message]) -> Sequence[Tool]:
        """Which of `tools`, as listed for this call, the model sees on its next turn. By default, all.

        Give the same answer for the same messages, so that a resumed call sends the same request. A tool that
        is left out still runs if the model calls it, so this is no way to forbid one.
        """
        return tools


@dataclass(frozen=True, slots=True)
class ToolContext(Generic[V]):
    """Annotate a tool's parameter with this to get what the model never sees.

        def my_orders(context: ToolContext[User]) -> list[str]:
            return context.value.orders

    A call whose `context=` is not of the type in brackets is refused before any request is sent.
    """

    value: V
    """The call's `context=` object."""
    call: ToolCall
    """The tool call that is being answered."""
    messages: Sequence[Message]
    """The conversation so far."""
    results: Mapping[str, ToolResult] = field(default_factory=dict)
    """By call id, the results of this turn that are not in `messages` yet."""


def is_context(annotation: Any) -> bool:
    if isinstance(annotation, str):  # it could not be resolved
        return re.search(r"\bToolContext\b", annotation) is not None
    annotation = getattr(annotation, "__value__", annotation)  # a `type` statement
    return any((get_origin(each) or each) is ToolContext for each in (annotation, *get_args(annotation)))


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """Return this from a tool to give media or sources beside the content."""

    content: Any = None
    media: Sequence[Media] = ()
    citations: Sequence[Citation] = ()
    is_error: bool = False


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    confirm: bool | Callable[..., bool | Awaitable[bool]]
    repeatable: bool
    timeout: float | None
    sequential: bool
    builtin: bool
    provider_options: dict[str, dict[str, Any]]


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Sets a function's options as a tool. The result is still a plain function.

        @modelhook.tool(confirm=True, timeout=30)
        def refund(order_id: str) -> str: ...

    `confirm` makes a call wait for approval, `repeatable` says that the tool is safe to run again, and
    `timeout` limits its seconds. `name` and `description` take the place of the function's own. `Tool`
    describes every option. A function that needs no option goes in `tools=` without this decorator.
    """
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        raise ConfigError(f"modelhook.tool has no option {min(unknown)!r}.")
    if function is None:
        return functools.partial(tool, **options)
    if not callable(function) or isinstance(function, staticmethod):
        raise ConfigError(
            f"modelhook.tool takes a function, not {type(function).__name__}. Give its options by keyword."
        )

    def plain(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    wrapper = functools.wraps(function)(awaiting if is_async(function) else plain)
    setattr(wrapper, _OPTIONS, options_of(function) | options)
    return wrapper


def options_of(function: Any) -> ToolOptions:
    """The options set by `tool`, however the function has been wrapped since."""
    for layer in layers(function):
        if isinstance(options := getattr(layer, _OPTIONS, None), dict):
            return cast(ToolOptions, options)
    return {}
