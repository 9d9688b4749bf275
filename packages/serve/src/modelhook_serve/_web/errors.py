"""What a client is told of an error."""

import logging
import math
import os
from typing import Any

from starlette.responses import Response

import modelhook
from modelhook import http

from .wire import json_response

log = logging.getLogger("modelhook.serve")


class Refusal(Exception):
    """An error as the client gets it. `retry` says whether the same request may work later."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        param: str | None = None,
        retry: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.param = status, code, message, param
        self.retry, self.retry_after = retry, retry_after

    def body(self) -> dict[str, Any]:
        kind = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}.get(
            self.status, "invalid_request_error" if self.status < 500 else "server_error"
        )
        return {"message": self.message, "type": kind, "param": self.param, "code": self.code}

    def headers(self) -> dict[str, str]:
        """OpenAI's clients obey x-should-retry, and would otherwise retry every 409, 429 and 5xx."""
        headers = {"x-should-retry": "true" if self.retry else "false"}
        if self.retry_after is not None:
            headers["retry-after"] = str(math.ceil(self.retry_after))
        if self.status == 401:
            headers["www-authenticate"] = "Bearer"
        return headers

    def in_stream(self) -> dict[str, Any]:
        """The body, with what the status line and the headers would have said."""
        return self.body() | {"status": self.status, "headers": self.headers()}

    def response(self) -> Response:
        return json_response({"error": self.body()}, self.status, self.headers())


def invalid(param: str, problem: str) -> Refusal:
    return Refusal(400, "invalid_value", f"{param} {problem}", param=param)


def unsupported(param: str, why: str = "this server does not support it.") -> Refusal:
    return Refusal(400, "unsupported_parameter", f"{param} cannot be honoured: {why}", param=param)


_SEE_LOG = "The server's log has the cause."
# The first that fits counts. An error with no text here is told in its own words.
_MEANINGS: list[tuple[type[Exception], int, str, str | None]] = [
    (modelhook.AuthError, 502, "provider_auth", f"The provider refused this server's own key. {_SEE_LOG}"),
    (modelhook.NetworkError, 502, "provider_unreachable", f"The provider could not be reached. {_SEE_LOG}"),
    (modelhook.RateLimitError, 429, "rate_limit_exceeded", None),
    (modelhook.ContextLengthError, 400, "context_length_exceeded", None),
    (modelhook.NotFoundError, 404, "model_not_found", None),
    (modelhook.ProviderError, 502, "provider_error", None),
    (modelhook.BlockedError, 400, "content_filter", None),
    (modelhook.ReplyError, 502, "bad_model_reply", None),
    (modelhook.DeadlineError, 504, "timeout", None),
    (modelhook.BudgetError, 429, "insufficient_quota", "This model's budget is used up."),
    (modelhook.TurnLimitError, 500, "turn_limit", None),
    (modelhook.UnsupportedError, 400, "unsupported", None),
    (modelhook.InputError, 400, "invalid_input", None),
    (modelhook.ConfigError, 400, "invalid_option", None),
    (modelhook.ToolFailed, 500, "tool_failed", f"A tool on the server failed. {_SEE_LOG}"),
    (Exception, 500, "server_error", f"The server failed. {_SEE_LOG}"),
]


def refusal_of(error: Exception) -> Refusal:
    """Keeps the error's meaning and leaves out its secrets. A fault on the server's side is logged."""
    for each in error, error.__cause__:  # the core wraps what `on_change` raises
        if isinstance(each, Refusal):
            return each
    status, code, message = next(row[1:] for row in _MEANINGS if isinstance(error, row[0]))
    if code == "provider_error":
        given = getattr(error, "status", None)
        status = {400: 400, 413: 413, 422: 400, 408: 504, 503: 503, 504: 504, 529: 503}.get(given or 0, 502)
    if status >= 500:
        log.error("A request failed: %s", error, exc_info=error if status == 500 else None)
    secrets = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN", "_SECRET"))]
    return Refusal(
        status,
        code,
        message or http.scrub(str(error), *secrets),
        retry=getattr(error, "retryable", False),
        retry_after=getattr(error, "retry_after", None),
    )
