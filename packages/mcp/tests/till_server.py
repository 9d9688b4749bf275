"""An MCP server built with the SDK, which writes each of its effects to the file that it is given.

With a port it serves HTTP. It refuses to start, or answers with a status, while the file `trouble` says so.
"""

import asyncio
import os
import sys
import time
from pathlib import Path

effects = Path(sys.argv[1])
trouble = effects.with_name("trouble")
if trouble.exists() and trouble.read_text() == "exit":
    sys.exit("closed today")
while trouble.exists():
    time.sleep(0.02)

from mcp.server.mcpserver import MCPServer  # noqa: E402

server = MCPServer("till")


@server.tool()
async def charge(then: str = "") -> int:
    """Charges, and the first time goes on to hang or die."""
    with effects.open("a") as file:
        file.write("x")
    if (count := len(effects.read_text())) == 1:
        if then == "die":
            os._exit(1)
        await asyncio.sleep(600 if then == "hang" else 0)
    return count


if len(sys.argv) == 2:
    server.run()
else:
    import uvicorn
    from starlette.responses import PlainTextResponse

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        refused = scope["type"] == "http" and trouble.exists()
        await (PlainTextResponse("No.", int(trouble.read_text())) if refused else app)(scope, receive, send)

    uvicorn.run(guarded, port=int(sys.argv[2]), log_level="critical", ws="none")
