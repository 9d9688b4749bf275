"""`modelhook serve`, in processes of its own."""

import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from serving import KEY, UiChat, site_at, until

SHOP = '''
import os
import modelhook

@modelhook.tool(confirm=True)
def pay() -> int:
    """Pay."""
    with open("paid", "a") as ledger:
        ledger.write("x")
    if os.environ.get("CRASH"):
        os._exit(1)
    return os.getpid()

async def _model(request):
    last = request.messages[-1]
    yield last.tool_results[0].text if last.role == "tool" else modelhook.ToolCall("pay")

modelhook.define_model("shop", "v1", _model, capabilities=modelhook.Capabilities(tools=True, multiturn=True))
'''
COMMAND = [sys.executable, "-m", "modelhook", "serve", "--port", "0"]
SERVE_SHOP = ["-m", "till=shop/v1", "-T", "shop.py", "--key", KEY]
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It stops the server with a signal.")


@pytest.fixture(autouse=True)
def _shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(SHOP)


@contextmanager
def command(*flags, **variables):
    with subprocess.Popen(
        [*COMMAND, *flags], stdout=subprocess.PIPE, text=True, env=os.environ | variables
    ) as process:
        try:
            url, key, history_key = re.search(
                r"(http://127.0.0.1:\d+)/#(?:key=(\w+)&)?history=(\w+)", process.stdout.readline()
            ).groups()
            with site_at(url, key or KEY) as site:
                site.printed_key, site.history_key = key, history_key
                yield site
        finally:
            process.send_signal(signal.SIGINT)


def test_it_makes_a_key_and_reads_the_settings():
    from modelhook_cli import settings

    settings.folder().mkdir(parents=True)
    (settings.folder() / "settings.toml").write_text('model = "quick"\n[aliases]\nquick = "mock/echo"\n')
    with command() as site:
        assert len(site.printed_key) >= 32
        for key, status in (site.printed_key, 403), (site.history_key, 200):
            assert site.http.get("/api/page/calls", headers={"x-history-key": key}).status_code == status
        assert site.chat("Hello", model="mock/echo").json()["choices"][0]["message"]["content"] == "Hello"
    assert [each.name for each in settings.folder().iterdir()] == ["settings.toml"]


def test_endless_headers_are_refused_and_a_large_body_is_not():
    with command(*SERVE_SHOP) as site:
        with socket.create_connection(("127.0.0.1", site.http.base_url.port), timeout=60) as client:
            client.sendall(b"GET /v1/models HTTP/1.1\r\nlong: ".ljust(256 * 1024 + 1, b"x"))
            assert b"The headers are larger than" in client.recv(1000)
        assert site.chat("x" * 2_000_000).json()["error"]["code"] == "approval_required"


def test_a_port_in_use_is_told_in_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["-m", "mock/echo", "--port", str(taken.getsockname()[1])]
        done = subprocess.run([*COMMAND, *flags], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r".*Cannot listen on 127.0.0.1.*\n", done.stderr)


def test_two_workers_behave_as_one():
    fresh = {"connection": "close"}
    with command(*SERVE_SHOP, "--workers", "2", "--approve", "pay") as site, ThreadPoolExecutor(4) as pool:
        assert site.printed_key is None
        replies = {}

        def ask(number):
            keyed = fresh | {"idempotency-key": str(number)}
            return site.chat(f"Pay {number}", keyed).json()["choices"][0]["message"]["content"]

        def both_have_answered():
            numbers = range(len(replies), len(replies) + 4)
            replies.update(zip(numbers, pool.map(ask, numbers), strict=True))
            return len(set(replies.values())) == 2

        until(both_have_answered)
        assert list(pool.map(ask, replies)) == list(replies.values())
    assert Path("paid").read_text() == "x" * len(replies)


def test_machines_on_one_postgresql_and_a_crash_inside_a_tool(real_postgres, tmp_path):
    from modelhook_history import History

    flags = [*SERVE_SHOP, "--store", real_postgres]
    with command(*flags, CRASH="1", MODELHOOK_HOME=str(tmp_path / "one")) as one, command(*flags) as two:
        chat = UiChat(two)
        chat.say("Pay")
        chat.answer(chat.tools()[0], True)
        chat.site = one
        with pytest.raises(httpx2.TransportError):
            chat.post()
        records = History(real_postgres).shared
        for key in records.find("serve/alive/"):  # in place of waiting for it to expire
            records.delete(key)
        chat.site = two
        chat.send()
    assert "may have taken effect" in chat.text
    assert Path("paid").read_text() == "x"
