"""The tool "ollama/web_search", on Ollama's hosted search."""

from modelhook import AuthError, Citation, Registry, Tool, ToolOutput, Toolset

from ._config import Config

_MOST_CHARACTERS = 4000
_PARAMETERS = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What to search for."},
        "max_results": {"type": "integer", "minimum": 1, "maximum": 10},
    },
    "required": ["query"],
}


class WebSearch(Toolset):
    """Search the web through ollama.com. It is a toolset so that a missing key shows before any call."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    async def list_tools(self) -> list[Tool]:
        check_key(self.registry.config("ollama", Config))
        return [Tool("web_search", "Search the web.", _PARAMETERS, self._search, builtin=True)]

    async def _search(self, query: str, max_results: int = 3) -> ToolOutput:
        from ._client import client

        async with client(self.registry.config("ollama", Config)) as ollama:
            found = await ollama.web_search(query, max_results)
        pages = [
            Citation("web", each.title, each.url, excerpt=_start(each.content or ""))
            for each in found.results
        ]
        shown = [{"title": page.title, "url": page.url, "content": page.excerpt} for page in pages]
        return ToolOutput(shown, citations=pages)


def check_key(config: Config) -> None:
    if not config.api_key:
        raise AuthError("ollama/web_search needs OLLAMA_API_KEY, from https://ollama.com/settings/keys.")


def _start(page: str) -> str:
    """Results hold whole pages, and a few of those would fill a local model's window."""
    more = len(page) - _MOST_CHARACTERS
    return f"{page[:_MOST_CHARACTERS]} [{more} more characters left out]" if more > 0 else page
