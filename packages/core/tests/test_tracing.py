import json
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import modelhook
from modelhook import ToolCall, Usage
from modelhook_mock import scripted


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def look_up(name: str):
    return "private result"


def converse(call):
    slow = modelhook.RateLimitError("private error", retry_after=0)
    model = scripted(slow, ToolCall("look_up", {"name": "private"}, "c1"), ["private answer", Usage(3, 2)])
    call(model, "private prompt", tools=[look_up], config={"max_output_tokens": 9})


def test_spans_for_each_attempt_and_tool_hold_no_content(call, spans):
    converse(call)
    failed, first, tool, last, run = spans()
    assert [each.name for each in (first, tool, run)] == [
        "chat scripted",
        "execute_tool look_up",
        "invoke_agent",
    ]
    assert {each.parent.span_id for each in (failed, first, tool, last)} == {run.context.span_id}
    assert failed.attributes["error.type"] == "RateLimitError"
    assert tool.attributes["gen_ai.tool.call.id"] == "c1"
    assert dict(last.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "mock",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.max_tokens": 9,
        "gen_ai.usage.input_tokens": 3,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.response.finish_reasons": ("stop",),
    }
    assert not any("private" in each.to_json() for each in spans())


def test_content_is_recorded_on_request(spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    converse(modelhook.generate)
    *_, tool, last, _ = spans()
    assert tool.attributes["gen_ai.tool.call.result"] == "private result"
    assert json.loads(last.attributes["gen_ai.output.messages"]) == [
        {
            "role": "assistant",
            "parts": [{"type": "text", "content": "private answer"}],
            "finish_reason": "stop",
        }
    ]


def test_a_stream_that_is_left_ends_its_span_under_the_callers(spans, caplog):
    with (
        trace.get_tracer("app").start_as_current_span("app"),
        modelhook.stream("mock/echo", "a b c") as stream,
    ):
        next(iter(stream))
        assert trace.get_current_span().name == "app"
    chat, whole, app = spans()
    assert (chat.parent.span_id, whole.parent.span_id) == (whole.context.span_id, app.context.span_id)
    assert caplog.records == []


def test_a_plain_call_imports_nothing_that_it_does_not_need():
    code = "import modelhook, sys; modelhook.generate('mock/echo', 'a'); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"opentelemetry", "httpcore2", "jsonschema", "click", "rich"} & set(loaded)


def test_cached_and_thinking_tokens_are_recorded(spans):
    modelhook.generate(scripted(["ok", modelhook.Usage(9, 8, thinking_tokens=7, cached_tokens=6)]), "go")
    attributes = spans()[0].attributes
    assert attributes["gen_ai.usage.reasoning.output_tokens"] == 7
    assert attributes["gen_ai.usage.cache_read.input_tokens"] == 6
