"""HTTP failures as typed errors."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from .._base.errors import AuthError, NotFoundError, ProviderError, RateLimitError

_BY_STATUS = {401: AuthError, 403: AuthError, 404: NotFoundError, 429: RateLimitError}
_PASSING = {408, 429, 500, 502, 503, 504, 520, 522, 524, 529}


def status_error(
    status: int, body: Any, source: str, headers: Mapping[str, str] | None = None
) -> ProviderError:
    """The error for a status and its JSON or text body. Use it too for an error that arrives in a stream."""
    return _BY_STATUS.get(status, ProviderError)(
        f"{source} answered {status}: {_explanation(body) or 'no reason given'}",
        status=status,
        body=body,
        retryable=status in _PASSING,
        retry_after=_retry_after((headers or {}).get("retry-after", "")),
    )


def _explanation(body: Any) -> str:
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    text = "" if body is None else str(body)[:4000]
    if text.lstrip().startswith("<"):
        text = "an HTML page: " + re.sub(r"<[^<>]*>", " ", text)
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())[:500]


def _retry_after(value: str) -> float | None:
    with suppress(ValueError):
        return max(0.0, float(value)) if math.isfinite(float(value)) else None
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    return None
