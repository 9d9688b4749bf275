import json
import subprocess
import sys

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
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


def test_one_trace_tells_of_rejections_bad_arguments_and_the_error(spans):
    model = scripted(ToolCall("look_up"), "no", "no")
    with pytest.raises(modelhook.OutputError):
        modelhook.generate(model, "go", tools=[look_up], output=int, output_retries=1, name="count")
    _, tool, *_, whole = spans()
    assert len({each.context.trace_id for each in spans()}) == 1
    assert (tool.attributes["modelhook.tool.refused"], tool.status.is_ok) == ("invalid", False)
    assert (whole.name, whole.attributes["error.type"], len(whole.events)) == (
        "invoke_agent count",
        "OutputError",
        2,
    )


def test_a_pause_inside_an_agent_is_no_error(spans):
    pay = modelhook.Tool("pay", function=print, confirm=True)
    billing = modelhook.agent(scripted(ToolCall("pay")), name="billing", description="", tools=[pay])
    with pytest.raises(modelhook.ApprovalRequired):
        modelhook.generate(scripted(ToolCall("billing", {"task": "Pay."})), "go", tools=[billing])
    paused = spans()[2:]
    assert [each.name for each in paused] == [
        "execute_tool pay",
        "invoke_agent billing",
        "execute_tool billing",
        "invoke_agent",
    ]
    assert [each.parent.span_id for each in paused[:-1]] == [each.context.span_id for each in paused[1:]]
    assert all(each.status.is_ok and each.attributes["modelhook.paused"] for each in paused)


def test_metrics_name_the_vendor_the_server_and_the_model_that_answered(monkeypatch):
    async def generate(request):
        for event in "ok", Usage(3, 2), modelhook.Finish(response_model="v1-2027"):
            yield event

    reader = InMemoryMetricReader()
    provider = MeterProvider([reader])
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)
    about = {"server": lambda _: "https://user:key@api.example/v1", "vendor": lambda _: "acme.cloud"}
    modelhook.generate(modelhook.Registry().define_model("own", "v1", generate, **about), "go")
    duration, tokens = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    assert [(each.attributes["gen_ai.token.type"], each.sum) for each in tokens.data.data_points] == [
        ("input", 3),
        ("output", 2),
    ]
    assert dict(duration.data.data_points[0].attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "acme.cloud",
        "gen_ai.request.model": "v1",
        "gen_ai.response.model": "v1-2027",
        "server.address": "api.example",
        "server.port": 443,
    }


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
