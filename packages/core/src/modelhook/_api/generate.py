"""The four ways to make a call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, Unpack, overload

from typing_extensions import TypeForm

from .._base.sync import run_sync
from .._content.messages import Message, Prompt
from .._engine.reply import Reply, T
from .._engine.run import Run
from .._engine.toolbox import Approve, ToolLike
from .._models.config import GenerationConfig
from .._models.model import Middleware, Model
from .._models.registry import Registry
from .stream import AsyncStream, Stream

Schema = Mapping[str, Any]


class Options(TypedDict, total=False):
    """The keyword arguments of `generate`, `stream`, their async twins and `Chat`."""

    system: str | None
    """The system message."""
    messages: Iterable[Message] | None
    """The conversation before the prompt."""
    config: GenerationConfig | Mapping[str, Any] | None
    """The model's options."""
    tools: Iterable[ToolLike] | None
    """Functions, tool objects and names."""
    tool_choice: str
    """One of "auto" (the default), "required" and "none", or a tool's name."""
    run_tools: bool
    """If False, calls are left in `reply.tool_calls`."""
    max_turns: int
    """How many model turns the tool loop may take: 20 by default."""
    output_retries: int
    """How often invalid output is asked for again: 2 by default."""
    approve: Approve | None
    """Decides on each call to a tool with `confirm`."""
    context: Any
    """An object for tools that the model never sees."""
    timeout: float | None
    """Seconds for the whole call, retries and tools included."""
    middleware: Iterable[Middleware]
    """Wraps each model turn. The first is the outermost."""
    registry: Registry | None
    """Where names and provider settings are looked up."""


@overload
def generate(
    model: str | Model,
    prompt: Prompt | None = None,
    *,
    output: Schema | None = None,
    **options: Unpack[Options],
) -> Reply[Any]: ...
@overload
def generate(
    model: str | Model, prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[Options]
) -> Reply[T]: ...
def generate(
    model: str | Model, prompt: Prompt | None = None, *, output: Any = None, **options: Unpack[Options]
) -> Reply[Any]:
    """Asks a model, runs the tools that it calls, and returns its reply.

    `output` is a type that pydantic can validate, or a JSON Schema. See `Options` for the other arguments.
    """
    return run_sync(Run(model, prompt, output, **options).finish())


@overload
async def agenerate(
    model: str | Model,
    prompt: Prompt | None = None,
    *,
    output: Schema | None = None,
    **options: Unpack[Options],
) -> Reply[Any]: ...
@overload
async def agenerate(
    model: str | Model, prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[Options]
) -> Reply[T]: ...
async def agenerate(
    model: str | Model, prompt: Prompt | None = None, *, output: Any = None, **options: Unpack[Options]
) -> Reply[Any]:
    """`generate` for async code."""
    return await Run(model, prompt, output, **options).finish()


@overload
def stream(
    model: str | Model,
    prompt: Prompt | None = None,
    *,
    output: Schema | None = None,
    **options: Unpack[Options],
) -> Stream[Any]: ...
@overload
def stream(
    model: str | Model, prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[Options]
) -> Stream[T]: ...
def stream(
    model: str | Model, prompt: Prompt | None = None, *, output: Any = None, **options: Unpack[Options]
) -> Stream[Any]:
    """`generate`, read as it comes: `with stream(...) as chunks: for chunk in chunks: ...`."""
    return Stream(Run(model, prompt, output, **options))


@overload
def astream(
    model: str | Model,
    prompt: Prompt | None = None,
    *,
    output: Schema | None = None,
    **options: Unpack[Options],
) -> AsyncStream[Any]: ...
@overload
def astream(
    model: str | Model, prompt: Prompt | None = None, *, output: TypeForm[T], **options: Unpack[Options]
) -> AsyncStream[T]: ...
def astream(
    model: str | Model, prompt: Prompt | None = None, *, output: Any = None, **options: Unpack[Options]
) -> AsyncStream[Any]:
    """`stream` for async code."""
    return AsyncStream(Run(model, prompt, output, **options))
