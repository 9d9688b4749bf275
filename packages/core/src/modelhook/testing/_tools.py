"""The checks of a tool."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any

import pytest

from .._api.generate import agenerate
from .._content.events import Event
from .._content.parts import ToolCall
from .._models.capabilities import Capabilities
from .._models.model import Registry, Request, default_registry
from .._tools.binding import as_tool
from .._tools.errors import ToolFailed
from .._tools.kinds import Tool
from ._check import check, in_one_line, require


class ToolConformance:
    """Subclass it as `Test...`, and set `tool` and `arguments`."""

    tool: Any
    """What callers put in `tools=`: a name, a function or a `Tool`."""
    arguments: Mapping[str, Any] = {}
    """Arguments with which the tool succeeds."""
    context: Any = None
    """The value of the tool's `ToolContext`."""

    @check("Give the function a docstring, and each parameter a type and a line under `Args:`.")
    def test_description(self) -> None:
        tool = self._find()
        require(tool.description, f"{tool.name} has no description for the model.")
        for name, schema in tool.parameters.get("properties", {}).items():
            require(schema.get("description"), f"The parameter {name} has no description for the model.")

    @check(
        "Set `arguments` with which the tool succeeds. It must return JSON data, Media or a ToolOutput, "
        "and keep nothing that is tied to one event loop.",
        ToolFailed,
    )
    def test_call(self) -> None:
        call = ToolCall(self._find().name, dict(self.arguments))

        async def caller(request: Request) -> AsyncIterator[Event]:
            yield call if len(request.messages) == 1 else "Done."

        can = Capabilities(multiturn=True, tools=True, tool_media=True)
        model = Registry().define_model("conformance", "caller", caller, capabilities=can)
        for _ in range(2):
            run = agenerate(model, "Go.", tools=[self._find()], approve=lambda _: True, context=self.context)
            [result] = asyncio.run(run).messages[2].tool_results
            require(not result.is_error, f"With these arguments, the model is told: {result.text}")

    def _find(self) -> Tool:
        given = type(self).tool  # through self, a function would become a method
        with in_one_line():
            tool = default_registry.lookup_tool(given) if isinstance(given, str) else as_tool(given)
        return tool if isinstance(tool, Tool) else pytest.skip(f"{given} is not a single function.")
