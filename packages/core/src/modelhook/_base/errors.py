"""The error tree. Every error pickles, since its state is its message and its attributes."""

from collections.abc import Sequence
from typing import Any


class ModelhookError(Exception):
    """The base of every error. One that stops a call holds the `messages` from which to resume it."""

    retryable: bool = False
    """Whether the same request may succeed if sent again."""
    retry_after: float | None = None
    """The seconds that the server asked us to wait."""
    messages: Sequence[Any] = ()
    """The `Message` objects so far, tool results included. Pass it as `messages=` to resume."""
    partial: Any = None
    """What arrived of the model turn that failed, as a `Message`, or None."""
    usage: Any = None
    """The `Usage` spent before the error, or None if no call had begun."""
    spent: Sequence[Any] = ()
    """The same, request by request. `modelhook.cost_of` prices them."""

    def __init__(self, message: str, *, retryable: bool | None = None) -> None:
        super().__init__(message)
        if retryable is not None:
            self.retryable = retryable


class ConfigError(ModelhookError):
    """An option, setting or tool definition is wrong."""


class UnknownNameError(ConfigError):
    """No installed plugin offers this model or tool."""


class InputError(ModelhookError):
    """A prompt, attachment, history or saved conversation is not valid."""


class UnsupportedError(ModelhookError):
    """The model cannot serve this request."""


class PluginError(ModelhookError):
    """A plugin failed to load or broke its contract."""


class ProviderError(ModelhookError):
    """The provider refused the request or could not be reached."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        body: Any = None,
        retryable: bool | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, retryable=retryable)
        self.status = status
        self.body = body
        self.retry_after = retry_after


class AuthError(ProviderError):
    """The key is missing or was refused."""


class NotFoundError(ProviderError):
    """The provider has no such model or resource."""


class RateLimitError(ProviderError):
    """The provider wants fewer requests."""

    retryable = True


class ContextLengthError(ProviderError):
    """The request or its reply does not fit the model's context window."""


class NetworkError(ProviderError):
    """The connection could not be made, or broke."""

    retryable = True


class ReplyError(ModelhookError):
    """The provider answered, but not with a usable reply. `reason` is its own word for why, if any."""

    def __init__(self, message: str, *, reason: str | None = None, retryable: bool | None = None) -> None:
        super().__init__(message, retryable=retryable)
        self.reason = reason


class BlockedError(ReplyError):
    """The provider blocked the prompt or the reply."""


class MalformedReplyError(ReplyError):
    """The reply is empty, cannot be read, or is not what was asked for."""

    retryable = True


class IncompleteReplyError(ReplyError):
    """The reply ended before the model had finished."""

    retryable = True


class OutputError(ReplyError):
    """The reply did not match `output=`, even when asked again."""


class DeadlineError(ModelhookError, TimeoutError):
    """The call ran past its `timeout`, or the server fell silent."""


class TurnLimitError(ModelhookError):
    """The model was still calling tools after `max_turns` turns."""


class BudgetError(ModelhookError):
    """The call's `Budget` is used up. Resume from `messages` with a larger one."""


class ToolError(ModelhookError):
    """Raise this in a tool to tell the model what went wrong."""


class NotStarted(ModelhookError):
    """Raise this in a tool that has done nothing yet. The call stops, and resuming runs the tool."""
