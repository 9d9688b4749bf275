"""What the built-in tools did, in the shapes that every provider's built-ins share."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from modelhook import Media, Opaque, Part, ProviderData, ServerToolCall, ServerToolResult

from .._config import Json
from .._content import image_at, step_arguments

_FOR_A_CLIENT = {"computer_call", "local_shell_call", "apply_patch_call", "mcp_approval_request"}
_BILLED = {
    "web_search_call": "web_searches",
    "file_search_call": "file_searches",
    "code_interpreter_call": "code_sessions",
    "image_generation_call": "generated_images",
}


def awaits_client(item: Json) -> bool:
    """Whether the item asks the caller to act, in a form that is no function call."""
    if item["type"] == "shell_call":
        return not (item.get("environment") or {}).get("type", "").startswith("container")
    return item["type"] in _FOR_A_CLIENT or item.get("execution") == "client"


def billed_as(item: Json) -> tuple[str, str] | None:
    """The count in `Usage.details` that the item adds to, and what is counted once there."""
    if item["type"] not in _BILLED or _is_page(item):
        return None
    return _BILLED[item["type"]], item.get("container_id") or item.get("id", "")


def _is_page(item: Json) -> bool:
    return isinstance(action := item.get("action"), dict) and action.get("type", "search") != "search"


def parts_of(item: Json, issuer: str, stored: bool) -> Iterator[Part]:
    """An item that is no message, reasoning or function call. Its first part holds what goes back."""
    kind, id = item["type"], item.get("id", "")
    back: Json = {"item": _as_input(item)}
    failed = item.get("status") in ("failed", "incomplete") or bool(item.get("error"))
    media: list[Media] = []
    content: Any
    if kind == "web_search_call":
        action = item.get("action") or step_arguments(item.get("arguments"))
        queries = action.get("queries") or ([action["query"]] if action.get("query") else [])
        name, arguments = "web_search", {"queries": queries}
        arguments |= {key: action[key] for key in ("url", "pattern") if action.get(key)}
        content = {"sources": [each["url"] for each in action.get("sources") or () if each.get("url")]}
    elif kind == "code_interpreter_call":
        outputs = item.get("outputs") or ()
        name, arguments = (
            "code_execution",
            {"code": item.get("code") or step_arguments(item.get("arguments")).get("code", "")},
        )
        logs = "".join(each.get("logs") or "" for each in outputs)
        content = {"outcome": "failed" if failed else "ok", "output": logs}
        media = [
            image_at(each["url"]) for each in outputs if str(each.get("url")).startswith(("data:", "http"))
        ]
    elif kind == "file_search_call":
        name, arguments = "file_search", {"queries": item.get("queries") or []}
        content = {"results": item.get("results") or []}
    elif kind == "image_generation_call":
        name, arguments = (
            "image_generation",
            {"prompt": item.get("revised_prompt") or item.get("prompt") or ""},
        )
        content = {key: item[key] for key in ("size", "quality", "background", "error") if item.get(key)}
        if image := item.get("result"):
            media = [Media.from_bytes(b64decode(image), name=f"image.{item.get('output_format') or 'png'}")]
        # OpenAI looks this item up by its id, even when it holds the image.
        back = {"item": {"type": kind, "id": id}} if stored else {"lost": True}
    elif kind.endswith("_call") or awaits_client(item):
        name = item.get("name") or kind.removesuffix("_call")
        arguments = step_arguments(item.get("arguments") or item.get("action") or item.get("operation"))
        content = item.get("error") or item.get("output")
    else:
        yield Opaque(provider_data=ProviderData(issuer, back))
        return
    waiting = awaits_client(item)  # sent back without an answer, it would be refused
    yield ServerToolCall(
        name, arguments, id, provider_data=ProviderData(issuer, {"lost": True} if waiting else back)
    )
    if not waiting:
        yield ServerToolResult(name, content, id, failed, provider_data=ProviderData(issuer, {}))
    yield from media


def _as_input(item: Json) -> Json:
    """The item without what OpenAI gives in a reply but does not take in a request."""
    item = {key: value for key, value in item.items() if key != "created_by"}
    if item["type"] == "file_search_call" and item.get("results"):
        item["results"] = [
            {key: each[key] for key in each if key != "vector_store_id"} for each in item["results"]
        ]
    elif item["type"] == "web_search_call" and (sources := (item.get("action") or {}).get("sources")):
        item["action"] = {**item["action"], "sources": [each for each in sources if each.get("url")]}
    return item
