"""The servers' many words for a few failures."""

import re
from typing import Any

from modelhook import (
    BlockedError,
    ContextLengthError,
    MalformedReplyError,
    ModelhookError,
    ProviderError,
    http,
)

from ._config import Json

_BLOCKS = {"content_filter", "content_policy_violation", "image_content_policy_violation", "bio_policy"}
_BLOCKS |= {"cyber_policy", "misalignment_policy_violation", "data_inspection_failed"}
_STATUSES = {"rate_limit_exceeded": 429, "insufficient_quota": 429, "too_many_requests": 429}


def in_reply(error: Any, host: str) -> ProviderError:
    """An error that came with the status 200, as in a stream."""
    fields: Json = error if isinstance(error, dict) else {}
    code = str(fields.get("status_code") or fields.get("code") or fields.get("type"))
    is_ours = fields.get("type") == "invalid_request_error" or re.search("invalid|image|unsupported", code)
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUSES.get(code, 400 if is_ours else 500)
    return http.status_error(status, {"error": error}, host)


def refused(host: str, refusal: str, reason: str | None) -> BlockedError:
    why = refusal or "its content filter stopped the reply."
    return BlockedError(f"{host} refused: {why}", reason="refusal" if refusal else reason)


def typed(error: ProviderError) -> ModelhookError:
    """The error of the kind that the server's words call for, which is most often the same one."""
    body = error.body[0] if isinstance(error.body, list) and error.body else error.body
    fields = body.get("error", body) if isinstance(body, dict) else None
    fields = fields if isinstance(fields, dict) else {}
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # OpenRouter's upstream
        cause = str(http.status_error(0, raw, "")).partition(": ")[2]
        error.args = (f"{error} ({cause})",)
    code, said = str(fields.get("code")), f"{error} {fields.get('code')} {fields.get('type')}"
    if code in ("tool_use_failed", "output_parse_failed", "json_validate_failed"):  # Groq checks the reply
        return MalformedReplyError(str(error), reason=code)
    if code in _BLOCKS or (code == "invalid_prompt" and "polic" in said):
        return BlockedError(str(error), reason=code)
    if "insufficient_quota" in said:  # a 429 that waiting does not cure
        error.retryable = False
    elif http.is_overflow(error):
        return ContextLengthError(str(error), status=error.status, body=error.body)
    elif "v1/responses" in said:
        error.args = (
            f'{error} To use that protocol, set api="responses" or MODELHOOK_OPENAI_API=responses.',
        )
    return error
