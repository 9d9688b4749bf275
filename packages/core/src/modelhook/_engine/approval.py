"""Whether a tool call needs approval, and the answers that it can get."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._base.errors import ConfigError
from .._base.sync import run_blocking
from .._content.parts import ToolCall
from .._tools.callables import is_async, open_signature
from .._tools.kinds import Tool, ToolContext, is_context


@dataclass(frozen=True, slots=True)
class Approve:
    """Lets a call run once. With `arguments`, it runs with those in place of all the model's."""

    arguments: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, Mapping | None):
            raise ConfigError(f"Approve takes the arguments as a dict, not {type(self.arguments).__name__}.")


@dataclass(frozen=True, slots=True)
class Decline:
    """Refuses a call. The model is told the `reason`."""

    reason: str = ""


Answer = bool | Approve | Decline
Approver = Callable[[ToolCall], Answer | Awaitable[Answer]] | Mapping[str, Answer]
"""What `approve=` takes: answers by call id, or a function that answers for each call."""


def check_approver(approve: Approver | None) -> None:
    if isinstance(approve, Mapping):
        for call_id, answer in approve.items():
            if not isinstance(call_id, str) or not isinstance(answer, Answer):
                raise ConfigError(
                    "approve= maps each call.id to True, False, Decline(reason) or Approve(arguments=...), "
                    f"not {type(call_id).__name__} to {type(answer).__name__}."
                )
    elif approve is not None and not callable(approve):
        raise ConfigError("approve= takes a dict of answers by call id, or a function of a ToolCall.")


async def needs_approval(tool: Tool, context: ToolContext) -> bool:
    if context.call.confirm or not callable(tool.confirm):
        return bool(context.call.confirm or tool.confirm)
    required = [
        each for each in open_signature(tool.confirm).parameters.values() if each.default is each.empty
    ]
    given = [
        context if index or is_context(each.annotation) else context.call
        for index, each in enumerate(required)
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    answer = tool.confirm(*(given or [context.call]))
    return bool(await answer if inspect.isawaitable(answer) else answer)


async def ask(approve: Callable[[ToolCall], Any], call: ToolCall) -> Answer:
    answer = approve(call) if is_async(approve) else await run_blocking(lambda: approve(call))
    answer = await answer if inspect.isawaitable(answer) else answer
    if not isinstance(answer, Answer | None):  # "no" is truthy
        raise ConfigError(
            f"approve= must return True or False, or an Approve or Decline, not {type(answer).__name__}."
        )
    return answer or False
