"""Shows a model the few tools, out of many, that fit its conversation."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from modelhook import ConfigError, Message, ServerTool, Tool, ToolContext, ToolLike, Toolset, as_tool

from .._builtin import builtin, check_limits

_DESCRIPTION = "Find more functions, if none of the others fits the task."
_SHARE_OF_BEST = 0.4  # a weaker match mostly distracts
_MOST_NAMES = 300


class ToolSearch(Toolset):
    """Offers the model only the tools that fit the conversation, and one with which it can find more.

    The tools run as they would in `tools=`, with approval and context. What is offered depends on the
    messages alone, so a saved conversation resumes with the same request.

    Args:
        tools: Functions, tools and toolsets, such as MCP servers.
        max_tools: The most tools that one message of the user, or one search, adds.
        name: The name of the tool that finds more.
        description: What the model is told about that tool. Say here what kinds of tool there are.
    """

    def __init__(
        self,
        tools: Iterable[ToolLike] | Toolset,
        *,
        max_tools: int = 5,
        name: str = "find_tools",
        description: str = _DESCRIPTION,
    ) -> None:
        check_limits(max_tools=max_tools)
        given = tools if isinstance(tools, Iterable) and not isinstance(tools, str) else [tools]
        self._items = list(map(_searchable, given))
        self._max_tools = max_tools
        self._name = Tool(name).name  # which checks it
        self._description = description

    async def list_tools(self) -> list[Tool]:
        """Every tool, and the one that finds them if there are too many to offer at once."""
        toolsets = [item.list_tools() for item in self._items if isinstance(item, Toolset)]
        tools = [item for item in self._items if isinstance(item, Tool)]
        for listed in await asyncio.gather(*toolsets, return_exceptions=True):
            if isinstance(listed, BaseException):
                raise listed
            tools += listed
        if len(tools) <= self._max_tools:
            return tools
        if any(tool.name == self._name for tool in tools):
            raise ConfigError(f"One of the tools is named {self._name!r}. Give ToolSearch another name=.")
        query = {"type": "string", "description": "What the function should do."}
        find = partial(self._find, tools)
        return [*tools, builtin(self._name, self._description, find, repeatable=True, query=query)]

    async def offer(self, tools: Sequence[Tool], messages: Sequence[Message]) -> Sequence[Tool]:
        if len(tools) <= self._max_tools:
            return tools
        *pool, finder = tools
        return [*self._fitting(pool, messages), finder]

    def __repr__(self) -> str:
        return f"ToolSearch({len(self._items)} tools and toolsets)"

    def _fitting(self, pool: Sequence[Tool], messages: Sequence[Message]) -> list[Tool]:
        """Tools keep their places, and leave only when the user speaks, so that prompt caches hit."""
        from .index import index_of

        index, by_name = index_of(pool), {tool.name: tool for tool in pool}
        wanted_at: dict[str, int] = {}
        for position, message in enumerate(messages):
            if message.role == "user" and not message.automatic:
                best = index.best(message.text, self._max_tools, _SHARE_OF_BEST)
                has_news = not wanted_at.keys() >= set(best)
                wanted_at |= dict.fromkeys(best, position)
                if has_news:
                    for name in sorted(wanted_at, key=wanted_at.__getitem__)[: -2 * self._max_tools]:
                        del wanted_at[name]
            else:
                wanted_at |= {name: position for name in self._used(message) if name in by_name}
        return [by_name[name] for name in wanted_at]

    def _used(self, message: Message) -> Iterator[str]:
        """The tools that a message calls, or that a search in it found."""
        yield from (call.name for call in message.tool_calls)
        for result in message.tool_results:
            if result.name == self._name and isinstance(result.content, dict):
                yield from result.content.get("found", ())

    async def _find(self, pool: Sequence[Tool], query: str, context: ToolContext) -> dict[str, Any]:
        """The best matches that the model does not have yet, so that asking again gives more."""
        from .index import index_of

        offered = {tool.name for tool in self._fitting(pool, context.messages)}
        names = [tool.name for tool in pool]
        matches = index_of(pool).best(query, self._max_tools + len(offered))
        matches = list(dict.fromkeys([query, *matches] if query in names else matches))
        new = [name for name in matches if name not in offered][: self._max_tools]
        if found := [name for name in matches if name in new or name in matches[: self._max_tools]]:
            return {"found": found, "note": "You can call these now."}
        others = [name for name in names if name not in offered]
        more = f" These are the first {_MOST_NAMES} of {len(others)}." if len(others) > _MOST_NAMES else ""
        return {
            "found": [],
            "note": f"Nothing matches. Search again with other words, or for one of these names.{more}",
            "names": others[:_MOST_NAMES],
        }


def _searchable(item: ToolLike) -> Tool | Toolset:
    tool = item if isinstance(item, str) else as_tool(item)
    if isinstance(tool, str | ServerTool):
        raise ConfigError(
            f"ToolSearch takes functions, tools and toolsets, not {item!r}. Put that beside it in tools=."
        )
    return tool
