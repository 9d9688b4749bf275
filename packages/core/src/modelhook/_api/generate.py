"""The four ways to make a call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

from typing_extensions import TypeForm

from .._base.sync import run_sync
from .._content.messages import Message, Prompt
from .._engine.approval import Approver
from .._engine.budget import Budget
from .._engine.conversation import OnChange
from .._engine.reply import Reply, T
from .._engine.run import Run
from .._engine.scope import Usable
from .._engine.toolbox import ToolLike
from .._models.config import GenerationConfig
from .._models.model import Model, Registry
from .stream import AsyncStream, Stream

Schema = Mapping[str, Any]


class Options(TypedDict, total=False):
    """The keyword arguments of `generate`, `stream`, their async twins and `Chat`."""

    system: str | None
    """The system message. It takes the place of one at the start of `messages`."""
    messages: Iterable[Message] | None
    """The conversation before the prompt, such as an earlier `reply.messages`."""
    config: GenerationConfig | Mapping[str, Any] | None
    """The model's options, such as `{"temperature": 0}`. An unknown one raises `ConfigError`."""
    tools: Iterable[ToolLike] | None
    """What the model may call: functions, tool objects, toolsets, and names such as "web_search"."""
    tool_choice: str
    """One of "auto" (the default), "required" and "none", or a tool's name."""
    run_tools: bool
    """If False, calls are left in `reply.tool_calls`."""
    max_turns: int
    """How many model turns the tool loop may take: 20 by default."""
    output_retries: int
    """How often invalid output is asked for again: 2 by default."""
    approve: Approver | None
    """Decides on calls that need approval: answers by call id when resuming, or a function of the call."""
    context: Any
    """Any object, for the tools that take a `ToolContext`. The model never sees it."""
    on_change: OnChange | None
    """Gets a conversation to save before each tool starts and after each step. It may be async."""
    timeout: float | None
    """Seconds for the whole call, retries and tools included."""
    budget: Budget | Sequence[Budget] | None
    """Limits the tokens, requests or dollars that the call and those inside it may spend."""
    middleware: Iterable[Usable] | None
    """Middleware and observers, or their names. The first middleware is the outermost."""
    name: str | None
    """A label for this call, which observers, traces and the history show."""
    metadata: Mapping[str, Any] | None
    """Data for observers and middleware, such as a user's id. It is not sent to the model."""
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

        reply = modelhook.generate("ollama/qwen3", "Where is order 123?", tools=[get_order_status])

    `model` is a name, "provider/name", or a `Model`. `prompt` is text, media or a list of them, and a `Path`
    is an attachment. `output` is a type that pydantic can validate, or a JSON Schema, and the valid answer is
    in `reply.output`. See `Options` for the other arguments, such as `system`, `messages` and `config`.

    A failure raises a `ModelhookError`. To resume, pass its `messages` back with no prompt.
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
    """Asks a model, runs the tools that it calls, and returns its reply.

    It is `generate` for async code, and takes the same arguments. Plain `def` tools run on a worker thread.
    """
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
    """Makes the same call as `generate`, and gives its reply in chunks as the model writes it.

        with modelhook.stream("ollama/qwen3", "Tell a story.") as stream:
            for chunk in stream:
                print(chunk.text, end="")

    The request is sent when you read the first chunk, and leaving the block stops the call. Once you have
    read to the end, `stream.response` is the whole `Reply`.
    """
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
    """Makes the same call as `agenerate`, and gives its reply in chunks as the model writes it.

        async with modelhook.astream("ollama/qwen3", "Tell a story.") as stream:
            async for chunk in stream:
                print(chunk.text, end="")

    It is `stream` for async code. Do not await it.
    """
    return AsyncStream(Run(model, prompt, output, **options))
