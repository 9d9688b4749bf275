"""An MCP server written without the SDK. It sends the tools and results in the JSON file that it is given."""

import json
import sys
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    script = json.loads(Path(sys.argv[1]).read_text())
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "loose", "version": "1"},
        },
        "tools/list": {"tools": script["tools"]},
        "tools/call": script["result"]
        or {"content": [], "structuredContent": request.get("params", {}).get("arguments")},
    }
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        answer = {"result": results[request["method"]]} if request["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
