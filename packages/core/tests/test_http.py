import asyncio
import base64
import threading

import httpx
import pytest
from faulty import FaultyServer, status
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import http
from modelhook.http._framing import EventSplitter

EVENTS = (
    b': ping\r\n\r\nevent: a\r\ndata: {"a":\r\ndata: 1}\r\n\r\ndata:2\n\ndata: [DONE]\n\n{\n "error": 3\n}'
)


@settings(derandomize=True)
@given(st.lists(st.integers(0, len(EVENTS))).map(sorted))
def test_events_are_the_same_however_the_bytes_are_cut(cuts):
    splitter = EventSplitter()
    texts = [
        text
        for start, end in zip([0, *cuts], [*cuts, None], strict=True)
        for text in splitter.feed(EVENTS[start:end])
    ]
    assert [b"".join(each.split()) for each in texts + splitter.flush()] == [b'{"a":1}', b"2", b'{"error":3}']


@pytest.mark.parametrize("own_client", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3, 2_000_000])
async def test_attachments_and_large_bodies_arrive_whole(size, own_client):
    data = (bytes(range(256)) * (size // 256 + 1))[:size]
    body = {"text": "é" * size, "files": [http.Base64(data), http.Base64(b"second")]}
    with FaultyServer() as server, httpx.Client() as client:
        server.default = status(200, b"true")
        async with http.request(server.url, body, client=client if own_client else None) as response:
            assert await response.json() is True
    assert server.requests[0].json["text"] == body["text"]
    assert [base64.b64decode(each) for each in server.requests[0].json["files"]] == [data, b"second"]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"url": "localhost:1"}, modelhook.ConfigError, "base URL"),
        ({"headers": {"key": "secret\r\nother: 1"}}, modelhook.ConfigError, "line break"),
        ({"url": "https://a..localhost"}, modelhook.ConfigError, "base URL"),
        ({"headers": {"key: secret": "1"}}, modelhook.ConfigError, "header's name"),
        ({"body": {"text": "\ud800"}}, modelhook.InputError, "JSON"),
        ({"client": object()}, modelhook.ConfigError, "httpx"),
    ],
)
def test_a_request_that_cannot_be_sent_names_the_cause(arguments, error, cause):
    with pytest.raises(error, match=cause) as caught:
        http.request(**{"url": "http://127.0.0.1:1", **arguments})
    assert "secret" not in str(caught.value)


async def test_a_short_stand_in_for_a_key_leaves_errors_readable():
    with FaultyServer() as server:
        server.default = status(400, b'{"error": "context_length_exceeded for x"}')
        with pytest.raises(modelhook.ProviderError, match=r"context_length_exceeded for \[key\]"):
            await http.request(server.url, {}, secret="x").__aenter__()


async def test_a_broken_response_leaves_no_headers_on_the_error():
    with FaultyServer() as server:
        server.default = lambda handler: handler.wfile.write(b"not HTTP\r\n\r\n")
        with pytest.raises(modelhook.NetworkError) as caught:
            await http.request(server.url, {}, headers={"key": "private"}).__aenter__()
    assert caught.value.__context__ is None


async def test_calls_on_a_blocking_client_all_run_at_once():
    together = threading.Barrier(40, timeout=20)  # more than asyncio's default pool has threads

    async def fetch():
        async with http.request(server.url, {}, client=client) as response:
            return await response.json()

    with FaultyServer() as server, httpx.Client() as client:
        server.default = lambda handler: handler.answer(200, b"%d" % together.wait())
        assert sorted(await asyncio.gather(*(fetch() for _ in range(40)))) == list(range(40))
