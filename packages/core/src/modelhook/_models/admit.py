"""Holds a request against a model's capabilities: it is refused, or served with each change noted."""

from dataclasses import replace
from typing import Any

from .._base.errors import InputError, UnsupportedError
from .._base.exact_json import dump_json
from .._content.events import Adjustment
from .._content.messages import Message
from .._content.parts import (
    Media,
    Opaque,
    Part,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from .capabilities import Capabilities, accepts
from .config import GenerationConfig
from .model import Request

_FOREIGN = Adjustment("foreign_history", "Left out the thinking and built-in tool steps of another provider.")
_MOVED_MEDIA = Adjustment("tool_media", "Sent the media of tool results in a user message after them.")
_LOST_MEDIA = Adjustment("tool_media_left_out", "Told the model of a tool's media that it cannot take.")
_INLINED = Adjustment("text_attachment", "Sent the content of a text attachment as text.")
_FORMAT_LATER = Adjustment("output_after_tools", "Ran the tools first, then asked for the answer as JSON.")
_MODALITIES = GenerationConfig.model_fields["response_modalities"].annotation


def admit(request: Request, can: Capabilities) -> tuple[Request, list[Adjustment]]:
    """The request as the model's generation function gets it."""
    notes: list[Adjustment] = []
    if request.config.response_modalities:
        request = _admit_modalities(request, can)
    request = _admit_tools(request, can, notes)
    messages = _admit_messages(request, can, notes)
    return request if messages is None else request.replace(messages=messages), notes


def _refusal(request: Request, what: str, capability: str) -> UnsupportedError:
    return UnsupportedError(f"{request.model.id} does not take {what} (its capability {capability} is off).")


def _admit_modalities(request: Request, can: Capabilities) -> Request:
    config = request.config
    own_option = type(config).model_fields["response_modalities"].annotation != _MODALITIES
    if own_option and "gives" not in vars(can):
        return request
    for wanted in config.response_modalities or ():
        if wanted not in can.gives:
            gives = " and ".join(can.gives) or "no reply"
            raise UnsupportedError(f"{request.model.id} does not give {wanted}. It gives {gives}.")
    if own_option or len(can.gives) > 1:
        return request
    return request.replace(config=config.model_copy(update={"response_modalities": None}))  # it has no choice


def _admit_tools(request: Request, can: Capabilities, notes: list[Adjustment]) -> Request:
    if request.tool_choice == "none":
        kept = request.tools if can.tools and can.tool_choice and request.output_schema is None else ()
        request = request.replace(tools=kept, server_tools=(), tool_choice="none" if kept else "auto")
    if request.tools and not can.tools:
        raise _refusal(request, "tools", "tools")
    if request.tool_choice != "auto" and not can.tool_choice:
        raise _refusal(request, "a forced tool_choice", "tool_choice")
    for tool in request.server_tools:
        if tool.provider != request.model.provider:
            raise UnsupportedError(
                f"{tool.provider}/{tool.name} runs on {tool.provider}'s servers, so {request.model.id} "
                "cannot use it. Pass a function, or a portable tool by its bare name."
            )
        if not can.server_tools:
            raise _refusal(request, f"built-in tools such as {tool.name}", "server_tools")
        if request.tools and not can.server_with_custom_tools:
            raise _refusal(request, "built-in tools beside functions", "server_with_custom_tools")
    if request.output_schema is not None:
        if not can.output_schema:
            raise _refusal(request, "an output schema", "output_schema")
        if (request.tools or request.server_tools) and not can.tools_with_output:
            if not can.multiturn:
                raise _refusal(request, "tools beside an output schema", "tools_with_output")
            notes.append(_FORMAT_LATER)
            request = request.replace(output_schema=None)
    return request


def _admit_messages(request: Request, can: Capabilities, notes: list[Adjustment]) -> list[Message] | None:
    """The messages if any had to change."""
    if not can.multiturn:
        roles = [
            each.role for each in request.messages if each.role in ("user", "model") and not each.tool_calls
        ]
        if roles != ["user"]:
            raise _refusal(request, "earlier turns", "multiturn")
    admitted: list[Message] = []
    changed = False
    for message in request.messages:
        if message.role == "system" and not can.system_role:
            raise _refusal(request, "a system message", "system_role")
        is_blank = message.role == "model"
        for part in message.parts:
            if type(part) is not Text or part.provider_data is not None:
                admitted += _admit_message(message, request, can, notes)
                changed = True
                break
            is_blank = is_blank and (not part.text or part.text.isspace())
        else:
            if is_blank:  # providers refuse an empty turn
                changed = True
            else:
                admitted.append(message)
    if can.needs_media and not any(each.media for each in admitted):
        raise UnsupportedError(f"{request.model.id} works on an attachment, and got none.{_takes(can)}")
    if not can.takes_text and any(each.role == "user" and each.text.strip() for each in admitted):
        raise _refusal(request, "text; pass only the attachment", "takes_text")
    return admitted if changed else None


def _admit_message(
    message: Message, request: Request, can: Capabilities, notes: list[Adjustment]
) -> list[Message]:
    parts: list[Part] = []
    moved: list[Part] = []
    changed = False
    for given in message.parts:
        part, stamp = given, given.provider_data
        if stamp is not None and stamp.issuer.partition("/")[0] != request.model.provider:
            changed = True
            if isinstance(part, Thinking | ServerToolCall | ServerToolResult | Opaque):
                notes.append(_FOREIGN)
                continue
            if isinstance(part, Text) and not part.text:
                continue
            part = replace(part, provider_data=None)
        if type(part) is Media:
            part = _admit_media(part, request, can, notes)
        elif type(part) is ToolCall and not can.tools:
            raise _refusal(request, "a history with tool calls", "tools")
        elif type(part) is ToolResult and (part.media or part.arguments is not None or part.progress):
            part = admit_result(part, can, moved, notes)
        changed = changed or part is not given
        parts.append(part)
    if not changed:
        return [message]
    following = Message("user", tuple(moved), automatic=True)
    return [each for each in (replace(message, parts=tuple(parts)), following) if each.parts]


def _admit_media(media: Media, request: Request, can: Capabilities, notes: list[Adjustment]) -> Media | Text:
    if _fits(media, can.media, can):
        return media
    if can.takes_text and (text := _as_file(media)):
        notes.append(_INLINED)
        return Text(f"\n{text}\n")
    if not can.media:
        raise _refusal(request, f"media such as {media.mime_type or 'this URL'}", "media")
    if not accepts(can.media, media.mime_type):
        raise UnsupportedError(f"{request.model.id} does not take {media.mime_type} media.{_takes(can)}")
    raise _refusal(request, "media by URL; download it and pass the bytes", "media_urls")


def admit_result(
    result: ToolResult, can: Capabilities, moved: list[Part], notes: list[Adjustment]
) -> ToolResult:
    """The tool has run, so nothing here is refused. What the model cannot take, it is told of."""
    told: list[str] = []
    if result.arguments is not None:
        edited = dump_json(result.arguments)
        told.append(f"Whoever approved this call changed its arguments to {edited}.")
    kept: list[Media] = []
    following: list[Media] = []
    for media in result.media:
        if _fits(media, can.tool_media, can):
            kept.append(media)
        elif _fits(media, can.media, can):
            following.append(media)
        else:
            try:
                text = _as_file(media)
            except InputError:
                text = None
            notes.append(_INLINED if text else _LOST_MEDIA)
            what = ", ".join(filter(None, (media.name or media.url, media.mime_type)))
            told.append(text or f"The tool also returned an attachment ({what}), which you cannot read.")
    if following:
        notes.append(_MOVED_MEDIA)
        moved += [Text(f"Attachments from the tool {result.name}:"), *following]
    content = _with_note(result.content, "\n".join(told)) if told else result.content
    return replace(result, content=content, media=tuple(kept), arguments=None, progress=None)


def _with_note(content: Any, note: str) -> Any:
    if content is None or isinstance(content, str):
        return f"{content}\n\n{note}" if content else note
    if isinstance(content, dict) and "note" not in content:
        return {**content, "note": note}
    return {"result": content, "note": note}


def _fits(media: Media, declared: bool | tuple[str, ...], can: Capabilities) -> bool:
    return accepts(declared, media.mime_type) and (media.url is None or can.media_urls)


def _takes(can: Capabilities) -> str:
    return f" It takes {', '.join(can.media)}." if isinstance(can.media, tuple) else ""


def _as_file(media: Media) -> str | None:
    if not media.is_text:
        return None
    name = f" name={dump_json(media.name)}" if media.name else ""
    return f"<file{name}>\n{media.read_text()}\n</file>"
