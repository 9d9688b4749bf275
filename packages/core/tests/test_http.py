import asyncio
import base64
import email
import gzip
import json
import re
import subprocess
import sys
import threading
from urllib.parse import quote

import httpx
import httpx2
import pytest
from faulty import FaultyServer, status
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import http, schema
from modelhook.http import _clients
from modelhook.http._framing import EventSplitter

EVENTS = (
    b'\xef\xbb\xbfdata: 0\n\n: ping\n\nevent: a\nx-new: {\nunknown\ndata: {"a":\ndata\ndata: 1}\n\n'
    b'data:2\n\ndata: [DONE]\n\n{\n "error": 3\n}'
)


@settings(derandomize=True)
@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(0, len(EVENTS) + 20)).map(sorted))
def test_events_are_the_same_however_lines_end_and_bytes_are_cut(ending, cuts):
    splitter, sent = EventSplitter(), EVENTS.replace(b"\n", ending)
    pieces = [sent[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    texts = [text for piece in pieces for text in splitter.feed(piece)] + splitter.flush()
    assert [json.loads(each) for each in texts] == [0, {"a": 1}, 2, {"error": 3}]


@pytest.fixture
def server():
    with FaultyServer() as server:
        server.default = status(200, b"[1]")
        yield server


@pytest.fixture(
    params=["stock", "aiohttp", httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient]
)
async def client(request, monkeypatch):
    """None, on each of our transports, and then each client that a user may bring."""
    if isinstance(request.param, str):
        monkeypatch.setattr(_clients, "is_driven", lambda loop: True)
        monkeypatch.setattr(_clients, "is_crowded", lambda: request.param == "aiohttp")
        yield None
    else:
        yield (client := request.param(verify=False))
        await client.aclose() if hasattr(client, "aclose") else client.close()


async def test_bytes_are_sent_and_read_as_they_are(server, client):
    server.default = lambda handler: handler.answer(201, handler.raw, {"content-type": "audio/mpeg"})
    for data in b"", b"\xff\x00", bytearray(range(256)) * 5000:
        async with http.request(server.url, data, client=client) as response:
            assert (await response.read(), response.status) == (data, 201)
            assert response.headers["Content-Type"] == "audio/mpeg"
        sent = server.requests[-1]
        assert (sent.command, sent.headers["content-type"]) == ("POST", "application/octet-stream")


async def test_a_form_is_sent_with_its_fields_and_files(server, client):
    fields = {"model": "é", "kinds": ["a", "b"], "timed": True, "heat": 0.5, "unset": None}
    files = {"file": ('a"\r\n.mp3', b"\xff" * 100_000, "audio/mpeg")}
    async with http.request(server.url, fields, files=files, client=client) as response:
        await response.json()
    [sent] = server.requests
    form = email.message_from_bytes(f"content-type: {sent.headers['content-type']}\n\n".encode() + sent.raw)
    *parts, file = form.get_payload()
    assert [
        (each.get_param("name", header="content-disposition"), each.get_payload(decode=True).decode())
        for each in parts
    ] == [("model", "é"), ("kinds", "a"), ("kinds", "b"), ("timed", "true"), ("heat", "0.5")]
    assert (file.get_filename(), file.get_content_type()) == ("a%22%0D%0A.mp3", "audio/mpeg")
    assert file.get_payload(decode=True) == b"\xff" * 100_000


async def test_an_upload_is_streamed_or_refused(server, client):
    async def upload():
        async def pieces():
            yield b"ab"
            yield b"c"

        async with http.request(server.url, pieces(), headers={"content-length": "3"}, client=client):
            return server.requests[0].raw

    if isinstance(client, httpx.Client | httpx2.Client):
        with pytest.raises(modelhook.ConfigError, match="AsyncClient"):
            await upload()
    else:
        assert await upload() == b"abc"


async def test_a_delete_carries_json_and_a_data_url(server, client):
    body = {"url": http.Base64(b"abc", prefix="data:é;base64,")}
    async with http.request(server.url, body, method="DELETE", client=client):
        [sent] = server.requests
    assert (sent.command, sent.json) == ("DELETE", {"url": "data:é;base64,YWJj"})


async def test_numbers_keep_their_digits(server):
    server.default = status(200, b"\xef\xbb\xbf[1.234567890123456789]")
    async with http.request(server.url) as response:
        assert str(*await response.json()) == "1.234567890123456789"


@pytest.mark.parametrize(
    ("read", "is_the_plugins"),
    [
        (lambda data: modelhook.Usage(input=1), True),
        (lambda data: modelhook.Usage().inptu, True),
        (lambda data: data.apend(1), True),
        (lambda data: len(data, 1), True),
        (lambda data: data["text"], False),
        (lambda data: data[0]["text"], False),
        (lambda data: data.get("text"), False),
        (lambda data: data[1], False),
        (lambda data: {**data}, False),
        (lambda data: list(data[0]), False),
    ],
)
def test_a_slip_in_a_plugin_is_told_from_a_reply_of_another_shape(server, read, is_the_plugins):
    async def generate(request):
        async with http.request(server.url, {}) as response:
            yield read(await response.json())

    error, requests = (modelhook.PluginError, 1) if is_the_plugins else (modelhook.MalformedReplyError, 4)
    with pytest.raises(error):
        modelhook.generate(
            modelhook.define_model("a", "b", generate), "go", middleware=[modelhook.Retry(delay=0)]
        )
    assert len(server.requests) == requests


@pytest.mark.skipif(sys.platform != "linux", reason="limits its address space")
@pytest.mark.parametrize("piece", [b"{},", b"1.10,", b"aaaaaaaa"])
def test_a_huge_reply_is_refused_within_2_gb(server, piece):
    server.default = status(200, gzip.compress(piece * 2**20, 1) * 20, {"content-encoding": "gzip"})
    code = f"""
import resource, modelhook
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
async def read():
    async with modelhook.http.request({server.url!r}) as response:
        await response.json()
modelhook.run_sync(read())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert re.search("MalformedReplyError: .* the limit of", done.stderr.splitlines()[-1])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (each, True)
            for each in ("http://LOCALHOST:1/x", "localhost:1", "127.9.9.9", "::1", "ws://[::1]:1")
        ),
        *((each, True) for each in ("0.0.0.0:11434", "https://a:b@localhost.", "::ffff:127.0.0.1")),
        *((each, False) for each in ("", "localhost.example", "http://localhost@example", "[", "10.0.0.1")),
    ],
)
def test_is_loopback(text, expected):
    assert http.is_loopback(text) is expected


@settings(derandomize=True)
@given(st.text(min_size=1).map("secret-{}".format))
def test_a_secret_is_scrubbed_in_each_spelling(secret):
    data = {secret: [json.dumps(secret), (quote(secret, safe=""), 1, None)]}
    assert http.scrub(data, None, "", secret[:-1], secret) == {"[key]": ['"[key]"', ("[key]", 1, None)]}


def test_a_reference_is_resolved_within_its_schema():
    root = {"$defs": {"a/b ~": {"anyOf": [True, {"type": "null"}]}}, "title": "text"}
    assert schema.resolve(root, "#") is root
    assert schema.resolve(root, "#/$defs/a~1b%20~0/anyOf/1") == {"type": "null"}
    assert schema.resolve(root, "#/$defs/a~1b ~0/anyOf/0") is True
    for nothing in "#/title", "#/title/0", "#/$defs/a~1b ~0/anyOf/-1", "other.json#/$defs", "#anchor", "":
        assert schema.resolve(root, nothing) is None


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
