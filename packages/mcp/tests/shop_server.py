"""An MCP server built with the SDK."""

import asyncio
import base64
import os
import sys
from typing import Annotated

from mcp import MCPError, types
from mcp.server.mcpserver import Image, MCPServer
from pydantic import BaseModel, Field

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


class Order(BaseModel):
    id: int
    status: str


async def in_pages(context, call_next):
    """Lists two tools at a time."""
    result = await call_next(context)
    if context.method != "tools/list":
        return result
    start = int((context.params or {}).get("cursor") or 0)
    more = {"nextCursor": str(start + 2)} if start + 2 < len(result["tools"]) else {}
    return {**result, "tools": result["tools"][start : start + 2], **more}


server = MCPServer("shop", middleware=[in_pages])
events = []


@server.tool()
def order(id: int) -> Order:
    """Look up an order."""
    return Order(id=id, status="shipped")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def variable(name: Annotated[str, Field(pattern=r"^\p{L}+$")]) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def photo(copies: int = 1):
    return ["The parcel.", Image(data=PNG * copies, format="png")]


@server.tool()
def papers() -> types.CallToolResult:
    pdf = types.BlobResourceContents(
        uri="shop://a", mime_type="application/pdf", blob=base64.b64encode(b"%PDF")
    )
    return types.CallToolResult(
        content=[
            types.EmbeddedResource(resource=types.TextResourceContents(uri="shop://b", text="Fragile")),
            types.EmbeddedResource(resource=pdf),
            types.ResourceLink(name="terms", uri="shop://terms"),
        ],
        structured_content={"count": 3},
    )


@server.tool()
def refuse(protocol: bool = False) -> types.CallToolResult:
    if protocol:
        raise MCPError(types.INVALID_PARAMS, "No such shelf.")
    return types.CallToolResult(content=[types.TextContent(text="Out of stock.")], is_error=True)


@server.tool()
def crash() -> str:
    print("the disk is full", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool(name="log/add")
async def add(self: str, seconds: float = 0) -> list[str]:
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        events.append("cancelled")
        raise
    events.append(self)
    return events


if __name__ == "__main__":
    server.run()
