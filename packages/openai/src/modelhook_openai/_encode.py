"""A request as the body of a chat completion."""

import json
from base64 import b64encode
from typing import Any

from modelhook import Adjustment, Media, Message, Opaque, Request, Text, Thinking, UnsupportedError, http

from . import _output
from ._config import GenerationConfig, Server

Json = dict[str, Any]

_FOREIGN = Adjustment(
    "foreign_history", "Left out thinking or opaque data that this server does not take back."
)
_NEW_LIMIT_NAME = ("api.openai.com", ".openai.azure.com")  # others may ignore it; these may refuse the old


def encode(request: Request[GenerationConfig], name: str, server: Server) -> tuple[Json, list[Adjustment]]:
    notes: list[Adjustment] = []
    messages = [each for message in request.messages for each in _messages(message, server.issuer, notes)]
    body: Json = {"model": name, "messages": messages}
    limit = "max_completion_tokens" if server.host.endswith(_NEW_LIMIT_NAME) else "max_tokens"
    renamed = {"max_output_tokens": limit, "stop_sequences": "stop"}
    for option, value in request.options.items():
        if option != "extra_body":
            body[renamed.get(option, option)] = value
    if request.tools:
        body["tools"] = [
            _function(name=tool.name, description=tool.description, parameters=tool.parameters)
            for tool in request.tools
        ]
        if (choice := request.tool_choice) != "auto":
            body["tool_choice"] = choice if choice in ("required", "none") else _function(name=choice)
    if request.output_schema is not None:
        schema = {"name": "output", "schema": _output.as_object(request.output_schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return http.merge(body, request.config.extra_body), notes


def _function(**fields: Any) -> Json:
    return {"type": "function", "function": fields}


def _messages(message: Message, issuer: str, notes: list[Adjustment]) -> list[Json]:
    if message.role == "tool":
        return [
            {"role": "tool", "tool_call_id": each.id, "content": each.text} for each in message.tool_results
        ]
    if message.role == "model":
        return [_assistant(message, issuer, notes)]
    shown = [part for part in message.parts if isinstance(part, Text | Media)]
    content = shown[0].text if len(shown) == 1 and isinstance(shown[0], Text) else list(map(_content, shown))
    return [{"role": message.role, "content": content}]


def _content(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.mime_type and not part.mime_type.lower().startswith("image/"):
        raise UnsupportedError(f"modelhook-openai sends only images, not {part.mime_type}.")
    url = part.url or f"data:{part.mime_type};base64,{b64encode(part.data or b'').decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _assistant(message: Message, issuer: str, notes: list[Adjustment]) -> Json:
    if message.media:
        raise UnsupportedError("Chat completions take no media in a model's turn. Move it to a user message.")
    sent: Json = {"role": "assistant", "content": message.text}
    thinking = "".join([part.text for part in message.parts if type(part) is Thinking])
    for part in message.parts:
        data = part.data_for(issuer)
        if data is None and part.provider_data is not None:
            notes.append(_FOREIGN)
        elif data and type(part) is Opaque:
            sent |= data["fields"]
            if field := data["thinking_field"]:
                sent[field], thinking = thinking, ""
    if thinking:
        notes.append(_FOREIGN)
    for call in message.tool_calls:
        function = _function(name=call.name, arguments=json.dumps(call.arguments, ensure_ascii=False))
        sent.setdefault("tool_calls", []).append(
            http.merge({"id": call.id, **function}, call.data_for(issuer))
        )
    return sent
