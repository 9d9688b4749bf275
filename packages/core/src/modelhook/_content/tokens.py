"""Guesses how many tokens a conversation takes, with no tokenizer."""

from collections.abc import Iterable
from typing import Any

from .messages import Message
from .parts import Media, Part, ServerToolCall, ServerToolResult, Text, Thinking, ToolCall, ToolResult

_PER_MESSAGE = 4
_PER_ATTACHMENT = 1000


def estimate_tokens(messages: Iterable[Message]) -> int:
    """About one token for four bytes of text, and a thousand for any other attachment."""
    return sum(_PER_MESSAGE + sum(map(_part_tokens, message.parts)) for message in messages)


def text_tokens(value: Any) -> int:
    return (len(str(value).encode(errors="replace")) + 3) // 4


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
            return (
                len(part.data) // 4 if part.data and part.mime_type.startswith("text/") else _PER_ATTACHMENT
            )
    return 0
