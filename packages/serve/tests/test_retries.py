"""A retry runs no server tool twice, on any worker."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from serving import UiChat, events, serving, until

from modelhook import Capabilities, NotStarted, ProviderError, Registry, Retry, ToolCall, tool
from modelhook_history import HistoryError, Shared
from modelhook_mock import scripted
from modelhook_serve import ServedModel
from modelhook_serve._call.pulse import Pulse

DOWN = ProviderError("Down.", status=503, retryable=True, retry_after=0)
RETRY = {"x-stainless-retry-count": "1"}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def mailing(sent):
    def send() -> int:
        """Send the email."""
        sent.append(1)
        return len(sent)

    return lambda *turns: {"m": ServedModel(scripted(*turns), tools=[send], middleware=[Retry(attempts=1)])}


def send_then_tell(request):
    last = request.messages[-1]
    return f"Sent {last.tool_results[0].content}." if last.role == "tool" else ToolCall("send")


def text_of(response):
    return response.json()["choices"][0]["message"]["content"]


def test_the_clients_own_retries_go_on_from_the_tool(mailing, sent):
    with serving(mailing(ToolCall("send"), DOWN, "Sent.")) as site:
        reply = site.openai.with_options(max_retries=2).responses.create(model="m", input="Send it")
    assert (reply.output_text, sent) == ("Sent.", [1])


def test_a_retry_on_another_worker_and_then_a_new_request(mailing, sent):
    models = mailing(ToolCall("send"), DOWN, DOWN, *[send_then_tell] * 3)
    with serving(models) as one, serving(models) as two:
        assert [one.chat(stream=True).status_code, two.chat(stream=True).status_code] == [503, 503]
        assert (one.chat(stream=True).status_code, sent) == (200, [1])
        assert (two.chat(stream=True).status_code, sent) == (200, [1, 1])


def test_a_lost_reply_is_given_again(mailing, sent):
    with serving(mailing(*[send_then_tell] * 6)) as site:
        keys = [None, RETRY, {"idempotency-key": "a"}, {"idempotency-key": "a"}, {"idempotency-key": "b"}]
        assert [text_of(site.chat(headers=each))[5] for each in keys] == list("11223")


def test_a_retry_of_an_early_failure_is_not_given_an_older_reply(mailing):
    with serving(mailing(send_then_tell, send_then_tell, DOWN, send_then_tell, send_then_tell)) as site:
        assert [site.chat().status_code for _ in range(2)] == [200, 503]
        assert text_of(site.chat(headers=RETRY)) == "Sent 2."


@pytest.mark.parametrize(("headers", "runs"), [(None, 6), ({"idempotency-key": "a"}, 1)])
def test_equal_requests_at_once(headers, runs, mailing, sent):
    models = mailing(*[send_then_tell] * 12)
    with serving(models) as one, serving(models) as two, ThreadPoolExecutor(6) as pool:
        got = list(pool.map(lambda site: site.chat(headers=headers).status_code, [one, two] * 3))
    assert (got, len(sent)) == ([200] * 6, runs)


def test_a_key_that_comes_with_another_body_runs_nothing(mailing, sent):
    with serving(mailing(*[send_then_tell] * 4)) as site:
        got = [site.chat(f"Send it. It is 9:0{minute}.", {"idempotency-key": "a"}) for minute in (0, 1, 0)]
    assert ([each.status_code for each in got], sent) == ([200, 422, 200], [1])


def test_a_request_that_was_refused_for_a_later_approval_is_not_begun_again(sent):
    def send_then_pay(request):
        return ToolCall("pay" if request.messages[-1].role == "tool" else "send")

    tools = [tool(lambda: sent.append(1), name="send"), tool(lambda: None, name="pay", confirm=True)]
    with serving([ServedModel(scripted(*[send_then_pay] * 4), tools=tools)]) as site:
        assert ([site.chat().status_code for _ in range(2)], sent) == ([403, 403], [1])


@pytest.mark.parametrize(
    ("path", "body", "record"),
    [
        ("/v1/responses", {"input": "Hi"}, "/response/"),
        (
            "/api/chat",
            {"messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]},
            "/message/",
        ),
    ],
)
def test_a_reply_that_could_not_be_stored_is_a_failure_to_go_on_from(
    path, body, record, mailing, sent, monkeypatch
):
    failures, put = [HistoryError("The disk is full.")], Shared.aput

    async def failing(self, key, *rest):
        if record in key and failures:
            raise failures.pop()
        await put(self, key, *rest)

    monkeypatch.setattr(Shared, "aput", failing)
    with serving(mailing(*[send_then_tell] * 4)) as site:
        assert "The server failed" in site.post(path, **body).text
        assert ("Sent" in site.post(path, **body).text, sent) == (True, [1])


@pytest.mark.parametrize("blocking", [False, True])
def test_a_client_that_timed_out_during_the_tool(blocking, sent):
    stopped = threading.Event()

    def block() -> None:
        sent.append(1)
        stopped.wait(60)

    async def send() -> None:
        """Send the email."""
        sent.append(1)
        try:
            await asyncio.sleep(600)
        finally:
            stopped.set()

    async def leave(site):
        async with httpx2.AsyncClient(headers=site.http.headers, trust_env=False, verify=False) as http:
            call = asyncio.create_task(http.post(f"{site.url}/v1/responses", json={"input": "Hi"}))
            await asyncio.to_thread(until, lambda: sent)
            call.cancel()

    tools = [tool(block, name="send") if blocking else send]
    with serving([ServedModel(scripted(ToolCall("send"), send_then_tell), tools=tools)]) as site:
        asyncio.run(leave(site))
        assert blocking or stopped.wait(60)
        assert "may have taken effect" in site.post("/v1/responses", RETRY, input="Hi").text
        stopped.set()
    assert sent == [1]


def test_regenerating_after_an_error_shows_the_step_and_does_not_repeat_it(mailing, sent):
    with serving(mailing(ToolCall("send"), DOWN, "Sent.")) as site:
        chat = UiChat(site)
        chat.messages = [{"role": "user", "parts": [{"type": "text", "text": "Send it"}]}]
        assert events(chat.post())[-1]["type"] == "error"
        chat.body = {"trigger": "regenerate-message"}
        chat.send()
    assert (chat.text, chat.tools()[0]["output"], sent) == ("Sent.", 1, [1])


def test_a_tool_that_never_started_runs_on_the_retry(sent):
    failures = [NotStarted("No connection.")]

    def send() -> int:
        """Send the email."""
        if failures:
            raise failures.pop()
        sent.append(1)
        return len(sent)

    with serving([ServedModel(scripted(ToolCall("send"), send_then_tell), tools=[send])]) as site:
        assert site.chat().json()["error"]["code"] == "tool_failed"
        assert text_of(site.chat()) == "Sent 1."


def test_a_stalled_worker_that_was_taken_for_dead_starts_no_more_tools(monkeypatch, sent):
    stalled, release = threading.Event(), threading.Event()

    async def nobody(self, workers):
        return {}

    def send(number: int) -> None:
        """Send the email."""
        sent.append(number)

    def generate(request):
        done = sum(each.role == "tool" for each in request.messages)
        if done == 1 and not stalled.is_set():
            stalled.set()
            release.wait(60)
        yield ToolCall("send", {"number": done}) if done < 2 else "Sent."

    monkeypatch.setattr(Pulse, "beats_of", nobody)
    model = Registry().define_model("t", "m", generate, capabilities=Capabilities(tools=True, multiturn=True))
    with serving([ServedModel(model, tools=[send])]) as site, ThreadPoolExecutor() as pool:
        first = pool.submit(site.chat)
        stalled.wait(60)
        assert text_of(site.chat(headers=RETRY)) == "Sent."
        release.set()
        assert first.result().json()["error"]["code"] == "taken_over"
    assert sent == [0, 1]
