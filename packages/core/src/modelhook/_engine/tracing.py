"""An observer that makes OpenTelemetry spans and metrics in the GenAI semantic conventions.

It turns itself on once the program has set a tracer or meter provider. Until then nothing is imported.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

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
from .steps import Attempt, Call, Observer, Rejection, Step, ToolRun

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OPERATIONS = {"generate": "chat", "embed": "embeddings", "rerank": "rerank", "live": "generate_content"}
_OPTIONS = {"max_output_tokens": "max_tokens"} | {
    name: name for name in ("temperature", "top_p", "top_k", "stop_sequences", "seed")
}
_MEASURED_BY = (
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "server.address",
    "server.port",
    "error.type",
)


def is_on() -> bool:
    trace, metrics = sys.modules.get("opentelemetry.trace"), sys.modules.get("opentelemetry.metrics")
    if trace and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return True
    return metrics is not None and "Proxy" not in type(metrics.get_meter_provider()).__name__


class Tracing(Observer):
    def __init__(self) -> None:
        self._open: dict[Step, tuple[Any, Any, dict[str, Any]]] = {}

    def started(self, step: Step) -> None:
        from opentelemetry import context, trace

        if isinstance(step, Rejection):
            if step.parent in self._open:
                self._open[step.parent][0].add_event("modelhook.output_rejected")
            return
        name, about = _at_start(step)
        # A tool's own spans may lie between it and the calls that it makes.
        parent = None if isinstance(step, Call) or step.parent is None else self._open.get(step.parent)
        span = trace.get_tracer("modelhook").start_span(
            name,
            parent and trace.set_span_in_context(parent[0]),
            trace.SpanKind.CLIENT if isinstance(step, Attempt) else trace.SpanKind.INTERNAL,
            about,
        )
        self._open[step] = span, context.attach(trace.set_span_in_context(span)), about

    def ended(self, step: Step) -> None:
        from opentelemetry import context, trace

        if step not in self._open:
            return
        span, token, about = self._open.pop(step)
        try:
            span.set_attributes(outcome := _known(_at_end(step)))
            if "error.type" in outcome:  # an error's text may quote content, so only its type is kept
                span.set_status(trace.StatusCode.ERROR)
            if isinstance(step, Attempt):
                _measure(step, about | outcome)
        finally:
            span.end()
            context.detach(token)


OBSERVER = Tracing()


def _at_start(step: Step) -> tuple[str, dict[str, Any]]:
    about: dict[str, Any]
    if isinstance(step, ToolRun):
        operation, subject = "execute_tool", step.call.name
        about = {
            "gen_ai.tool.name": subject,
            "gen_ai.tool.call.id": step.call.id,
            "gen_ai.tool.type": "function",
        }
        if _captures_content():
            about["gen_ai.tool.call.arguments"] = json.dumps(step.call.arguments, default=str)
    elif isinstance(step, Call):
        operation = "invoke_agent" if step.kind in ("generate", "live") else "invoke_workflow"
        subject = step.name or ""
        about = _model_of(step) | {"gen_ai.agent.name": step.name}
        for key, value in step.metadata.items():
            about[f"modelhook.metadata.{key}"] = value if isinstance(value, str | int | float) else None
    else:
        assert isinstance(step, Attempt)
        assert isinstance(step.parent, Call)
        operation, subject = _OPERATIONS[step.parent.kind], step.model.name
        about = _model_of(step) | _request_of(step)
    return f"{operation} {subject}".strip(), _known({"gen_ai.operation.name": operation, **about})


def _model_of(step: Call | Attempt) -> dict[str, Any]:
    model = step.model
    vendor = model.vendor(step.registry) if model.vendor else model.provider
    return {"gen_ai.provider.name": vendor, "gen_ai.request.model": model.name}


def _request_of(step: Attempt) -> dict[str, Any]:
    about: dict[str, Any] = {"server.address": step.server}
    if step.server and step.model.server:
        url = urlsplit(step.model.server(step.registry))
        about["server.port"] = url.port or (80 if url.scheme == "http" else 443)
    if request := step.request:
        about |= {
            f"gen_ai.request.{name}": getattr(request.config, option) for option, name in _OPTIONS.items()
        }
        about["gen_ai.output.type"] = None if request.output_schema is None else "json"
        if _captures_content():
            about["gen_ai.input.messages"] = _as_json(request.messages)
    return about


def _at_end(step: Step) -> dict[str, Any]:
    about: dict[str, Any] = {"modelhook.paused": step.paused or None}
    if isinstance(step.error, Exception):
        about["error.type"] = None if step.paused else type(step.error).__name__
    elif step.error is not None:
        about["modelhook.cancelled"] = True
    if isinstance(step, ToolRun) and step.result:
        about["modelhook.tool.refused"] = step.refused
        if step.result.is_error and step.refused != "declined" and step.error is None:
            about["error.type"] = "ToolError"
        if _captures_content():
            about["gen_ai.tool.call.result"] = step.result.text
    if isinstance(step, Attempt):
        usage = step.usage
        about |= {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
            "gen_ai.usage.reasoning.output_tokens": usage.thinking_tokens or None,
        }
        if step.finish and step.message:
            reason = "tool_call" if step.message.tool_calls else step.finish.reason
            about["gen_ai.response.finish_reasons"] = [reason]
            about["gen_ai.response.id"] = step.finish.response_id
            about["gen_ai.response.model"] = step.finish.response_model
            if _captures_content():
                about["gen_ai.output.messages"] = _as_json([step.message], finish_reason=reason)
    return about


def _measure(step: Attempt, about: dict[str, Any]) -> None:
    from opentelemetry.metrics import get_meter_provider

    meter = get_meter_provider().get_meter("modelhook")
    labels = {name: about[name] for name in _MEASURED_BY if name in about}
    seconds = [0.01 * 2**power for power in range(14)]
    duration = meter.create_histogram(
        "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=seconds
    )
    duration.record(step.seconds or 0, labels)
    if step.spent:
        counts = [4**power for power in range(14)]
        tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=counts
        )
        for kind in "input", "output":
            tokens.record(about[f"gen_ai.usage.{kind}_tokens"], labels | {"gen_ai.token.type": kind})


def _known(about: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in about.items() if value is not None}


def _captures_content() -> bool:
    return os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")


def _as_json(messages: Sequence[Message], **extra: str) -> str:
    described = [
        {
            "role": "assistant" if message.role == "model" else message.role,
            "parts": [shown for part in message.parts if (shown := _describe(part))],
            **extra,
        }
        for message in messages
    ]
    return json.dumps(described, default=str)


def _describe(part: Part) -> dict[str, Any] | None:
    match part:
        case Text():
            return {"type": "text", "content": part.text}
        case Thinking():
            return {"type": "reasoning", "content": part.text}
        case ToolCall():
            return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.id, "response": part.content}
        case ServerToolCall():
            call = {"type": part.name, "arguments": part.arguments}
            return {"type": "server_tool_call", "id": part.id, "name": part.name, "server_tool_call": call}
        case ServerToolResult():
            response = {"type": part.name, "response": part.content}
            return {"type": "server_tool_call_response", "id": part.id, "server_tool_call_response": response}
        case Media():
            kind = {"mime_type": part.mime_type, "modality": part.mime_type.partition("/")[0]}
            if part.url is None:
                return {"type": "blob", **kind, "content": ""}  # the bytes of media are never recorded
            return {"type": "uri", **kind, "uri": part.url.partition("?")[0]}
    return None
