import logging

import pytest

import modelhook
from modelhook import Attempt, Call, Chat, Retry, ToolCall, ToolRun, Usage
from modelhook_mock import scripted, scripted_live

BUSY = modelhook.RateLimitError("private", retry_after=0)


class Watch(modelhook.Observer):
    def __init__(self):
        self.open, self.steps = [], []

    def started(self, step):
        self.open.append(step)

    async def ended(self, step):
        self.open.remove(step)
        self.steps.append(step)

    def of(self, kind):
        return [step for step in self.steps if isinstance(step, kind)]


def marking(mark, seen):
    def middleware(request, call_next):
        seen.append(mark)
        return call_next(request)

    return middleware


def test_an_observer_hears_of_every_step(call):
    def consult():
        return modelhook.generate("mock/echo", "7", name="inner", metadata={"step": 2}).text

    tools = [consult, modelhook.Tool("pay", function=print, confirm=True)]
    model = scripted(
        BUSY, [ToolCall("consult"), ToolCall("absent"), ToolCall("pay")], "no", ["7", Usage(3, 2)]
    )
    watch = Watch()
    reply = call(
        model,
        "go",
        tools=tools,
        output=int,
        approve=lambda _: False,
        middleware=[watch],
        metadata={"user": 1},
    )
    inner, outer = watch.of(Call)
    assert (watch.open, outer.reply, outer.messages, outer.usage) == ([], reply, reply.messages, reply.usage)
    assert (inner.name, inner.metadata, inner.parent.call.name, inner.parent.parent) == (
        "inner",
        {"user": 1, "step": 2},
        "consult",
        outer,
    )
    assert [each.error for each in watch.of(Attempt) if each.parent is outer] == [BUSY, None, None, None]
    assert [each.refused for each in watch.of(ToolRun)] == [None, "invalid", "declined"]
    assert [each.message.text for each in watch.of(modelhook.Rejection)] == ["no"]


def test_a_pause_is_told_apart_from_a_failure():
    watch, pay = Watch(), modelhook.Tool("pay", function=print, confirm=True)
    with pytest.raises(modelhook.ApprovalRequired):
        modelhook.generate(scripted(ToolCall("pay")), "go", tools=[pay], middleware=[watch])
    assert [(type(step), step.paused) for step in watch.steps] == [
        (Attempt, False),
        (ToolRun, True),
        (Call, True),
    ]


async def test_a_live_session_is_one_call():
    model, watch = scripted_live(ToolCall("f"), "Done."), Watch()
    with modelhook.use(watch):
        async with modelhook.live(
            model, tools=[modelhook.Tool("f", function=lambda: 1)], name="talk"
        ) as live:
            await live.send("go")
            assert [chunk async for chunk in live.turn()]
    [whole] = watch.of(Call)
    assert (whole.kind, whole.name, whole.messages, whole.error) == ("live", "talk", live.messages, None)
    assert [each.result.content for each in watch.of(ToolRun)] == [1]


def test_an_observer_that_fails_loses_no_answer(caplog):
    class Broken(modelhook.Observer):
        def ended(self, step):
            raise OSError("The disk is full.")

    assert modelhook.generate("mock/echo", "Hello", middleware=[Broken()]).text == "Hello"
    assert "The disk is full." in caplog.text


def test_middleware_in_use_covers_calls_inside_tools_once_each(call):
    registry, seen = modelhook.Registry(), []

    def consult():
        modelhook.generate("mock/echo", "on the shared registry")
        modelhook.generate("mock/echo", "on this one", registry=registry)

    registry.use(marking("used", seen))
    call(
        scripted(ToolCall("consult"), "ok"),
        "go",
        tools=[consult],
        registry=registry,
        middleware=[marking("own", seen)],
    )
    assert seen == ["used", "own", "used", "used", "used", "own"]


def test_middleware_that_calls_itself_without_end_is_refused():
    async def judge(request, call_next):
        yield (await modelhook.agenerate("mock/echo", "Is this fine?")).text

    with modelhook.use(judge), pytest.raises(modelhook.ConfigError, match="nested 32 deep"):
        modelhook.generate("mock/echo", "go")


def test_retries_and_fallbacks_are_logged_without_content(caplog):
    caplog.set_level(logging.INFO, "modelhook")
    modelhook.generate(
        scripted(BUSY, modelhook.ProviderError("private")),
        "private",
        middleware=[modelhook.Fallback("mock/echo")],
    )
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING"]
    assert ("RateLimitError" in caplog.text, "private" in caplog.text) == (True, False)


def test_a_wrapped_retry_takes_the_place_of_the_default(call):
    model = scripted(BUSY, "never")
    with pytest.raises(modelhook.RateLimitError):
        call(model, "go", middleware=[lambda request, call_next: Retry(attempts=1)(request, call_next)])
    assert len(model.requests) == 1


def test_a_calls_options_add_to_its_chats():
    model, other, seen, saves = scripted(BUSY, "a"), scripted("b"), [], []
    chat = Chat(
        model,
        config={"max_output_tokens": 50, "seed": 1},
        middleware=[marking("chat", seen), Retry(attempts=1)],
        on_change=saves.append,
    )
    chat.send(
        "go",
        config={"temperature": 0, "seed": None},
        middleware=[marking("call", seen), Retry()],
        on_change=saves.append,
    )
    chat.send("go", model=other, config=modelhook.GenerationConfig(top_k=3))
    assert model.requests[0].options == {"max_output_tokens": 50, "temperature": 0}
    assert other.requests[0].options == {"max_output_tokens": 50, "seed": 1, "top_k": 3}
    assert (seen, len(saves)) == (["chat", "call", "chat"], 3)


def test_a_prompt_is_only_text_even_if_the_core_would_say_the_same():
    chat = Chat(scripted(["a", modelhook.Citation("web")], "b", "c"), keep=1)
    chat.send("one")
    assert chat.send("Give that answer as JSON.").citations == []
    chat.send("three")
    assert [each.text for each in chat.messages] == ["Give that answer as JSON.", "b", "three", "c"]


def test_an_observer_whose_start_would_never_be_awaited_is_refused():
    with pytest.raises(modelhook.ConfigError, match="plain def"):

        class Late(modelhook.Observer):
            async def started(self, step): ...
