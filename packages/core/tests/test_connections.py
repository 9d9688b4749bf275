"""How `modelhook.http` opens, reuses and closes connections, over HTTP and HTTPS."""

import asyncio
import gc
import gzip
import itertools
import select
import socket
import ssl
import threading
import tracemalloc
from base64 import b64encode
from contextlib import suppress

import psutil
import pytest
import sniffio
import trustme
from faulty import FaultyServer, Handler, stall, status

import modelhook
from modelhook import http
from modelhook.http import _clients, _exchange, _request

SEVEN = b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n7"
AUTHORITY = trustme.CA()
LOGIN = f"Basic {b64encode('me:pä@ss'.encode()).decode()}"


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "")


@pytest.fixture(autouse=True, params=["stock", "aiohttp"])
def transport(request, monkeypatch):
    """Each test runs on both transports, whichever way it calls."""
    monkeypatch.setattr(_clients, "is_driven", lambda loop: True)
    monkeypatch.setattr(_clients, "is_crowded", lambda: request.param == "aiohttp")
    return request.param


def serving(scheme):
    server = FaultyServer()
    server.default = status(200, b"1")
    if scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        AUTHORITY.issue_cert("127.0.0.1", "localhost", "other.localhost").configure_cert(context)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = server.url.replace("http", "https")
    return server


@pytest.fixture(params=["http", "https"])
def server(request):
    with serving(request.param) as server:
        yield server


async def fetch(url, body=None, **options):
    async with http.request(url, body, **options) as response:
        return await response.json()


def ports(server):
    return [each.client_address[1] for each in server.requests]


def open_to(server):
    connections = psutil.Process().net_connections()
    return [each for each in connections if each.raddr and each.raddr.port == server.server_port]


async def test_a_connection_is_used_again(server):
    assert [await fetch(server.url, {}) for _ in range(3)] == [1, 1, 1]
    assert len(set(ports(server))) == 1


@pytest.mark.parametrize(("end", "connections"), [(b"0\r\n\r\n", 1), (b"", 2)])
async def test_a_reply_that_was_not_read_to_its_end_reaches_no_later_request(server, end, connections):
    head = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
    server.actions.append(lambda handler: handler.wfile.write(head + b"2\r\n7\n\r\n2\r\n8\n\r\n" + end))
    async with http.request(server.url, {}) as response:
        assert await anext(response.lines()) == 7
    assert await fetch(server.url, {}) == 1
    assert len(set(ports(server))) == connections


@pytest.mark.parametrize("surplus", [b"\n", b"\r\n", SEVEN])
async def test_bytes_that_follow_a_reply_reach_no_later_request(server, surplus):
    server.actions.append(lambda handler: handler.wfile.write(SEVEN + surplus))
    assert [await fetch(server.url, {}) for _ in range(3)] == [7, 1, 1]


