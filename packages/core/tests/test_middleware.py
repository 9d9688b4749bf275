import asyncio

import pytest

import modelhook
from modelhook import Fallback, NetworkError, ProviderError, RateLimit, RateLimitError, Retry, ToolCall, Usage
from modelhook_mock import scripted


@pytest.fixture
def waits(monkeypatch):
    waited, sleep = [], asyncio.sleep

    async def record(seconds):
        waited.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", record)
    return waited


def test_retry_waits_as_the_server_asks_and_repeats_no_tool(call, waits):
    ran = []
    model = scripted(
        ToolCall("f"), [Usage(1, 0), RateLimitError("slow", retry_after=53)], ["ok", Usage(1, 1)]
    )
    reply = call(model, "go", tools=[modelhook.Tool("f", function=lambda: ran.append(1))])
    assert (reply.text, reply.usage, ran, sum(waits)) == ("ok", Usage(2, 1), [1], 53)


@pytest.mark.parametrize(("delay", "timeout"), [(3600, None), (30, 10)])
def test_retry_gives_up_at_once_on_a_wait_that_is_too_long(waits, delay, timeout):
    with pytest.raises(RateLimitError):
        modelhook.generate(scripted(RateLimitError("slow", retry_after=delay)), "go", timeout=timeout)
    assert waits == []


def test_retry_is_bounded(waits):
    model = scripted(*[NetworkError("reset")] * 9)
    with pytest.raises(NetworkError):
        modelhook.generate(model, "go")
    assert len(model.requests) == 4


@pytest.mark.parametrize("middleware", [[], [Retry(attempts=1), Fallback("mock/echo")]])
def test_text_is_never_delivered_twice(waits, middleware):
    turns = ["half", NetworkError("reset")], "go"
    assert modelhook.generate(scripted(*turns), "go", middleware=middleware).text == "go"
    seen = []
    with pytest.raises(NetworkError):
        seen.extend(each.text for each in modelhook.stream(scripted(*turns), "go", middleware=middleware))
    assert seen == ["half"]


def test_fallback_says_who_answered_and_passes_the_options_on(call):
    second = scripted("ok", name="second")
    reply = call(scripted(ProviderError("down")), "go", config={"seed": 1}, middleware=[Fallback(second)])
    assert (reply.model, second.requests[0].config.seed) == ("mock/second", 1)
    assert [each.kind for each in reply.adjustments] == ["fallback"]


def test_fallback_covers_a_failed_probe():
    async def probe(model, registry):
        raise ProviderError("down")

    model = modelhook.Registry().define_model("a", "b", scripted().generate, probe=probe)
    assert modelhook.generate(model, "go", middleware=[Fallback("mock/echo")]).text == "go"


def test_fallback_skips_a_model_that_cannot_serve_and_raises_the_first_error():
    unable = scripted(capabilities=modelhook.Capabilities())
    with pytest.raises(ProviderError, match="down") as caught:
        modelhook.generate(scripted(ProviderError("down")), "go", system="S", middleware=[Fallback(unable)])
    assert "system_role" in caught.value.__notes__[0]


def test_a_blocked_prompt_does_not_fall_back():
    with pytest.raises(modelhook.BlockedError):
        modelhook.generate(scripted(modelhook.BlockedError("no")), "go", middleware=[Fallback("mock/echo")])


@pytest.mark.parametrize("retry", [[], [Retry(attempts=2)]])
def test_a_rate_limit_counts_retries(waits, retry):
    model = scripted(RateLimitError("slow", retry_after=0), "ok")
    modelhook.generate(model, "go", middleware=[RateLimit(1, 1000), *retry])
    assert [round(each, -2) for each in waits] == [0, 0, 1000]


def test_a_silent_server_falls_back():
    silent = scripted(modelhook.DeadlineError("The server sent nothing."))
    assert modelhook.generate(silent, "go", middleware=[Fallback("mock/echo")]).text == "go"


def test_a_fallback_never_spends_the_shared_registry_for_a_tenant():
    tenant, backup = modelhook.Registry(), modelhook.Registry()
    tenant.define_model("a", "down", scripted(*[ProviderError("down")] * 2).generate)
    shared = scripted("shared", "own")
    for second in shared, backup.define_model("a", "own", shared.generate):
        modelhook.generate("a/down", "go", middleware=[Fallback(second)], registry=tenant)
    assert [each.registry for each in shared.requests] == [tenant, backup]


def test_an_exception_from_middleware_carries_the_finished_turns(call):
    async def budget(request, call_next):
        if len(request.messages) > 1:
            raise OverflowError("over budget")
        async for event in call_next(request):
            yield event

    tools = [modelhook.Tool("f", function=lambda: 1)]
    with pytest.raises(modelhook.ModelhookError, match="over budget") as caught:
        call(scripted(ToolCall("f")), "go", tools=tools, middleware=[budget])
    assert isinstance(caught.value.__cause__, OverflowError)
    assert [each.role for each in caught.value.messages] == ["user", "model", "tool"]


def test_middleware_that_drops_the_reply_is_no_success():
    async def forgetful(request, call_next):
        yield Usage()

    with pytest.raises(modelhook.MalformedReplyError, match="empty"):
        modelhook.generate("mock/echo", "go", middleware=[forgetful])


@pytest.mark.parametrize(
    "make", [lambda: Retry(delay="1"), lambda: Retry(max_wait=-1), lambda: RateLimit("5")]
)
def test_a_setting_that_is_no_amount_is_refused(make):
    with pytest.raises(modelhook.ConfigError, match="must be a number"):
        make()
