"""Guesses how many tokens a conversation takes, with no tokenizer."""

import string
from collections.abc import Iterable
from typing import Any

from .messages import Message
from .parts import Media, Part, ServerToolCall, ServerToolResult, Text, Thinking, ToolCall, ToolResult

_CUT = " [cut]"
_DENSE = (string.digits + string.punctuation).encode()
_PER_MESSAGE = 4
_PER_ATTACHMENT = 1000


def estimate_tokens(messages: Iterable[Message]) -> int:
    """A token for four bytes of words, more for digits and marks, and 1,000 for an image or the like."""
    return sum(_PER_MESSAGE + sum(map(_part_tokens, message.parts)) for message in messages)


def text_tokens(value: Any) -> int:
    data = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    dense = len(data) - len(data.translate(None, _DENSE))
    return (len(data) + 2 * dense + 3) // 4


def shortened(text: str, tokens: int) -> str:
    """The start of a text, with a mark where it was cut."""
    kept = text
    while kept and (size := text_tokens(kept if kept is text else kept + _CUT)) > tokens:
        kept = kept[: max(0, len(kept) * tokens // size - 1)]
    return text if kept is text else kept + _CUT


def _part_tokens(part: Part) -> int:
    match part:
        case Text() | Thinking():
            return text_tokens(part.text)
        case ToolCall() | ServerToolCall():
            return text_tokens((part.name, part.arguments))
        case ToolResult():
            return text_tokens(part.content) + sum(map(_part_tokens, part.media))
        case ServerToolResult():
            return text_tokens(part.content)
        case Media():
            return text_tokens(part.data) if part.is_text else _PER_ATTACHMENT
    return 0
