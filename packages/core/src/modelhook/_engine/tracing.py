"""OpenTelemetry spans in the GenAI semantic conventions. Until a tracer is set up, nothing is imported."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from .._content.events import Event
from .._content.messages import Message
from .._content.parts import (
    Media,
    Part,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from .._models.model import Handler, Model, Request
from .._models.turn import Turn

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OPTIONS = {"max_output_tokens": "max_tokens"} | {
    name: name for name in ("temperature", "top_p", "top_k", "stop_sequences", "seed")
}
_UNTRACED = nullcontext()


def is_on() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def _captures_content() -> bool:
    return os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")


@contextmanager
def _span(
    operation: str, subject: str, attributes: dict[str, Any], *, client: bool = False
) -> Iterator[Span]:
    from opentelemetry import trace

    with trace.get_tracer("modelhook").start_as_current_span(
        f"{operation} {subject}".strip(),
        kind=trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL,
        attributes={"gen_ai.operation.name": operation, **attributes},
        record_exception=False,  # an error's text may quote content
        set_status_on_exception=False,
    ) as span:
        try:
            yield span
        except Exception as error:
            _fail(span, type(error).__name__)
            raise


def _fail(span: Span, kind: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _about(model: Model) -> dict[str, Any]:
    return {"gen_ai.provider.name": model.provider, "gen_ai.request.model": model.name}


def run_span(model: Model, has_tools: bool) -> AbstractContextManager[object]:
    """The parent of a tool loop's spans."""
    return _span("invoke_agent", "", _about(model)) if has_tools and is_on() else _UNTRACED


def embed_span(model: Model) -> AbstractContextManager[object]:
    return _span("embeddings", model.name, _about(model), client=True) if is_on() else _UNTRACED


def tool_span(call: ToolCall, results: Mapping[str, ToolResult]) -> AbstractContextManager[object]:
    return _tool_span(call, results) if is_on() else _UNTRACED


@contextmanager
def _tool_span(call: ToolCall, results: Mapping[str, ToolResult]) -> Iterator[None]:
    about = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
    with _span("execute_tool", call.name, about) as span:
        if _captures_content():
            span.set_attribute("gen_ai.tool.call.arguments", json.dumps(call.arguments))
        yield
        if results[call.id].is_error:
            _fail(span, "ToolError")
        if _captures_content():
            span.set_attribute("gen_ai.tool.call.result", results[call.id].text)


async def trace_model(request: Request, call_next: Handler) -> AsyncGenerator[Event, None]:
    """The innermost middleware: one span for each attempt."""
    about, options = _about(request.model), request.options
    for option, name in _OPTIONS.items():
        if (value := options.get(option)) is not None:
            about[f"gen_ai.request.{name}"] = value
    if request.output_schema is not None:
        about["gen_ai.output.type"] = "json"
    if _captures_content():
        about["gen_ai.input.messages"] = _as_json(request.messages)
    turn = Turn()
    with _span("chat", request.model.name, about, client=True) as span:
        try:
            async with aclosing(call_next(request)) as events:
                async for event in events:
                    turn.add(event)
                    yield event
        finally:
            span.set_attribute("gen_ai.usage.input_tokens", turn.usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", turn.usage.output_tokens)
            if turn.usage.cached_tokens:
                span.set_attribute("gen_ai.usage.cache_read.input_tokens", turn.usage.cached_tokens)
            if turn.usage.thinking_tokens:
                span.set_attribute("gen_ai.usage.reasoning.output_tokens", turn.usage.thinking_tokens)
        message = turn.message()
        reason = "tool_call" if message.tool_calls else turn.finish.reason
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        if _captures_content():
            span.set_attribute("gen_ai.output.messages", _as_json([message], finish_reason=reason))


def _as_json(messages: Sequence[Message], **extra: str) -> str:
    return json.dumps(
        [
            {
                "role": "assistant" if message.role == "model" else message.role,
                "parts": [shown for part in message.parts if (shown := _describe(part))],
                **extra,
            }
            for message in messages
        ]
    )


def _describe(part: Part) -> dict[str, Any] | None:
    match part:
        case Text():
            return {"type": "text", "content": part.text}
        case Thinking():
            return {"type": "reasoning", "content": part.text}
        case ToolCall() | ServerToolCall():
            return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
        case ToolResult() | ServerToolResult():
            return {"type": "tool_call_response", "id": part.id, "response": part.content}
        case Media():
            return {"type": "media", "mime_type": part.mime_type}
    return None
