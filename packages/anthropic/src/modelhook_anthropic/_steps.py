"""What the built-in tools did, in the shapes that every provider's built-ins share. No I/O."""

import json

from modelhook import ProviderData, ServerToolCall, ServerToolResult

from ._config import Json, given

_NAMES = {
    "web_fetch": "url_context",
    "bash_code_execution": "code_execution",
    "text_editor_code_execution": "code_execution",
}


class Steps:
    """Each part keeps its block, which goes back as it came."""

    def __init__(self, issuer: str) -> None:
        self.pages: list[Json] = []
        """Those that were fetched."""
        self._issuer = issuer
        self._calls: dict[str, ServerToolCall] = {}

    def call(self, block: Json) -> ServerToolCall:
        name: str = block["name"]
        arguments = block.get("input") or {}
        if block["type"] == "server_tool_use":
            name, arguments = _NAMES.get(name, name), _arguments(name, arguments)
        call = ServerToolCall(name, arguments, block["id"], provider_data=self._kept(block))
        self._calls[call.id] = call
        return call

    def result(self, block: Json) -> ServerToolResult:
        kind, content = block["type"].removesuffix("_tool_result"), block.get("content")
        call = self._calls.get(block["tool_use_id"])
        name = call.name if call else _NAMES.get(kind, kind)
        error = content.get("error_code") if isinstance(content, dict) else None
        if kind == "web_search":
            content = {"error": error} if error else {"results": list(map(_hit, content or ()))}
        elif kind == "web_fetch":
            [url] = call.arguments.get("urls", [""]) if call else [""]
            page = {"url": url, "status": "error", "reason": error} if error else _page(block["content"])
            self.pages += [] if error else [page]
            content = {"pages": [page]}
        elif kind.endswith("code_execution"):
            content = _outcome(block["content"])
            error = content["outcome"] != "ok"
        failed = bool(error or block.get("is_error"))
        return ServerToolResult(name, content, block["tool_use_id"], failed, provider_data=self._kept(block))

    def _kept(self, block: Json) -> ProviderData:
        return ProviderData(self._issuer, {"block": block})


def _arguments(tool: str, sent: Json) -> Json:
    if tool == "web_search" and "query" in sent:
        return {"queries": [sent["query"]]}
    if tool == "web_fetch" and "url" in sent:
        return {"urls": [sent["url"]]}
    if tool == "bash_code_execution":
        return {"code": sent.get("command", ""), "language": "bash"}
    if tool == "text_editor_code_execution":
        return {"code": sent.get("file_text", ""), **sent}
    return sent


def _hit(result: Json) -> Json:
    return given(title=result.get("title"), url=result.get("url"), age=result.get("page_age"))


def _page(result: Json) -> Json:
    document = result.get("content") or {}
    source = document.get("source") or {}
    text = source.get("data") if source.get("type") == "text" else None
    return given(url=result.get("url", ""), status="ok", title=document.get("title"), text=text)


def _outcome(result: Json) -> Json:
    if error := result.get("error_code"):
        outcome = "timeout" if error == "execution_time_exceeded" else "failed"
        return {"outcome": outcome, "output": result.get("error_message") or error}
    if "return_code" not in result:  # a file was viewed or edited
        details = {key: value for key, value in result.items() if key != "type"}
        return {"outcome": "ok", "output": result.get("content") or json.dumps(details, ensure_ascii=False)}
    return given(
        outcome="failed" if result["return_code"] else "ok",
        output=(result.get("stdout") or "") + (result.get("stderr") or ""),
        files=[each["file_id"] for each in result.get("content") or () if "file_id" in each] or None,
    )
