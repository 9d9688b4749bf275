"""The tools of one call, found by name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from .._base.arguments import as_list
from .._base.errors import ConfigError, PluginError, UnsupportedError
from .._base.names import did_you_mean
from .._content.events import Adjustment
from .._content.parts import Part, ServerToolCall, ServerToolResult, ToolCall, ToolResult
from .._models.model import Model, Registry, Request
from .._tools.binding import as_tool
from .._tools.kinds import ServerTool, Tool, Toolset
from .execution import Resumable

ToolLike = Callable[..., Any] | Tool | ServerTool | Toolset | str
"""An item of `tools=`."""
Item = Tool | ServerTool | Toolset | str


def read_tools(items: Iterable[ToolLike] | None) -> list[Item]:
    """`tools=` with each function read, while the types local to its caller can still be found."""
    return [item if isinstance(item, str) else as_tool(item) for item in as_list("tools", items)]


async def _named(name: str, model: Model, registry: Registry) -> Tool | ServerTool | Toolset:
    """Whether a bare name is a built-in tool can depend on the server, which is asked only if it may be."""
    if "/" not in name and model.probe and not model.capabilities.server_tools:
        registry.load_plugin(model.provider)
        if isinstance(registry.tools().get(f"{model.provider}/{name}"), ServerTool):
            model = replace(model, capabilities=await model.resolve_capabilities(registry))
    return registry.lookup_tool(name, model)


class Toolbox:
    def __init__(self) -> None:
        self.server_tools: list[ServerTool] = []
        self.by_name: dict[str, Tool] = {}
        self._client_tool: Tool | None = None
        self._sources: list[tuple[Toolset | None, Sequence[Tool]]] = []
        """Each item's tools, with their toolset if it chooses among them."""
        self._offered: Sequence[str] | None = None

    async def add(self, items: Iterable[Item], model: Model, registry: Registry) -> None:
        for item in items:
            found = await _named(item, model, registry) if isinstance(item, str) else item
            if isinstance(found, ServerTool):
                self._add_server_tool(found)
                continue
            tools = [found] if isinstance(found, Tool) else list(await found.list_tools())
            chooser = None if isinstance(found, Tool) or type(found).offer is Toolset.offer else found
            self._sources.append((chooser, tools))
            for tool in tools:
                if (first := self.by_name.setdefault(tool.name, tool)) is not tool and first != tool:
                    raise ConfigError(f"Two tools are named {tool.name!r}. Rename one of them.")

    def _add_server_tool(self, tool: ServerTool) -> None:
        if tool in self.server_tools:
            return
        self.server_tools.append(tool)
        if client_tool := tool.client_tool():
            if self._client_tool is not None:
                raise ConfigError(f"Pass only one {type(tool).__name__} in tools=.")
            self._client_tool = client_tool

    async def narrow(self, request: Request, notes: list[Adjustment]) -> Request:
        """The request with only the tools that the toolsets offer for its messages, and any forced one."""
        if not request.tools or not any(chooser is not None for chooser, _ in self._sources):
            return request
        offered: dict[str, Tool] = {}
        for chooser, tools in self._sources:
            for tool in await chooser.offer(tools, request.messages) if chooser else tools:
                if not isinstance(tool, Tool) or tool.name not in self.by_name:
                    raise PluginError(f"{type(chooser).__name__}.offer must return tools that it was given.")
                offered[tool.name] = self.by_name[tool.name]
        if forced := self.by_name.get(request.tool_choice):
            offered[forced.name] = forced
        elif request.tool_choice == "required" and not offered:
            offered = self.by_name
        self._offered = list(offered)
        if left_out := len(self.by_name) - len(offered):
            rest = f"Offered only {', '.join(offered)}." if offered else "Offered none."
            notes.append(
                Adjustment("tools_offered", f"Left out {left_out} of {len(self.by_name)} tools. {rest}")
            )
        return request.replace(tools=tuple(offered.values()))

    def offered(self) -> Iterable[str]:
        """The names of the tools that the model last saw."""
        return self.by_name if self._offered is None else self._offered

    def check_choice(self, choice: str) -> None:
        names = list(self.by_name)
        if choice in ("auto", "none") or choice in names or (choice == "required" and names):
            return
        if any(choice in ("required", tool.name) for tool in self.server_tools):
            raise UnsupportedError("tool_choice can force a function, but not a built-in tool.")
        if choice == "required":
            raise ConfigError('tool_choice="required" needs at least one tool.')
        known = ["auto", "required", "none", *names]
        raise ConfigError(f"Unknown tool_choice {choice!r}.{did_you_mean(str(choice), known)}")

    def tool_for(self, call: ToolCall) -> Tool | None:
        return self.by_name.get(call.name, self._client_tool)

    def runs_here(self, call: ToolCall, run_tools: bool) -> bool:
        """False for a call that is left to the caller."""
        tool = self.tool_for(call)
        if tool is None:
            return run_tools
        return tool.function is not None and (run_tools or tool.builtin)

    def may_need_approval(self, call: ToolCall) -> bool:
        tool = self.tool_for(call)
        return call.confirm or bool(tool and (tool.confirm or isinstance(tool.function, Resumable)))

    def may_repeat(self, call: ToolCall) -> bool:
        """Polling is no sign of being stuck, nor are the actions that a server declares by itself."""
        tool = self.tool_for(call)
        return tool is not None and (tool is self._client_tool or (tool.repeatable and not tool.builtin))

    def shown(self, part: Part) -> Part:
        """The part as the caller sees it: a portable built-in looks like the server's own."""
        if isinstance(part, ToolCall | ToolResult) and (tool := self.by_name.get(part.name)) and tool.builtin:
            if isinstance(part, ToolCall):
                return ServerToolCall(part.name, part.arguments, part.id)
            return ServerToolResult(part.name, part.content, part.id, part.is_error)
        return part
