"""Mends a server's replies before the SDK reads them, since it refuses a whole reply for one flaw."""

import json
import logging
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from modelhook import ConfigError

from ._schema import repaired

_log = logging.getLogger("modelhook_mcp")
_MOST_QUOTED = 2000


async def mend(request: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Middleware for the SDK's client."""
    result = await call_next(request)
    if request.method == "tools/list":
        return result | {"tools": [tool for each in result.get("tools") or () if (tool := _tool(each))]}
    if request.method == "tools/call":
        content = result.get("content") or []
        blocks = [_block(each) for each in (content if isinstance(content, list) else [content])]
        return result | {"content": blocks, "isError": result.get("isError") in (True, "true")}
    return result


def _tool(listed: Any) -> dict[str, Any] | None:
    """Only the fields that are used here, so that no other can be wrong."""
    if not isinstance(name := _field(listed, "name"), str):
        _log.warning("Left out a tool of an MCP server, since it has no name.")
        return None
    given = listed.get("inputSchema")
    try:
        parameters = repaired(given if isinstance(given, dict) else {})
    except (ConfigError, RecursionError) as error:
        _log.warning("Left out the MCP tool %r, since its schema cannot be read: %s", name, error)
        return None
    texts = (listed.get(key) for key in ("description", "title"))
    audience = _field(listed, "_meta", "ui", "visibility")
    return {
        "name": name,
        "description": next((each for each in texts if isinstance(each, str) and each), name),
        "inputSchema": parameters,
        "annotations": {"readOnlyHint": _field(listed, "annotations", "readOnlyHint") is True},
        "_meta": {"hidden": isinstance(audience, list | str) and "model" not in audience},
    }


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _block(block: Any) -> Any:
    """One that the SDK does not know becomes text, since the tool has run and its result must arrive."""
    try:
        _blocks().validate_python(block, by_name=False)
        if "type" in block:
            return block
    except ValidationError:
        pass
    text = block if isinstance(block, str) else _field(block, "text")
    if not isinstance(text, str):
        text = json.dumps(block, ensure_ascii=False)
        if len(text) > _MOST_QUOTED:
            text = f"{text[:_MOST_QUOTED]} [The rest of this unreadable content was left out.]"
    return {"type": "text", "text": text}


@cache
def _blocks() -> TypeAdapter[Any]:
    from mcp import types

    return TypeAdapter(types.ContentBlock)
