"""Every fault ends in the right reply or a typed error, for each provider and calling style."""

import itertools
import pickle
import traceback

import httpcore2
import httpx
import pytest
from faulty import FaultyServer, half_then, reset, say, stall, status
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from wires import CALL, KEY, WIRES

import modelhook
from modelhook import Retry
from modelhook.http import _clients, _request

QUICK = {"middleware": [Retry(delay=0.001)], "timeout": 60}
ONCE = {"middleware": [Retry(attempts=1)], "timeout": 60}
HTML = b"<html><head><title>Bad gateway</title></head><body>nginx</body></html>"
TEXT = ["Grüße, ", "世界 ", "🙂"]

PASSING = {
    "429": status(429),
    "429 with a delay": status(429, headers={"retry-after": "0"}),
    "429 with a date": status(429, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}),
    "500": status(500),
    "503 with a delay": status(503, headers={"retry-after": "0.001"}),
    "503 with nonsense for a delay": status(503, b"", {"retry-after": "nan"}),
    "HTML from a proxy": status(502, HTML),
    "HTML as a success": status(200, HTML),
    "an empty body": status(200, b""),
    "JSON of another shape": status(200, b"[1]"),
    "a reset": reset,
    "no HTTP": lambda handler: (handler.wfile.write(b"\x15\x03\x01\r\n\r\n"), handler.reset()),
}


@pytest.fixture(autouse=True)
def _both_transports(monkeypatch):
    """Sync styles use httpx's own transport and async ones aiohttp's, whatever threads ran before."""
    monkeypatch.setattr(_clients, "is_crowded", lambda: False)


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_and_repeats_no_tool(server, call, fault):
    ran = []
    server.actions += [PASSING[fault], say(CALL), PASSING[fault], say(*TEXT)]
    reply = call(server.model, "go", tools=[modelhook.Tool("work", function=lambda: ran.append(1))], **QUICK)
    assert (reply.text, ran, len(server.requests)) == ("".join(TEXT), [1], 4)


@pytest.mark.parametrize("fault", PASSING)
def test_a_lasting_fault_is_a_typed_error_with_the_finished_turns(server, call, fault):
    server.actions += [say(CALL)]
    server.default = PASSING[fault]
    with pytest.raises((modelhook.ProviderError, modelhook.ReplyError)) as caught:
        call(server.model, "go", tools=[modelhook.Tool("work", function=lambda: "done")], **QUICK)
    assert caught.value.messages[-1].tool_results[0].content == "done"
    assert len(server.requests) == 5
    assert "<" not in str(caught.value)


def test_a_delay_past_the_deadline_is_raised_at_once(server, call):
    server.default = status(429, headers={"retry-after": "100"})
    with pytest.raises(modelhook.RateLimitError) as caught:
        call(server.model, "go", timeout=60)
    assert (caught.value.retry_after, len(server.requests)) == (100, 1)


def test_a_reset_after_the_first_byte_delivers_no_text_twice(server):
    def reset_once_read(handler):
        if handler.streamed:
            server.stalling.wait(10)
        handler.reset()

    server.actions += [half_then(reset_once_read)]
    seen = []
    with pytest.raises(modelhook.NetworkError) as caught:  # noqa: PT012
        for chunk in modelhook.stream(server.model, "Whole", **QUICK):
            seen.append(chunk.text)
            server.stalling.set()
    assert ("".join(seen), caught.value.partial.text) == ("Half", "Half")
    server.actions += [half_then(reset)]
    assert modelhook.generate(server.model, "Whole", **QUICK).text == "Whole"


@pytest.mark.parametrize("fault", [stall, half_then(stall)], ids=["before", "after the first byte"])
def test_a_stall_ends_at_the_deadline_and_frees_the_connection(server, call, fault):
    call(server.model, "warm")
    server.default = fault
    with pytest.raises(modelhook.DeadlineError):
        call(server.model, "go", timeout=0.2)
    assert not server.stalling.is_set() or server.hung_up.wait(10)


def test_a_reply_cut_at_any_byte_is_never_passed_off_as_whole(server, call):
    sizes = []

    def cut(handler):
        sizes.append(len(body := handler.body(TEXT)))
        handler.answer(200, body[:offset])

    server.default = cut
    for offset in itertools.count():
        try:
            assert call(server.model, "go", **ONCE).text == "".join(TEXT)
        except modelhook.ReplyError as error:
            assert "".join(TEXT).startswith(error.partial.text if error.partial else "")  # noqa: PT017
            assert offset < sizes[0]
        else:
            assert offset > sizes[0] - 25  # only the framing after the finish reason may be missing
        if offset == sizes[0]:
            break


