import base64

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
        ({"body": {"text": "\ud800"}}, modelhook.InputError, "JSON"),
        ({"client": object()}, modelhook.ConfigError, "httpx"),
    ],
)
def test_a_request_that_cannot_be_sent_names_the_cause(arguments, error, cause):
    with pytest.raises(error, match=cause) as caught:
        http.request(**{"url": "http://127.0.0.1:1", **arguments})
    assert "secret" not in str(caught.value)
