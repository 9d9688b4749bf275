"""A request as the body of a chat completion."""

from typing import Any

from modelhook import (
    Adjustment,
    Media,
    Message,
    Opaque,
    Request,
    Text,
    Thinking,
    Tool,
    UnsupportedError,
    dump_json,
    http,
)

from .._config import GenerationConfig, Json
from .._content import FOREIGN, file_name, is_image, url_of, with_media_moved
from .._schemas import accepted, strictest
from .._server import Server
from .extras import READ

_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_MOVED = Adjustment("tool_media", "Sent the media of tool results in a user message after them.")
_BRIDGED = Adjustment("turn_order", "Put a short model turn between tool results and a user message.")


def encode_chat(request: Request[GenerationConfig], server: Server, notes: list[Adjustment]) -> Json:
    vendor = server.address.vendor
    messages: list[Json] = []
    for message in with_media_moved(request.messages, notes):
        if vendor == "mistral" and message.role == "user" and messages and messages[-1]["role"] == "tool":
            notes.append(_BRIDGED)
            messages.append({"role": "assistant", "content": "OK."})
        messages += _messages(message, server, notes)
    body: Json = {"model": server.model, "messages": messages, **_options(request, server)}
    if request.tools:
        body["tools"] = [_tool(tool, server) for tool in request.tools]
        if (choice := request.tool_choice) != "auto":
            body["tool_choice"] = choice if choice in ("required", "none") else _function(name=choice)
    if request.output_schema is not None:
        schema = {"name": "output", **_schema("schema", request.output_schema, server)}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.stream:
        body["stream"] = True
        if vendor != "mistral":  # which refuses this, and sends usage anyway
            body["stream_options"] = {"include_usage": True}
    return http.merge(body, request.config.extra_body)


def _options(request: Request[GenerationConfig], server: Server) -> Json:
    if request.config.reasoning_summary or request.server_tools:
        what = "built-in tools" if request.server_tools else "reasoning_summary"
        raise UnsupportedError(f'Chat completions do not take {what}. Use api="responses".')
    vendor = server.address.vendor
    # OpenAI refuses the old name for the limit, and others may ignore the new one.
    new_limit = server.is_openai and "stral" not in server.model.lower()
    renamed = {
        "max_output_tokens": "max_completion_tokens" if new_limit else "max_tokens",
        "stop_sequences": "stop",
        "response_modalities": "modalities",
        "seed": "random_seed" if vendor == "mistral" else "seed",
    }
    options = {
        renamed.get(name, name): each for name, each in request.options.items() if name != "extra_body"
    }
    return {"store": False, **options} if vendor == "openai" else options


def _schema(key: str, schema: Json, server: Server) -> Json:
    if not server.is_openai:
        return {key: accepted(schema) if server.is_hosted else schema}
    schema, strict = strictest(schema)
    return {key: schema, "strict": True} if strict else {key: schema}


def _tool(tool: Tool, server: Server) -> Json:
    parameters = _schema("parameters", tool.parameters, server)
    return _function(name=tool.name, description=tool.description, **parameters)


def _function(**fields: Any) -> Json:
    return {"type": "function", "function": fields}


def _messages(message: Message, server: Server, notes: list[Adjustment]) -> list[Json]:
    parts = message.parts
    if len(parts) == 1 and type(only := parts[0]) is Text and only.provider_data is None:  # as most are
        return [{"role": "assistant" if message.role == "model" else message.role, "content": only.text}]
    if message.role == "tool":
        return _results(message, server, notes)
    if message.role == "model":
        return [_assistant(message, server, notes)]
    shown = [part for part in parts if isinstance(part, Text | Media)]
    if len(shown) == 1 and isinstance(shown[0], Text):
        return [{"role": message.role, "content": shown[0].text}]
    return [{"role": message.role, "content": [_content(part, server) for part in shown]}]


def _results(message: Message, server: Server, notes: list[Adjustment]) -> list[Json]:
    """A result still has its media if the request was meant for Responses."""
    sent: list[Json] = []
    shown: list[Text | Media] = []
    for result in message.tool_results:
        sent.append({"role": "tool", "tool_call_id": result.id, "content": result.text})
        if result.media:
            shown += [Text(f"Attachments from the tool {result.name}:"), *result.media]
    if shown:
        notes.append(_MOVED)
        sent.append({"role": "user", "content": [_content(part, server) for part in shown]})
    return sent


def _content(part: Text | Media, server: Server) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if is_image(part):
        return {"type": "image_url", "image_url": {"url": url_of(part)}}
    if part.mime_type.startswith("video/"):
        return {"type": "video_url", "video_url": {"url": url_of(part)}}
    if part.mime_type in _AUDIO and part.data:
        audio = {"data": http.Base64(part.data), "format": _AUDIO[part.mime_type]}
        return {"type": "input_audio", "input_audio": audio}
    if part.mime_type == "application/pdf":
        if server.address.vendor == "mistral":
            return {"type": "document_url", "document_url": url_of(part)}
        if part.data or server.address.vendor == "openrouter":
            return {"type": "file", "file": {"filename": file_name(part), "file_data": url_of(part)}}
    raise UnsupportedError(f"Chat completions do not take {part.mime_type}{' by URL' if part.url else ''}.")


def _assistant(message: Message, server: Server, notes: list[Adjustment]) -> Json:
    issuer, text = server.issuer, message.text
    sent: Json = {"role": "assistant", "content": text}
    thinking = "".join([part.text for part in message.parts if type(part) is Thinking])
    for part in message.parts:
        data = part.data_for(issuer)
        if data and type(part) is Opaque and "fields" in data:
            sent |= {key: each for key, each in data["fields"].items() if key not in READ}
            if (field := data["thinking_field"]) == "content":  # Mistral
                thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
                sent["content"] = [thought, {"type": "text", "text": text}] if text else [thought]
            elif field and field not in sent:
                sent[field] = thinking
            thinking = "" if field else thinking
        elif part.provider_data and type(part) is not Text and (data is None or "item" in data):
            notes.append(FOREIGN)
    if thinking:
        notes.append(FOREIGN)
    for call in message.tool_calls:
        function = _function(name=call.name, arguments=dump_json(call.arguments))
        extras = {key: each for key, each in (call.data_for(issuer) or {}).items() if key != "item"}
        sent.setdefault("tool_calls", []).append(http.merge({"id": call.id, **function}, extras))
    if "tool_calls" in sent:
        if server.address.vendor in ("deepseek", "moonshot"):  # they refuse a call without it while thinking
            sent.setdefault("reasoning_content", "")
        if sent["content"] == "" and "claude" in server.model:  # it refuses an empty text
            sent["content"] = None
    return sent