@settings(
    derandomize=True,
    max_examples=15,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.text(max_size=5), max_size=4), st.integers(1, 40))
def test_a_stream_split_anywhere_assembles_to_the_same_reply(server, monkeypatch, pieces, size):
    # The kernel would join small writes again.
    monkeypatch.setattr(httpcore2.AsyncHTTP11Connection, "READ_NUM_BYTES", size)
    pieces = ["Start ", *TEXT, *pieces]
    server.default = say(*pieces)
    with modelhook.stream(server.model, "go", **ONCE) as stream:
        assert "".join(chunk.text for chunk in stream) == "".join(pieces)
    assert stream.response.messages == modelhook.generate(server.model, "go", **ONCE).messages


def test_an_endless_line_is_refused(server, call, monkeypatch):
    monkeypatch.setattr(_request, "MAX_REPLY_BYTES", 1 << 20)
    server.default = lambda handler: handler.chunks(itertools.repeat(b"x" * 65536, 100_000))
    with pytest.raises(modelhook.MalformedReplyError, match="limit"):
        call(server.model, "go", **QUICK)
    assert len(server.requests) == 1


@pytest.mark.parametrize("code", [200, 400])
def test_deep_nesting_is_refused(server, call, code):
    server.default = status(code, b"[" * 100_000 + b"]" * 100_000 + b"\n\n")
    with pytest.raises(modelhook.ModelhookError, match="nested" if code == 200 else "400"):
        call(server.model, "go", **QUICK)


@pytest.mark.parametrize("code", [302, 307])
def test_a_redirect_takes_nothing_to_another_origin(server, call, code):
    with FaultyServer() as other:
        server.default = status(code, b"", {"location": f"{other.url}/chat/completions"})
        with pytest.raises(modelhook.ProviderError, match="redirects"):
            call(server.model, "go", **QUICK)
        assert not other.requests


@pytest.mark.parametrize("code", [200, 400, 401, 500])
@pytest.mark.parametrize("server", ["gemini", "openai"], indirect=True)
def test_a_key_that_the_server_repeats_shows_up_nowhere(server, call, code, caplog):
    caplog.set_level("DEBUG")
    server.default = status(code, b'{"error": {"code": 400, "message": "Bad key %s"}}' % KEY.encode())
    with pytest.raises(modelhook.ProviderError) as caught:
        call(server.model, "go", **ONCE)
    error = caught.value
    assert KEY in str(server.requests[0].headers)
    assert KEY not in server.requests[0].path
    for text in (
        "".join(traceback.format_exception(error)),
        repr(vars(error)),
        str(pickle.dumps(error)),
        caplog.text,
    ):
        assert KEY not in text


def test_a_connection_that_the_server_closed_while_idle_is_not_used(server):
    for prompt in "first", "second", "third":
        assert modelhook.generate(server.model, prompt, **ONCE).text == prompt
        server.drop_connections()


@pytest.mark.parametrize("kind", [httpx.Client, httpx.AsyncClient])
async def test_the_users_own_httpx_client_is_used(server, kind):
    plugin = pytest.importorskip(f"modelhook_{server.model.partition('/')[0]}")
    registry, client = modelhook.Registry(), kind(headers={"x-mine": "yes"})
    plugin.init(plugin.Config(http_client=client), registry=registry)
    server.actions += [reset, status(503)]
    async with modelhook.astream(server.model, "Hello there", registry=registry, **QUICK) as stream:
        assert "".join([chunk.text async for chunk in stream]) == "Hello there"
    assert server.requests[-1].headers["x-mine"] == "yes"
    await client.aclose() if kind is httpx.AsyncClient else client.close()


def test_a_proxy_serves_other_hosts_but_not_loopback(monkeypatch):
    with FaultyServer() as proxy, FaultyServer() as local:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        for url in local.url.replace("127.0.0.1", "other.localhost"), local.url:
            monkeypatch.setenv("OLLAMA_HOST", url)
            assert modelhook.generate(WIRES["ollama"].model, "Hello", **ONCE).text == "Hello"
        assert (len(proxy.requests), len(local.requests)) == (1, 1)


def test_a_certificate_is_checked_against_the_chosen_authority(monkeypatch, tmp_path):
    import ssl

    import trustme

    authority, context, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), FaultyServer()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("OLLAMA_HOST", server.url.replace("http", "https"))
    with server:
        with pytest.raises(modelhook.NetworkError, match="SSL_CERT_FILE"):
            modelhook.generate("ollama/test", "Hello")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert modelhook.generate("ollama/test", "Hello").text == "Hello"
