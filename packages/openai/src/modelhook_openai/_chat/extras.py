"""The fields that a server adds to a message or call, such as signatures, and wants back as they came."""

from collections.abc import Collection
from typing import Any

from .._config import Json

THINKING = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
READ = {
    *THINKING,
    *("role", "content", "refusal", "tool_calls", "function_call", "annotations", "images", "audio"),
    *("index", "channel", "executed_tools", "token_id", "token_ids", "logprobs", "citations", "prefix"),
}
"""What is read here or only describes the reply, and so never goes back."""


def keep(so_far: Json, fields: Json, known: Collection[str] = ()) -> Json:
    """Adds the fields that are neither known nor empty to those of earlier chunks."""
    for key, value in fields.items():
        if key in known or _is_empty(value):
            continue
        if isinstance(value, list) and isinstance(so_far.setdefault(key, []), list):
            for item in value:
                _add_item(so_far[key], item)
        elif isinstance(value, dict) and isinstance(so_far.get(key), dict):
            keep(so_far[key], value)
        else:
            so_far[key] = value
    return so_far


def _is_empty(value: Any) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value in (None, "", [])


def _add_item(items: list[Any], item: Any) -> None:
    """OpenRouter streams one signed block of reasoning_details as many items."""
    last = items[-1] if items else None
    if isinstance(item, dict) and isinstance(last, dict) and not last.get("signature"):
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(item.get("type", ""))
        if key and all(item.get(each) == last.get(each) for each in ("type", "index")):
            keep(last, {**item, key: (last.get(key) or "") + (item.get(key) or "")})
            return
    items.append(item)
