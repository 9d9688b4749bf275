"""The servers' many words for a prompt that is too long."""

import re

from .._base.errors import ProviderError

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|too_many_prompt_tokens|context_window_exceeded"
    r"|max(imum)? (context|prompt|model|sequence) len|max_model_len"
    r"|(exceed|larger than|longer than|greater than|over)\w* [^.]{0,40}"
    r"(context (length|window|size|limit)|token limit)"
    r"|exceeds? .{0,20}context"
    r"|context (length|window|size)[^.]{0,30}(exceed|of only|too small|is full)|context the overflows"
    r"|(prompt|input|messages?|conversation)( tokens?| length| \(\d+ tokens\))?"
    r"( is| are| was)? too (long|large)"
    r"|(prompt|input)( tokens?| length| token count)?( (of )?\(?\d+\)?)? exceeds? |range of input length"
    r"|tokens in the prompt cannot exceed"
    r"|reduce the length of the (messages|prompt)|`inputs` (tokens \+|must have less than)"
)


def is_overflow(error: ProviderError) -> bool:
    """Whether the server said that the prompt does not fit the model, which is a `ContextLengthError`."""
    said = f"{error} {error.body}".lower()
    return (
        error.status not in (None, 401, 403, 429)
        and "rate_limit" not in said
        and bool(re.search(_OVERFLOW, said))
    )