@pytest.mark.parametrize("parting", [b"", b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n"])
def test_an_idle_connection_that_the_server_gave_up_is_not_used(server, parting):
    idle, gone = threading.Event(), threading.Event()

    def answer_then_leave(handler):
        handler.answer(200, b"0")
        idle.wait(20)
        handler.wfile.write(parting)
        server.drop_connections()
        gone.set()

    server.actions.append(answer_then_leave)
    modelhook.run_sync(fetch(server.url, {}))
    idle.set()
    gone.wait(20)
    assert modelhook.run_sync(fetch(server.url, {})) == 1
    assert len(set(ports(server))) == 2


async def test_an_idle_connection_expires(server, monkeypatch, transport):
    monkeypatch.setattr(_clients, "IDLE_SECONDS", 0.05)
    await fetch(server.url, {})
    await asyncio.sleep(0.1)
    async with asyncio.timeout(20):
        while transport == "aiohttp" and open_to(server):  # the other closes it at the next request
            await asyncio.sleep(0.05)
    assert await fetch(server.url, {}) == 1
    assert len(set(ports(server))) == 2


async def test_a_burst_leaves_few_connections(monkeypatch):
    monkeypatch.setattr(_clients, "MOST_IDLE", 4)
    monkeypatch.setattr(_clients, "SURPLUS_SECONDS", 0.01)
    together = threading.Barrier(20, timeout=20)
    with serving("http") as server:
        server.actions += [lambda handler: handler.answer(200, b"%d" % together.wait())] * 20
        assert sorted(await asyncio.gather(*(fetch(server.url) for _ in range(20)))) == list(range(20))
        async with asyncio.timeout(10):
            while len(open_to(server)) > 4:
                await asyncio.sleep(0.05)
        assert await fetch(server.url) == 1


async def test_a_cookie_does_not_reach_the_next_request(server):
    server.default = status(200, b"1", {"set-cookie": "user=first"})
    assert [await fetch(server.url.replace("127.0.0.1", "localhost")) for _ in range(2)] == [1, 1]
    assert server.requests[1].headers["cookie"] is None


@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
def test_a_loop_that_ends_leaves_no_connection(server, library):
    async def several():
        return await asyncio.gather(*(fetch(server.url.replace("127.0.0.1", "localhost")) for _ in range(5)))

    assert pytest.importorskip(library).run(several()) == [1] * 5
    assert not open_to(server)


def test_a_loop_that_ends_just_after_a_stream_was_left_leaves_no_connection(server):
    done = threading.Event()
    server.default = lambda handler: (handler.chunks([b"1\n"], end=False), done.wait(20))

    async def leave():
        async with http.request(server.url, {}) as response:
            return await anext(response.lines())

    assert asyncio.run(leave()) == 1
    assert not open_to(server)
    done.set()


def test_a_sync_call_works_on_a_thread_that_trio_has_claimed(server, monkeypatch):
    monkeypatch.setattr(sniffio.thread_local, "name", "trio")
    assert modelhook.run_sync(fetch(server.url, {})) == 1


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # asyncio's, for closing a loop so
def test_a_loop_that_was_closed_without_shutting_down_leaves_no_connection(server):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(fetch(server.url, {}))
    loop.close()
    assert asyncio.run(fetch(server.url, {})) == 1
    gc.collect()
    assert not open_to(server)


def test_a_request_cancelled_at_any_step_leaves_no_connection(server):
    async def cancel_after(steps):
        task = asyncio.create_task(fetch(server.url, {}))
        for _ in range(steps):
            await asyncio.sleep(0 if steps < 12 else 0.0005)
        task.cancel()
        await asyncio.wait([task])
        assert await fetch(server.url, {}) == 1
        return task.cancelled()

    for steps in itertools.count():
        cancelled = asyncio.run(cancel_after(steps))
        assert not open_to(server)
        if not cancelled:
            break


async def test_a_silent_server_is_given_up(server, monkeypatch):
    monkeypatch.setattr(_exchange, "SILENCE_SECONDS", 0.05)
    server.default = stall
    with pytest.raises(modelhook.DeadlineError, match="sent nothing"):
        await fetch(server.url, {})


@pytest.mark.parametrize(("scheme", "error"), [("http", "DeadlineError"), ("https", "NetworkError")])
async def test_a_server_that_reads_nothing_is_given_up(monkeypatch, scheme, error):
    monkeypatch.setattr(_exchange, "SILENCE_SECONDS" if scheme == "http" else "CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(getattr(modelhook, error)):
        await fetch(f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}", [http.Base64(bytes(30_000_000))])


async def test_a_refusal_in_the_middle_of_an_upload_is_read(server, transport):
    if transport == "stock":
        pytest.skip("httpcore reads only once the upload has ended or failed.")
    done = threading.Event()

    class Refusing(Handler):
        def do_POST(self):
            self.answer(413, b'{"error": "too large"}', {"connection": "close"})
            done.wait(20)  # it neither reads on nor hangs up

    server.RequestHandlerClass = Refusing
    with pytest.raises(modelhook.ProviderError, match="413: too large"):
        await asyncio.wait_for(fetch(server.url, [http.Base64(bytes(30_000_000))]), 10)
    done.set()


async def test_a_server_that_hangs_up_during_an_upload_leaves_the_log_quiet(server, caplog):
    class HangingUp(Handler):
        do_POST = Handler.reset

    server.RequestHandlerClass = HangingUp
    with pytest.raises(modelhook.NetworkError):
        await fetch(server.url, [http.Base64(bytes(30_000_000))])
    assert not caplog.records


@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
@pytest.mark.parametrize("count", [300, 700])
def test_a_slow_reader_gets_all_that_came_before_the_server_closed(server, library, count, transport):
    if (library, transport) == ("uvloop", "aiohttp") and server.url.startswith("https"):
        pytest.skip("uvloop's TLS drops what it holds if it is paused at the end, which is a NetworkError.")

    def answer(handler):
        handler.chunks([b'"%s"\n' % (b"x" * 1000)] * count)
        handler.close_connection = True

    async def read():
        async with http.request(server.url, {}) as response:
            await asyncio.sleep(0.1)
            return [line async for line in response.lines()]

    server.default = answer
    assert len(pytest.importorskip(library).run(read())) == count


async def test_a_slow_reader_holds_the_server_back(server):
    line, count = b'"%s"\n' % (b"x" * 100_000), 400
    server.default = lambda handler: handler.chunks(itertools.repeat(line, count))
    tracemalloc.start()
    try:
        async with http.request(server.url, {}) as response:
            await asyncio.sleep(0.3)
            assert sum([1 async for _ in response.lines()]) == count
        assert tracemalloc.get_traced_memory()[1] < len(line) * count / 4
    finally:
        tracemalloc.stop()
    server.default = status(200, b"1")
    assert await fetch(server.url, {}) == 1


async def test_a_body_that_ends_with_its_connection_is_read(server):
    def until_closed(handler):
        handler.start(200, {"Connection": "close", "X-Note": "é"})
        handler.wfile.write(b"[1, 2]")

    server.default = until_closed
    async with http.request(server.url, {}) as response:
        assert await response.json() == [1, 2]
        assert response.headers["x-note"] == response.headers.get("X-NOTE") == "é"


@pytest.mark.parametrize("size", [1, 7, 1000])
async def test_gzip_is_read_however_it_is_cut(server, size):
    packed = gzip.compress(b'1\n"' + b"x" * 3_000_000, 9) + gzip.compress(b'"\n3\n')

    def answer(handler):
        handler.start(200, {"content-encoding": "gzip", "transfer-encoding": "chunked"})
        pieces = [packed[start : start + size] for start in range(0, len(packed), size)]
        handler.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in [*pieces, b""]))

    server.default = answer
    async with http.request(server.url, {}) as response:
        assert [each async for each in response.lines()] == [1, "x" * 3_000_000, 3]


async def test_gzip_that_is_broken_or_past_the_limit_is_refused(server, monkeypatch):
    monkeypatch.setattr(_request, "MAX_REPLY_BYTES", 1 << 20)
    for body, error in (b"plain", "NetworkError"), (gzip.compress(bytes(5_000_000)), "MalformedReplyError"):
        server.default = status(200, body, {"content-encoding": "gzip"})
        with pytest.raises(getattr(modelhook, error)):
            await fetch(server.url, {})


async def test_a_url_and_headers_are_sent_as_http_wants_them(server):
    url = server.url.replace("://", "://me:pä%40ss@") + "/a b/é%2F:c?q=x y#part"
    await fetch(url, {}, headers={"Content-Type": "application/x-own", "X-Padded": " a "})
    [sent] = server.requests
    assert sent.path == "/a%20b/%C3%A9%2F:c?q=x%20y"
    assert sent.headers.get_all("content-type") == ["application/x-own"]
    assert sent.headers["host"] == f"127.0.0.1:{server.server_port}"
    assert (sent.headers["authorization"], sent.headers["x-padded"]) == (LOGIN, "a")


def as_proxy(proxy, target, first=b""):
    """Makes a server open tunnels, which all lead to `target`."""

    class Tunnelling(Handler):
        def do_CONNECT(self):
            proxy.requests.append(self)
            self.close_connection = True
            if self.headers["proxy-authorization"] != LOGIN:
                return self.answer(407, b"")
            with socket.create_connection(target.server_address) as far, suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + first)
                other = {far: self.connection, self.connection: far}
                while data := (near := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[near].sendall(data)

    proxy.RequestHandlerClass = Tunnelling
    return proxy


async def test_https_goes_through_a_tunnel_that_alone_sees_the_login(server, monkeypatch):
    with serving("https") as target:
        proxy = as_proxy(server, target)
        monkeypatch.setenv("https_proxy", proxy.url.replace("://", "://me:pä%40ss@"))
        for _ in range(2):
            assert await fetch("https://other.localhost/x", {}, headers={"key": "private"}) == 1
    [tunnel] = proxy.requests
    assert (tunnel.path, tunnel.headers["key"]) == ("other.localhost:443", None)
    assert [each.headers["proxy-authorization"] for each in target.requests] == [None, None]


async def test_a_tunnel_checks_the_name_on_the_certificate(monkeypatch):
    with serving("http") as proxy, serving("https") as target:
        monkeypatch.setenv("https_proxy", as_proxy(proxy, target).url.replace("://", "://me:pä%40ss@"))
        with pytest.raises(modelhook.NetworkError, match="No secure connection"):
            await fetch("https://third.localhost/x", {})
    assert not target.requests


def test_what_comes_before_the_handshake_is_never_taken_for_a_secure_reply(monkeypatch):
    with serving("http") as proxy, serving("https") as target:
        url = as_proxy(proxy, target, first=SEVEN).url
        monkeypatch.setenv("https_proxy", url.replace("://", "://me:pä%40ss@"))
        assert asyncio.run(fetch("https://other.localhost/x", {})) == 1


async def test_a_proxy_that_refuses_is_named_without_its_password(server, monkeypatch):
    monkeypatch.setenv("all_proxy", as_proxy(server, None).url.replace("://", "://me:wrong@"))
    monkeypatch.setenv("https_proxy", "")
    with pytest.raises(modelhook.NetworkError, match=r"Proxy.*407") as caught:
        await fetch("https://other.localhost/x", {})
    assert "wrong" not in str(caught.value)
    async with asyncio.timeout(20):
        while open_to(server):  # aiohttp waits for the proxy to end TLS
            await asyncio.sleep(0.05)


async def test_http_goes_to_a_proxy_by_its_full_ascii_url(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.replace("://", "://me:pä%40ss@"))
    assert await fetch("http://Straße.localhost:81/x", {}) == 1
    assert server.requests[0].path == "http://xn--strae-oqa.localhost:81/x"
    assert server.requests[0].headers["proxy-authorization"] == LOGIN


@pytest.mark.parametrize(("proxy", "cause"), [("socks5://me:secret@x", "SOCKS"), ("me:secret@x:y", "_PROXY")])
async def test_a_proxy_that_cannot_be_used_is_refused(monkeypatch, proxy, cause):
    monkeypatch.setenv("http_proxy", proxy)
    with pytest.raises(modelhook.ConfigError, match=cause) as caught:
        await fetch("http://other.localhost/x", {})
    assert "secret" not in str(caught.value)
