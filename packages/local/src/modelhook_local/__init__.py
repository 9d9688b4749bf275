"""Code execution, URL context and file search that run on this machine, for any model that calls tools."""

import modelhook

from ._code import CodeExecution
from ._files import FileSearch
from ._urls import UrlContext

__all__ = ["CodeExecution", "FileSearch", "UrlContext", "code_execution", "url_context"]

code_execution = CodeExecution()
url_context = UrlContext()


@modelhook.hookimpl
def register_tools(registry: modelhook.Registry) -> None:
    registry.define_tool("local", code_execution, "code_execution")
    registry.define_tool("local", url_context, "url_context")
