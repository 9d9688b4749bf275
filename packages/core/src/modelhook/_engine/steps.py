"""What an observer is told of."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from .._base.errors import ConfigError
from .._content.events import Adjustment, Finish, Usage
from .._content.messages import Message
from .._content.parts import ToolCall, ToolResult
from .._models.model import Model, Registry, Request
from .._tools.callables import is_async
from .._tools.errors import ApprovalRequired
from .cost import Spending
from .reply import Reply


@dataclass(eq=False, repr=False, kw_only=True)
class Step:
    """A call, or a part of one. The same object is shown at its start and, filled in, at its end."""

    parent: Step | None = None
    """The step that this one runs inside. A call made by a tool has that `ToolRun` here."""
    started_at: float = 0
    """When it started, on the clock of `time.time`."""
    seconds: float | None = None
    """How long it took, once it has ended."""
    error: BaseException | None = None
    """What ended it early: an error, a pause for approval or a cancellation."""

    @cached_property
    def id(self) -> str:
        """A random name for this step."""
        return os.urandom(16).hex()

    @property
    def paused(self) -> bool:
        """Whether it stopped to wait for approval, which is no failure."""
        return isinstance(self.error, ApprovalRequired)


@dataclass(eq=False, repr=False, kw_only=True)
class Call(Step, Spending):
    """A whole call, with all its turns and tools."""

    kind: Literal["generate", "embed", "rerank", "live"]
    model: Model
    """The model that was asked for. Each `Attempt` names the one that it went to."""
    registry: Registry
    name: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The call's `metadata=`, over that of the call that it runs inside."""
    messages: Sequence[Message] = ()
    """The conversation: at the start as it was given, and at the end as it stands."""
    reply: Reply[Any] | None = None
    spent: list[Usage] = field(default_factory=list)
    adjustments: list[Adjustment] = field(default_factory=list)


@dataclass(eq=False, repr=False, kw_only=True)
class Attempt(Step, Spending):
    """One request to a model. Each retry and each fallback is another."""

    model: Model
    registry: Registry
    server: str | None = None
    """The host that it went to."""
    request: Request[Any] | None = None
    """What the plugin got, after middleware. Only a model turn has one."""
    message: Message | None = None
    """As much of the reply as arrived."""
    finish: Finish | None = None
    spent: list[Usage] = field(default_factory=list)


@dataclass(eq=False, repr=False, kw_only=True)
class ToolRun(Step):
    """What became of one tool call, also where the tool was not run."""

    call: ToolCall
    refused: Literal["invalid", "declined", "repeated"] | None = None
    """Why the tool was not run. One that awaits approval is `paused` instead."""
    result: ToolResult | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Rejection(Step):
    """A reply that did not match `output=`."""

    message: Message
    problem: str


class Observer:
    """Is told of each call and its steps, and changes nothing. Subclass it, and pass it to `use`.

    Both methods run in the step's own task. An exception from either is logged, and the call goes on.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_async(cls.started):
            raise ConfigError(f"{cls.__name__}.started must be a plain def. Only ended may be async.")

    def started(self, step: Step) -> None:
        """A `Call`, `Attempt`, `ToolRun` or `Rejection` starts."""

    def ended(self, step: Step) -> Awaitable[None] | None:
        """It has ended, in any way. This may be `async def`, and the call waits for it."""
        return None
