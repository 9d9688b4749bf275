"""Who may ask, the limits, and what errors tell."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from fastapi import FastAPI
from serving import KEY, UiChat, events, running, serving, until

import modelhook
from modelhook import ToolCall
from modelhook_mock import scripted
from modelhook_serve import ServedModel, create_app

HI = [{"role": "user", "content": "Hi"}]
REQUESTS = {
    "/v1/chat/completions": {"messages": HI},
    "/v1/responses": {"input": "Hi"},
    "/api/chat": {"messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]},
}


def test_every_endpoint_needs_the_key():
    with serving(["mock/echo"]) as site:
        for given in ("", "Bearer", "Bearer wrong", f"Basic {KEY}", "Bearer é".encode()):
            headers = {"authorization": given}
            refused = [site.post(path, headers) for path in (*REQUESTS, "/v1/embeddings")]
            refused += [site.http.get(path, headers=headers) for path in ("/v1/models", "/v1/models/x")]
            assert {each.status_code for each in refused} == {401}


def test_a_key_is_made_when_none_is_given(capsys):
    keys = [create_app(["mock/echo"]).state.key for _ in range(2)]
    assert len(set(keys)) == 2
    assert keys[0] in capsys.readouterr().err
    with pytest.raises(modelhook.ConfigError, match="not empty"):
        create_app(["mock/echo"], key="")


def test_foreign_hosts_and_origins_are_refused():
    with serving(["mock/echo"], hosts=["Models.example"], origins=["http://localhost:3000/"]) as site:
        for host in ("other.example", "localhost.other.example", "other.example@localhost", "[", ""):
            assert site.chat(headers={"host": host}).json()["error"]["code"] == "foreign_host"
        for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
            assert site.chat(headers={"origin": origin}).json()["error"]["code"] == "foreign_origin"
        for headers in ({"host": "localhost:1"}, {"host": "models.example"}, {"origin": site.url}):
            assert site.chat(headers=headers).status_code == 200
        asking = {"origin": "http://localhost:3000", "access-control-request-method": "POST"}
        allowed = site.http.options("/api/chat", headers=asking).headers
        assert allowed["access-control-allow-origin"] == "http://localhost:3000"


def test_only_the_named_models_are_served_also_under_a_mount():
    outer = FastAPI()
    outer.mount("/ai", create_app({"shop/main": "mock/echo"}, key=KEY))
    with running(outer) as site:
        client = site.openai.with_options(base_url=f"{site.url}/ai/v1")
        assert [each.id for each in client.models.list()] == [client.models.retrieve("shop/main").id]
        assert client.chat.completions.create(model="shop/main", messages=HI).choices[0].message.content
        with pytest.raises(openai.NotFoundError, match="shop/main"):
            client.chat.completions.create(model="mock/echo", messages=HI)


def test_large_and_broken_bodies_are_refused():
    with serving(["mock/echo"], max_body=3_000_000) as site:
        for body, status in [
            (b" " * 3_000_001, 413),
            (iter([b" " * 1_600_000] * 2), 413),
            (b"[" + b"1," * 1_100_000 + b"1]", 413),
            (b"[" * 100_000, 400),
            (b'{"messages": "\xff"}', 400),
            (b'{"temperature": NaN}', 400),
            (b"[]", 400),
            (b"", 400),
            (b'\xef\xbb\xbf{"messages": [{"role": "user", "content": "Hi"}]}', 200),
        ]:
            assert site.http.post("/v1/chat/completions", content=body).status_code == status


def test_a_small_request_cannot_have_a_large_record_put_back_many_times():
    read = modelhook.tool(lambda: "x" * 30_000, name="read")
    model = scripted(*[ToolCall("read"), "Read."] * 2, *["Ok"] * 4)
    with serving([ServedModel(model, tools=[read])], max_body=100_000) as site:
        [item] = site.post("/v1/responses", input="Hi").json()["output"]
        chat = UiChat(site)
        reply = chat.say("Hi") | {"parts": [{"type": "text", "text": "Read."}]}
        for times, status in (2, 200), (20, 413):
            assert site.post("/v1/responses", input=[*HI, item] * times + HI).status_code == status
            messages = [chat.messages[0], reply] * times + chat.messages[:1]
            assert site.post("/api/chat", messages=messages).status_code == status


def test_stored_conversations_count_toward_the_bytes_held_at_once():
    waiting, release = [], threading.Event()

    async def slow(request):
        waiting.append(1)
        while len(waiting) > 1 and not release.is_set():
            await asyncio.sleep(0.01)
        yield "Done."

    capabilities = modelhook.Capabilities(multiturn=True)
    model = modelhook.Registry().define_model("t", "slow", slow, capabilities=capabilities)
    with serving([model], max_body=100_000) as site, ThreadPoolExecutor(20) as pool:
        more = {
            "input": "More",
            "previous_response_id": site.post("/v1/responses", input="x" * 99_000).json()["id"],
        }
        asked = [pool.submit(site.post, "/v1/responses", **more) for _ in range(20)]
        until(lambda: len(waiting) + sum(each.done() for each in asked) == 21)
        release.set()
        assert {each.result().status_code for each in asked} == {200, 503}


def test_requests_past_the_limit_are_refused_at_once():
    entered, release = threading.Event(), threading.Event()

    def slow(request):
        entered.set()
        release.wait(60)
        yield "Done."

    with serving([modelhook.Registry().define_model("t", "slow", slow)], max_requests=1) as site:
        with ThreadPoolExecutor() as pool:
            first = pool.submit(site.chat)
            entered.wait(60)
            refused = site.chat()
            release.set()
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert first.result().status_code == 200
        until(lambda: site.chat().status_code == 200)


def test_errors_keep_their_meaning(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "sk-very-secret")
    cases = [
        (modelhook.RateLimitError("Slow down.", retry_after=6.5), 429, "rate_limit_exceeded", "true"),
        (modelhook.ContextLengthError("Too long."), 400, "context_length_exceeded", "false"),
        (modelhook.AuthError("Bad key sk-very-s***"), 502, "provider_auth", "false"),
        (modelhook.ProviderError("Bad sk-very-secret", status=400), 400, "provider_error", "false"),
        (modelhook.ProviderError("Busy.", status=529, retryable=True), 503, "provider_error", "true"),
        (modelhook.BlockedError("Blocked."), 400, "content_filter", "false"),
        (modelhook.DeadlineError("Late."), 504, "timeout", "false"),
        (KeyError("sk-very-secret"), 500, "server_error", "false"),
    ]
    once = [modelhook.Retry(attempts=1)]
    models = {str(n): ServedModel(scripted(*[case[0]] * 5), middleware=once) for n, case in enumerate(cases)}
    with serving(models) as site:
        for name, (_, status, code, retry) in zip(models, cases, strict=True):
            for path, body in REQUESTS.items():
                for stream in [{}] if path == "/api/chat" else [{}, {"stream": True}]:
                    got = site.post(path, model=name, **body, **stream)
                    told = got.status_code, got.json()["error"]["code"], got.headers["x-should-retry"]
                    assert told == (status, code, retry)
                    assert got.headers.get("retry-after") == ("7" if status == 429 else None)
                    assert "sk-very" not in got.text


def test_an_error_in_the_middle_of_a_stream_is_raised():
    model = scripted(*[["Half", modelhook.RateLimitError("Slow down.", retry_after=3)]] * 3)
    with serving({"m": model}) as site:
        with pytest.raises(openai.APIError, match="Slow down") as raised:
            list(site.openai.chat.completions.create(model="m", messages=HI, stream=True))
        assert raised.value.body["headers"]["retry-after"] == "3"
        assert events(site.post("/v1/responses", input="Hi", stream=True))[-1]["type"] == "response.failed"
        assert events(site.post("/api/chat", **REQUESTS["/api/chat"]))[-1]["errorText"] == "Slow down."


def test_a_tools_exception_stays_on_the_server(caplog):
    def look_up() -> str:
        """Look it up."""
        raise ValueError("password=hunter2")

    model = scripted(*[ToolCall("look_up")] * 3)
    with serving([ServedModel(model, tools=[look_up])]) as site:
        for path, body in REQUESTS.items():
            text = site.post(path, **body).text
            assert "A tool on the server failed" in text
            assert "hunter2" not in text
    assert "hunter2" in caplog.text


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_the_call(stream):
    begun, stopped = threading.Event(), threading.Event()

    async def endless(request):
        begun.set()
        try:
            yield "More"
            await asyncio.sleep(600)
        finally:
            stopped.set()

    async def leave(url):
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
            call = asyncio.create_task(client.chat.completions.create(model="m", messages=HI, stream=stream))
            await (call if stream else asyncio.to_thread(begun.wait, 60))
            call.cancel()

    with serving({"m": modelhook.Registry().define_model("t", "endless", endless)}) as site:
        asyncio.run(leave(site.url))
        assert stopped.wait(60)
