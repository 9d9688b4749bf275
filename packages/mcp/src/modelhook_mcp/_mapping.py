"""MCP's tool names and results, as modelhook's."""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from modelhook import Media, ToolOutput

if TYPE_CHECKING:
    from mcp import types


def tool_names(names: Iterable[str], prefix: str) -> dict[str, str]:
    """A distinct name that `Tool` takes for each of the server's. A valid name stays as it is."""
    cleaned = {
        name: re.sub(r"[^A-Za-z0-9_.:-]|^(?![A-Za-z_])(?=[0-9.:-]|$)", "_", prefix + name) for name in names
    }
    uses = Counter(cleaned.values())
    return {
        name: new
        if len(new) <= 128 and (uses[new] == 1 or new == prefix + name)
        else f"{new[:55]}_{zlib.crc32(name.encode(errors='replace')):08x}"
        for name, new in cleaned.items()
    }


def tool_output(result: types.CallToolResult) -> ToolOutput:
    from mcp import types

    texts: list[str] = []
    media: list[Media] = []
    for block in result.content:
        item = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(item, types.TextContent | types.TextResourceContents):
            texts.append(item.text)
        elif isinstance(item, types.ResourceLink):
            texts.append(" ".join(filter(None, [f"[{item.name}]({item.uri})", item.description])))
        else:
            kind = item.mime_type or "application/octet-stream"
            encoded = item.blob if isinstance(item, types.BlobResourceContents) else item.data
            # It may be in a data URL, and in either alphabet.
            encoded = encoded.rpartition(",")[2].replace("-", "+").replace("_", "/")
            try:
                if data := base64.b64decode(f"{encoded}=="):
                    media.append(Media(kind, data))
            except ValueError:
                texts.append(f"[The tool also returned {kind}, whose data cannot be read.]")
    return ToolOutput(_content(texts, result.structured_content), media, is_error=result.is_error)


def _content(texts: list[str], data: Any) -> Any:
    """Servers repeat their structured result as text. The model gets it once, with any other text."""
    if data is None:
        return "\n".join(texts)
    if isinstance(data, dict) and data.keys() == {"result"}:  # how the SDKs wrap what is not an object
        data = data["result"]
    items = data if isinstance(data, list) else [data]
    if len(texts) == len(items) and all(map(_spells, texts, items)):
        return data
    others = [text for text in texts if not _spells(text, data)]
    return {"text": "\n".join(others), "data": data} if others else data


def _spells(text: str, data: Any) -> bool:
    try:
        return bool(text == data or json.loads(text) == data)
    except (ValueError, RecursionError):
        return False
