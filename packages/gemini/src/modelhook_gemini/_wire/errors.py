"""Google's failures as typed errors."""

import re
from contextlib import suppress
from typing import Any

from modelhook import (
    AuthError,
    BlockedError,
    ContextLengthError,
    MalformedReplyError,
    NotFoundError,
    ProviderError,
    ReplyError,
    http,
)

SET_A_KEY = (
    "Set GEMINI_API_KEY to a key from https://aistudio.google.com/apikey (GOOGLE_API_KEY wins if both are "
    "set), or call modelhook_gemini.init(Config(api_key=...))."
)
_NO_CACHE = re.compile(r"cached? ?content.*(not found|expired)|not found: cached content", re.IGNORECASE)
_BLOCKED = re.compile(
    r"(IMAGE_)?(SAFETY|RECITATION|PROHIBITED_CONTENT)|LANGUAGE|BLOCKLIST|SPII|ESCALATION|"
    r"PUP_LIMITED_DISABLED|MODEL_ARMOR"
)
_WORTH_ANOTHER_TRY = re.compile(r"MALFORMED_\w+|UNEXPECTED_TOOL_CALL|NO_IMAGE|(IMAGE_)?OTHER")


def explained(error: ProviderError, *, vertex: bool = False) -> ProviderError:
    """The error with what Google's details add: a truer type, the fix, and the wait that it asks for."""
    details = _details(error.body)
    for detail in details:
        with suppress(ValueError):
            error.retry_after = max(0.0, float(str(detail.get("retryDelay")).removesuffix("s")))
    message = str(error)
    bad_key = any(str(each.get("reason")).startswith("API_KEY_") for each in details)
    kind: type[ProviderError]
    if bad_key or (error.status == 400 and "API key" in message) or (error.status == 401 and not vertex):
        kind, fix = AuthError, SET_A_KEY
    elif error.status == 401:
        kind, fix = AuthError, "Run `gcloud auth application-default login`, or give Config credentials."
    elif error.status == 400 and http.is_overflow(error):
        kind, fix = ContextLengthError, "Send less history or media."
    elif error.status in (400, 403, 404) and _NO_CACHE.search(message):
        kind, fix = NotFoundError, "The cache may have expired. Make it again."
    elif error.status == 404 and "models/" in message:
        kind, fix = NotFoundError, "`modelhook models gemini` lists the names that are served."
    else:
        return error
    return kind(f"{message} {fix}", status=error.status, body=error.body)


def _details(body: Any) -> list[dict[str, Any]]:
    body = body[0] if isinstance(body, list) and body else body
    with suppress(LookupError, TypeError):
        return [each for each in body["error"]["details"] if isinstance(each, dict)]
    return []


def check_prompt(feedback: dict[str, Any]) -> None:
    reason = feedback.get("blockReason") or (feedback.get("blockReasonMessage") and "OTHER")
    if reason and not reason.endswith("_UNSPECIFIED"):
        why = _why(reason, feedback, "blockReasonMessage")
        raise BlockedError(f"Gemini blocked the prompt ({why}). Reword it.", reason=reason)


def bad_ending(candidate: dict[str, Any]) -> ReplyError:
    """The error for a finish reason other than a stop, the length limit or a continuation."""
    reason = candidate["finishReason"]
    why = _why(reason, candidate, "finishMessage")
    if _BLOCKED.fullmatch(reason):
        fix = "Reword the prompt" + (", or change safety_settings." if reason == "SAFETY" else ".")
        return BlockedError(f"Gemini blocked the reply ({why}). {fix}", reason=reason)
    kind = MalformedReplyError if _WORTH_ANOTHER_TRY.fullmatch(reason) else ReplyError
    return kind(f"Gemini did not finish its reply ({why}).", reason=reason)


def _why(reason: str, source: dict[str, Any], message_key: str) -> str:
    flagged = [each.get("category") for each in source.get("safetyRatings") or () if each.get("blocked")]
    text = ": ".join(str(each) for each in (reason, *flagged, source.get(message_key)) if each)
    return "".join(each if each.isprintable() else " " for each in text[:1000])
