"""Holds a request against a model's capabilities: it is refused, or served with each change noted."""

from dataclasses import replace

from .._base.errors import UnsupportedError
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
from .model import Request

_FOREIGN = Adjustment("foreign_history", "Left out the thinking and built-in tool steps of another provider.")
_MOVED_MEDIA = Adjustment("tool_media", "Sent the media of tool results in a user message after them.")
_FORMAT_LATER = Adjustment("output_after_tools", "Ran the tools first, then asked for the answer as JSON.")


def admit(request: Request, can: Capabilities) -> tuple[Request, list[Adjustment]]:
    """The request as the model's generation function gets it."""
    notes: list[Adjustment] = []
    request = _admit_tools(request, can, notes)
    messages = _admit_messages(request, can, notes)
    return request if messages is None else request.replace(messages=messages), notes


def _refusal(request: Request, what: str, capability: str) -> UnsupportedError:
    return UnsupportedError(f"{request.model.id} does not take {what} (its capability {capability} is off).")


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
        for part in message.parts:
            if type(part) is not Text or part.provider_data is not None:
                admitted += _admit_message(message, request, can, notes)
                changed = True
                break
        else:
            admitted.append(message)
    return admitted if changed else None


def _admit_message(
    message: Message, request: Request, can: Capabilities, notes: list[Adjustment]
) -> list[Message]:
    parts: list[Part] = []
    moved: list[Part] = []
    changed = False
    for part in message.parts:
        stamp = part.provider_data
        if stamp is not None and stamp.issuer.partition("/")[0] != request.model.provider:
            changed = True
            if isinstance(part, Thinking | ServerToolCall | ServerToolResult | Opaque):
                notes.append(_FOREIGN)
                continue
            if isinstance(part, Text) and not part.text:
                continue
            part = replace(part, provider_data=None)
        if type(part) is Media:
            _check_media(part, request, can)
        elif type(part) is ToolCall and not can.tools:
            raise _refusal(request, "a history with tool calls", "tools")
        elif type(part) is ToolResult and part.media:
            kept = tuple(each for each in part.media if accepts(can.tool_media, each.mime_type))
            if len(kept) < len(part.media):
                changed = True
                notes.append(_MOVED_MEDIA)
                moved.append(Text(f"Attachments from the tool {part.name}:"))
                moved += [_check_media(each, request, can) for each in part.media if each not in kept]
                part = replace(part, media=kept)
        parts.append(part)
    if not changed:
        return [message]
    return [each for each in (replace(message, parts=tuple(parts)), Message.user(moved)) if each.parts]


def _check_media(media: Media, request: Request, can: Capabilities) -> Media:
    if not can.media:
        raise _refusal(request, f"media such as {media.mime_type or 'this URL'}", "media")
    if not accepts(can.media, media.mime_type):
        takes = ", ".join(can.media) if isinstance(can.media, tuple) else ""
        raise UnsupportedError(f"{request.model.id} does not take {media.mime_type} media. It takes {takes}.")
    if media.url is not None and not can.media_urls:
        raise _refusal(request, "media by URL; download it and pass the bytes", "media_urls")
    return media
