"""The tools of an MCP server, for `tools=`."""

from ._server import Server, from_text

__all__ = ["Server", "from_text"]
