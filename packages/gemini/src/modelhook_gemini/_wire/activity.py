"""What the built-in tools did, in the shapes that every provider's built-ins share. No I/O."""

import re
from collections.abc import Iterable
from typing import Any

from modelhook import Opaque, Part, ProviderData, Reply, ServerToolCall, ServerToolResult

from .._builtins import given
from .encode import Wire

_NAMES = {"GOOGLE_SEARCH_WEB": "web_search", "GOOGLE_SEARCH_IMAGE": "web_search", "GOOGLE_MAPS": "maps"}
_OUTCOMES = {"OUTCOME_OK": "ok", "OUTCOME_DEADLINE_EXCEEDED": "timeout"}
_STATUSES = {"SUCCESS": "ok", "PAYWALL": "paywall", "UNSAFE": "unsafe"}
_FILE_SEARCH_AS_CODE = re.compile(r"""\s*print\(file_search\.query\(query=(["'])(.*)\1\)\)\s*""", re.DOTALL)
_SUGGESTIONS = "search_suggestions"


class Activity:
    """The built-in steps of one model turn. A step without an id is numbered, after `id_prefix`."""

    def __init__(self, issuer: str, id_prefix: str = "server") -> None:
        self.urls: set[str] = set()
        """Those that URL context fetched."""
        self._issuer = issuer
        self._id_prefix = id_prefix
        self._last_id: dict[str, str] = {}
        self._calls = 0
        self._answered: set[str] = set()
        self._suggested = False

    def part(self, wire: Wire) -> Part:
        """A wire part that is no text, media or call for the client. It goes back to Gemini as it came."""
        data = {"wire": wire}
        if step := wire.get("toolCall"):
            return self._call(_name(step), step.get("args") or {}, step, data)
        if step := wire.get("toolResponse"):
            name, response = _name(step), step.get("response") or {}
            if name == "url_context":
                response = {
                    "pages": pages(response.get("urls_metadata") or response.get("url_metadata") or ())
                }
                self.urls.update(page["url"] for page in response["pages"])
            return self._result(name, response, step, data)
        if step := wire.get("executableCode"):
            if search := _FILE_SEARCH_AS_CODE.fullmatch(code := step.get("code", "")):
                return self._call("file_search", {"query": search[2]}, step, data)
            return self._call("code_execution", {"code": code}, step, data)
        if step := wire.get("codeExecutionResult"):
            content = {
                "outcome": _OUTCOMES.get(step.get("outcome"), "failed"),
                "output": step.get("output", ""),
            }
            return self._result("code_execution", content, step, data, is_error=content["outcome"] != "ok")
        if step := wire.get("functionCall"):  # a tool of a remote MCP server
            return self._call(step.get("name", ""), step.get("args") or {}, step, data)
        if step := wire.get("functionResponse"):
            return self._result(step.get("name", ""), step.get("response"), step, data)
        return Opaque(provider_data=ProviderData(self._issuer, data))

    def from_metadata(self, grounding: Wire, fetched: list[dict[str, str]]) -> list[Part]:
        """The steps that only the metadata reports. They are never sent back."""
        self.urls.update(page["url"] for page in fetched)
        kinds = {kind for chunk in grounding.get("groundingChunks", ()) for kind in chunk}
        queries = [*grounding.get("webSearchQueries", ()), *grounding.get("imageSearchQueries", ())]
        suggestions = grounding.get("searchEntryPoint", {}).get("renderedContent")
        steps: list[tuple[str, Wire, Wire]] = []
        if "maps" in kinds:
            asked = grounding.get("retrievalQueries") or queries
            places = [chunk["maps"] for chunk in grounding["groundingChunks"] if "maps" in chunk]
            steps.append(("maps", {"queries": list(filter(None, asked))}, {"places": places}))
        if suggestions or ("web" in kinds and not self.urls) or (queries and ("web" in kinds or not steps)):
            result = given(search_suggestions=suggestions)
            steps.append(("web_search", {"queries": list(filter(None, queries))}, result))
        if fetched:
            steps.append(("url_context", {"urls": [page["url"] for page in fetched]}, {"pages": fetched}))
        if "retrievedContext" in kinds:
            steps.append(("file_search", {}, {}))
        parts: list[Part] = []
        for name, arguments, result in steps:
            if name not in self._last_id:
                parts.append(self._call(name, arguments, {}, {}))
            if name not in self._answered:
                parts.append(self._result(name, result, {}, {}))
        if suggestions and not self._suggested:
            parts.append(Opaque(provider_data=ProviderData(self._issuer, {_SUGGESTIONS: suggestions})))
        return parts

    def _call(self, name: str, arguments: Wire, step: Wire, data: Wire) -> Part:
        self._calls += 1
        step_id = self._last_id[name] = step.get("id") or f"{self._id_prefix}_{self._calls}"
        return ServerToolCall(name, arguments, step_id, provider_data=ProviderData(self._issuer, data))

    def _result(self, name: str, content: Any, step: Wire, data: Wire, *, is_error: bool = False) -> Part:
        self._answered.add(name)
        self._suggested = self._suggested or (name == "web_search" and _SUGGESTIONS in (content or ()))
        step_id = step.get("id") or self._last_id.get(name, "")
        return ServerToolResult(
            name, content, step_id, is_error, provider_data=ProviderData(self._issuer, data)
        )


def _name(step: Wire) -> str:
    kind = step.get("toolType") or step.get("toolName") or "unknown"
    return _NAMES.get(kind) or str(kind).lower()


def pages(entries: Iterable[Wire]) -> list[dict[str, str]]:
    """Each URL that was fetched, with its status. Parts spell the keys one way and metadata another."""
    found = []
    for each in entries:
        status = each.get("urlRetrievalStatus") or each.get("url_retrieval_status") or ""
        url = each.get("retrievedUrl") or each.get("retrieved_url") or ""
        found.append({"url": url, "status": _STATUSES.get(status.rpartition("_")[2], "error")})
    return found


def search_suggestions(reply: Reply[Any]) -> list[str]:
    """The HTML that Google's terms oblige you to show beside an answer that used its search."""
    found = []
    for part in reply.parts:
        if (
            isinstance(part, ServerToolResult)
            and part.name == "web_search"
            and isinstance(part.content, dict)
        ):
            found.append(part.content.get(_SUGGESTIONS))
        elif isinstance(part, Opaque) and part.provider_data:
            found.append(part.provider_data.data.get(_SUGGESTIONS))
    return list(dict.fromkeys(filter(None, found)))
