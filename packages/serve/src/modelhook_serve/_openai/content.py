"""What chat completions and responses have in common: the content of messages, and how a reply is told."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import modelhook
from modelhook import Chunk, Media, Message, Part, Text, Thinking, ToolCall, ToolResult

from .._call.exchange import Exchange
from .._call.steps import chunks_of
from .._web.answer import Outlet
from .._web.errors import Refusal, invalid, unsupported
from .._web.fields import Fields, media_at


def read_content(fields: Fields, field: str) -> list[Part]:
    """A string or a list of parts, in either protocol's spelling."""
    if type(fields.left.get(field)) is list:
        parts = [_part(each) for each in fields.each(field)]
        return [each for each in parts if not isinstance(each, Text) or each.text]
    return [Text(text)] if (text := fields.take(field, str, list)) else []


def _part(fields: Fields) -> Part:
    kind = fields.need("type", str)
    part: Part
    inner = fields
    if kind in ("text", "input_text", "output_text", "refusal"):
        part = Text(fields.need("refusal" if kind == "refusal" else "text", str))
    elif kind in ("image_url", "input_image"):
        nested = type(fields.left.get("image_url")) is dict
        inner, field = (fields.inner("image_url"), "url") if nested else (fields, "image_url")
        inner.only("detail", "auto")
        part = _media(inner, field)
    elif kind in ("file", "input_file"):
        inner = fields.inner("file") if kind == "file" else fields
        name = inner.take("filename", str)
        if data := inner.take("file_data", str):
            url = data if data.startswith("data:") else f"data:;base64,{data}"
            part = media_at(url, inner.name("file_data"), name=name)
        else:
            part = _media(inner, "file_url")
    elif kind == "input_audio":
        inner = fields.inner("input_audio")
        encoding = inner.need("format", str).replace("mp3", "mpeg")
        part = media_at(f"data:audio/{encoding};base64,{inner.need('data', str)}", inner.name("data"))
    else:
        raise unsupported(fields.name("type"), f"this server does not know content of type {kind[:50]!r}.")
    fields.ignore("annotations", "logprobs", "parsed", "cache_control", "prompt_cache_breakpoint", "id")
    inner.done()
    fields.done()
    return part


def _media(fields: Fields, field: str) -> Media:
    if fields.take("file_id"):
        raise unsupported(fields.name("file_id"), "this server keeps no files. Send the data.")
    return media_at(fields.need(field, str), fields.name(field))


def read_message(fields: Fields, role: str, parts: list[Part]) -> Message:
    if role in ("system", "developer"):
        return Message("system", tuple(parts))
    if role not in ("user", "assistant"):
        raise invalid(fields.name("role"), f"is {role[:50]!r}, which is not a role here.")
    if role == "user" and not parts:
        raise invalid(fields.name("content"), "is empty.")
    return Message("user" if role == "user" else "model", tuple(parts))


def read_call(function: Fields, call_id: str) -> ToolCall:
    try:
        arguments = modelhook.parse_json(function.take("arguments", str) or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise invalid(function.name("arguments"), "must be the text of a JSON object.")
    return ToolCall(function.need("name", str), arguments, call_id)


def read_result(parts: list[Part], call_id: str) -> Message:
    whole = Message.user(parts)
    return Message.tool(ToolResult("", whole.text, call_id, tuple(whole.media)))


@asynccontextmanager
async def told(
    exchange: Exchange, outlet: Outlet | None, write: Callable[[str, Any], None]
) -> AsyncIterator[str]:
    """`Exchange.answered`, which writes its "text", "thinking" and "image" pieces, and gives the whole text.

    The server's tool steps stay hidden. The text of each turn is a paragraph, so a stream reads as the whole
    reply does. Where JSON is asked for, it is the only text.
    """
    texts: list[str] = []
    turn = 0

    def show(chunk: Chunk) -> None:
        nonlocal turn
        if text := chunk.text:
            if chunk.turn != turn:
                text, turn = f"\n\n{text}" if texts else text, chunk.turn
            texts.append(text)
            write("text", text)
        elif isinstance(part := chunk.part, Thinking) and part.text:
            write("thinking", part.text)
        elif isinstance(part, Media):
            if not (part.data and part.mime_type.startswith("image/")):
                raise modelhook.UnsupportedError(
                    f"This protocol has no place for a reply in {part.mime_type}."
                )
            write("image", part)

    held = exchange.wants_json and (outlet is None or exchange.tools or exchange.offer.served.tools)
    async with exchange.answered(lambda chunk: None, None) if held else exchange.answered(show, outlet):
        if held:
            for chunk in chunks_of([each for each in exchange.steps if each.role == "model"][-1:]):
                show(chunk)
        if exchange.waiting:
            raise Refusal(
                403,
                "approval_required",
                f"The tool {exchange.waiting[0].name} needs approval, which this protocol cannot ask for, so "
                "it was not run. Use /api/chat, or have the server's owner pass --approve or approved=.",
            )
        yield "".join(texts)


def url_citations(exchange: Exchange, text: str) -> list[dict[str, Any]]:
    """The sources, with spans in `text`. One that supports no words of it has an empty span at its end."""
    last = next(each.text for each in reversed(exchange.steps) if each.role == "model")
    start = len(text) - len(last) if text.endswith(last) else None
    return [
        {
            "url": each.url,
            "title": each.title or each.url,
            "start_index": len(text) if start is None or each.start is None else start + each.start,
            "end_index": len(text) if start is None or each.end is None else start + each.end,
        }
        for each in exchange.citations
        if each.url
    ]


def extras(exchange: Exchange) -> dict[str, Any]:
    notes = [{"kind": each.kind, "message": each.message} for each in exchange.adjustments]
    return {"adjustments": notes} if notes else {}
