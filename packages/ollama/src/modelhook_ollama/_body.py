"""A request as the body of /api/chat."""

from collections.abc import Sequence
from typing import Any

from modelhook import Media, Message, Request, Text, Thinking, Tool, ToolCall, http

from ._known import Known
from ._options import GenerationConfig
from ._schemas import grammar, tool_parameters

_ROLES = {"system": "system", "user": "user", "model": "assistant"}
_RENAMED = {"max_output_tokens": "num_predict", "stop_sequences": "stop"}


def chat_body(request: Request[GenerationConfig], known: Known) -> dict[str, Any]:
    options = {_RENAMED.get(name, name): each for name, each in request.options.items()}
    extra = options.pop("extra_body", None)
    if "stop" in options:  # they would take the place of the model's own
        options["stop"] = list(dict.fromkeys([*options["stop"], *known.stops]))
    body = {
        "model": request.model.name,
        "messages": _messages(request.messages),
        "stream": request.stream,
        "truncate": False,
        "shift": False,
        "options": options,
    }
    for name in ("think", "keep_alive"):
        if name in options:
            body[name] = options.pop(name)
    if request.tools:
        body["tools"] = list(map(_tool, request.tools))
    if request.output_schema is not None:
        body["format"] = grammar(request.output_schema)[0]
    return http.merge(body, extra)


def _tool(tool: Tool) -> dict[str, Any]:
    parameters, more = tool_parameters(tool.parameters)
    description = f"{tool.description} {more}".strip() if more else tool.description
    return {
        "type": "function",
        "function": {"name": tool.name, "description": description, "parameters": parameters},
    }


def _messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    sent: list[dict[str, Any]] = []
    for message in messages:
        parts = message.parts
        if len(parts) == 1 and type(parts[0]) is Text:
            sent.append({"role": _ROLES[message.role], "content": parts[0].text})
        elif message.role == "tool":
            sent += [
                {"role": "tool", "content": each.text, "tool_name": each.name, "tool_call_id": each.id}
                for each in message.tool_results
            ]
        else:
            sent.append(_mixed(message))
    return sent


def _mixed(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": _ROLES[message.role]}
    texts = []
    for part in message.parts:
        if type(part) is Text:
            texts.append(part.text)
        elif type(part) is ToolCall:
            call = {"id": part.id, "function": {"name": part.name, "arguments": part.arguments}}
            sent.setdefault("tool_calls", []).append(call)
        elif type(part) is Thinking:
            sent["thinking"] = sent.get("thinking", "") + part.text
        elif type(part) is Media and part.data:  # sound too, which the server knows by its first bytes
            sent.setdefault("images", []).append(http.Base64(part.data))
    sent["content"] = "".join(texts)
    return sent
