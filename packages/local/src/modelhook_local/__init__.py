"""Code execution, URL context, file search and tool search that run on this machine, for any model."""

import modelhook

from ._code import CodeExecution
from ._files.search import FileSearch
from ._tool_search.toolset import ToolSearch
from ._web.url_context import UrlContext

__all__ = ["CodeExecution", "FileSearch", "ToolSearch", "UrlContext", "code_execution", "url_context"]

code_execution = CodeExecution()
url_context = UrlContext()


@modelhook.hookimpl
def register_tools(registry: modelhook.Registry) -> None:
    registry.define_tool("local", code_execution, "code_execution")
    registry.define_tool("local", url_context, "url_context")
