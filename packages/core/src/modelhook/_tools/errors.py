"""The errors that name a tool call."""

from collections.abc import Sequence

from .._base.errors import ModelhookError
from .._content.parts import ToolCall


class ApprovalRequired(ModelhookError):
    """The call has paused, because the tool calls in `calls` wait for approval.

    To resume, call again with no prompt, the same tools, `messages=error.messages` and an answer for each id,
    as in `approve={call.id: True}`. On a `Chat`, `chat.send(approve=...)` is enough.
    """

    def __init__(self, message: str, *, calls: Sequence[ToolCall] = ()) -> None:
        super().__init__(message)
        self.calls = list(calls)


class ToolFailed(ModelhookError):
    """The tool behind `call` raised something other than `ToolError`, which is this error's cause."""

    def __init__(self, message: str, *, call: ToolCall | None = None) -> None:
        super().__init__(message)
        self.call = call
