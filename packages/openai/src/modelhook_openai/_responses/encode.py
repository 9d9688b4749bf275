"""A request as the body of a response. Each holds the whole conversation, so nothing need be stored."""

import re

from modelhook import (
    Adjustment,
    Media,
    Message,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    UnsupportedError,
    dump_json,
    http,
)

from .._config import GenerationConfig, Json
from .._content import FOREIGN, file_name, is_image, url_of, with_media_moved
from .._schemas import strictest
from .._server import Server
from .builtins import OpenAITool

_CHAT_OPTIONS = (
    "stop_sequences",
    "seed",
    "top_k",
    "frequency_penalty",
    "presence_penalty",
    "response_modalities",
)
_CHAT_FIELDS = {
    *("response_format", "logit_bias", "logprobs", "n", "stop", "seed", "max_tokens"),
    *("max_completion_tokens", "frequency_penalty", "presence_penalty", "functions", "function_call"),
    *("reasoning_effort", "verbosity", "web_search_options", "prediction", "audio", "modalities"),
}
_NESTED = {
    "reasoning_effort": ("reasoning", "effort"),
    "reasoning_summary": ("reasoning", "summary"),
    "verbosity": ("text", "verbosity"),
}
REFUSED_BEFORE = {"earlier_state_refused": True}
"""Marks a turn that was made `without_state`, so that later requests are not refused again."""
_LEAST_LIMIT = 16
_NO_REASONING = re.compile(r"(ft:)?(gpt-[34]|chatgpt|gpt-5-chat)")


def chat_only_option(request: Request[GenerationConfig], server: Server) -> str | None:
    """An option of the request that only chat completions take."""
    config = request.config
    if server.is_openai and (config.max_output_tokens or _LEAST_LIMIT) < _LEAST_LIMIT:
        return f"max_output_tokens below {_LEAST_LIMIT}"
    if config.extra_body and not server.chosen_api and (fields := config.extra_body.keys() & _CHAT_FIELDS):
        return min(fields)
    return next((name for name in _CHAT_OPTIONS if getattr(config, name) not in (None, [])), None)


def encode_responses(request: Request[GenerationConfig], server: Server, notes: list[Adjustment]) -> Json:
    items: list[Json] = []
    custom: set[str] = set()  # the calls to tools that take free text
    for message in with_media_moved(request.messages, notes):
        if message.role == "model":
            if any(part.data_for(server.issuer) == REFUSED_BEFORE for part in message.parts):
                items = without_state(items)
            turn = _model_turn(message, server.issuer, notes)
            custom.update(each["call_id"] for each in turn if each.get("type") == "custom_tool_call")
            items += turn
        elif message.role == "tool":
            items += [_result(each, each.id in custom) for each in message.tool_results]
        else:
            shown = [part for part in message.parts if isinstance(part, Text | Media)]
            items.append({"role": message.role, "content": _content(shown)})
    body: Json = {"model": server.model, "input": items, "store": False}
    for name, value in request.options.items():
        if name in _NESTED:
            body.setdefault(_NESTED[name][0], {})[_NESTED[name][1]] = value
        elif name != "extra_body" and name not in _CHAT_OPTIONS:
            body[name] = value
    builtins = list(map(_builtin, request.server_tools))
    if request.tools or builtins:
        body["tools"] = [*map(_function, request.tools), *[each.declaration() for each in builtins]]
        if (choice := request.tool_choice) != "auto":
            body["tool_choice"] = (
                choice if choice in ("required", "none") else {"type": "function", "name": choice}
            )
    if request.output_schema is not None:
        schema, strict = strictest(request.output_schema)
        wanted = {"type": "json_schema", "name": "output", "schema": schema, "strict": strict}
        body.setdefault("text", {})["format"] = wanted
    if request.stream:
        body["stream"] = True
    body = http.merge(body, request.config.extra_body)
    include = [] if _NO_REASONING.match(server.model) else ["reasoning.encrypted_content"]
    include += [name for each in builtins for name in each.include]
    if include:
        body["include"] = list(dict.fromkeys([*include, *(body.get("include") or ())]))
    return body


def _builtin(tool: object) -> OpenAITool:
    if not isinstance(tool, OpenAITool):
        raise UnsupportedError(f"{type(tool).__name__} must extend modelhook_openai.OpenAITool.")
    return tool


def _function(tool: Tool) -> Json:
    parameters, strict = strictest(tool.parameters)
    described = {"name": tool.name, "description": tool.description}
    return {"type": "function", **described, "parameters": parameters, "strict": strict}


def _content(parts: list[Text | Media]) -> str | list[Json]:
    return parts[0].text if len(parts) == 1 and isinstance(parts[0], Text) else list(map(_piece, parts))


def _piece(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if is_image(part):
        return {"type": "input_image", "image_url": url_of(part), "detail": "auto"}
    if part.mime_type.startswith(("audio/", "video/")):
        raise UnsupportedError(f'The Responses protocol does not take {part.mime_type}. Use api="chat".')
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": file_name(part), "file_data": url_of(part)}


def _result(result: ToolResult, custom: bool) -> Json:
    kind = "custom_tool_call_output" if custom else "function_call_output"
    return {"type": kind, "call_id": result.id, "output": _content([Text(result.text), *result.media])}


def _model_turn(message: Message, issuer: str, notes: list[Adjustment]) -> list[Json]:
    """The items that a turn came as. Text and calls come from the parts, which may have been edited."""
    items: list[Json] = []
    text, whole = "", True
    for part in message.parts:
        data = part.data_for(issuer)
        item = data.get("item") if data else None
        if type(part) is Text:
            text += part.text
        if text and (type(part) is ToolCall or (type(part) is Text and item)):
            items.append(_message(text, item if type(part) is Text else None))
            text = ""
        if type(part) is ToolCall:
            items.append(_call(part, item or {}))
        elif data and data.get("lost"):
            whole = False
        elif data and item and type(part) is not Text:
            items.insert(data.get("at", len(items)), item)
        elif type(part) is not Text and (data is None or "fields" in data):
            notes.append(FOREIGN)
    if text:
        items.append(_message(text, None))
    while items and items[-1].get("type") == "reasoning":  # OpenAI refuses one that nothing follows
        items.pop()
    return items if whole else list(map(_unlinked, items))


def _message(text: str, item: Json | None) -> Json:
    if not item or "id" not in item:
        return {"role": "assistant", "content": text, **(item or {})}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", **item, "content": content}


def _call(call: ToolCall, item: Json) -> Json:
    sent = {"type": "function_call", **item, "call_id": call.id, "name": call.name}
    if sent["type"] == "custom_tool_call":
        return {**sent, "input": call.arguments.get("input", "")}
    return {**sent, "arguments": dump_json(call.arguments)}


def without_state(items: list[Json]) -> list[Json]:
    """Only the messages, calls and results. Reasoning and built-in steps may depend on the server's state."""
    kept = ("message", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
    return [_unlinked(item) for item in items if item.get("type", "message") in kept]


def _unlinked(item: Json) -> Json:
    """OpenAI ties a turn's items together by their ids, so where one cannot go back the others go without."""
    if item.get("type") == "message":
        text = "".join(block.get("text", "") for block in item["content"])
        return _message(text, {"phase": item["phase"]} if "phase" in item else None)
    if item.get("type") in ("reasoning", "function_call", "custom_tool_call"):
        return {key: value for key, value in item.items() if key != "id"}
    return item
