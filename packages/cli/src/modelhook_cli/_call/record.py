"""A reply as data, and what it cost."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import modelhook
from modelhook import Adjustment, Part, Reply, ServerToolCall, ToolCall, Usage

from .._terminal.text import dollars

_OPENING_FENCE = re.compile(r"^( *)(`{3,}(?=[^`\n]*$)|~{3,}).*\n", re.MULTILINE)


def record(reply: Reply[Any], media: Sequence[str]) -> dict[str, Any]:
    return {
        "text": reply.text,
        "output": reply.output,
        "finish_reason": reply.finish_reason,
        "model": reply.model,
        **spending(reply.spent),
        "tool_calls": calls_in(reply.parts),
        "citations": [asdict(each) for each in reply.citations],
        "adjustments": [asdict(each) for each in reply.adjustments],
        "media": media,
    }


def worth_telling(reply: Reply[Any]) -> list[Adjustment]:
    """The adjustments, except that a text file was sent as text, which is what `-a` promises."""
    return [each for each in reply.adjustments if each.kind != "text_attachment"]


def calls_in(parts: Iterable[Part]) -> list[dict[str, Any]]:
    calls = (part for part in parts if isinstance(part, ToolCall | ServerToolCall))
    return [{"name": each.name, "arguments": each.arguments} for each in calls]


def spending(spent: Sequence[Usage]) -> dict[str, Any]:
    total, cost = sum(spent, Usage()), modelhook.cost_of(spent)
    counts = "input_tokens", "output_tokens", "thinking_tokens", "cached_tokens"
    return {
        "usage": {name: getattr(total, name) for name in counts},
        "cost": None if cost is None else float(cost),
    }


def usage_line(spent: Sequence[Usage]) -> str:
    total, cost = sum(spent, Usage()), modelhook.cost_of(spent)
    cached = f" ({total.cached_tokens:,} cached)" if total.cached_tokens else ""
    thinking = f" ({total.thinking_tokens:,} thinking)" if total.thinking_tokens else ""
    return (
        f"Tokens{', estimated' if total.estimated else ''}: {total.input_tokens:,} in{cached}, "
        f"{total.output_tokens:,} out{thinking}. Cost: {dollars(cost)}."
    )


def first_code_block(text: str) -> str | None:
    """Its content, without the fences or their indent. A block that is never closed runs to the end."""
    if not (opening := _OPENING_FENCE.search(text)):
        return None
    indent, fence = opening.groups()
    closing = re.compile(rf"^ {{0,{len(indent) + 3}}}{fence}{fence[0]}*[ \t\r]*$", re.MULTILINE)
    code = closing.split(text[opening.end() :], 1)[0]
    return re.sub(rf"(?m)^ {{0,{len(indent)}}}", "", code)
