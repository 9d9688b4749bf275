import asyncio
import gc
import importlib.util
import os
import pickle
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

import mcp
import pytest
import uvicorn
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import PlainTextResponse

import modelhook
from modelhook import Tool, ToolCall
from modelhook_mcp import Server, from_text
from modelhook_mcp._mapping import tool_names
from modelhook_mock import scripted

SCRIPT = Path(__file__).with_name("shop_server.py")
KEY = "key-0123456789"
posix = pytest.mark.skipif(sys.platform == "win32", reason="Uses signals or fork.")


def use(server, name, arguments=None, call=modelhook.generate, **options):
    reply = call(scripted(ToolCall(name, arguments or {}), "Done."), "Go.", tools=[server], **options)
    return reply.messages[-2].tool_results[0]


def names(server):
    return [tool.name for tool in asyncio.run(server.list_tools())]


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def eventually(condition):
    end = time.monotonic() + 20
    while not condition() and time.monotonic() < end:
        time.sleep(0.02)
    return condition()


@pytest.fixture(scope="module")
def shop():
    with Server(sys.executable, SCRIPT, env={"SHOP": "open"}) as server:
        yield server


@contextmanager
def serving(port=0):
    spec = importlib.util.spec_from_file_location("shop_server", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    app = module.server.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", f"Bearer {KEY}".encode()) in scope["headers"]
        await (app if allowed else PlainTextResponse("No.", 401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", port)) as listener:
        web = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1, ws="none"))
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        try:
            assert eventually(lambda: web.started)
            yield listener.getsockname()[1]
        finally:
            web.should_exit = True
            thread.join()


def remote(port, **options):
    return Server(url=f"http://127.0.0.1:{port}/mcp", headers={"authorization": f"Bearer {KEY}"}, **options)


@pytest.fixture(scope="module")
def port():
    with serving() as port:
        yield port


@pytest.fixture(params=["stdio", "http"])
def server(request):
    if request.param == "stdio":
        yield request.getfixturevalue("shop")
    else:
        with remote(request.getfixturevalue("port")) as server:
            yield server


def test_a_tool_runs_in_every_calling_style(server, call):
    assert use(server, "order", {"id": 7}, call).content == {"id": 7, "status": "shipped"}


def test_every_page_of_the_listing_reaches_the_model(server):
    model = scripted("Hi.")
    modelhook.generate(model, "Hi.", tools=[server, server])
    tools = model.requests[0].tools
    assert " ".join(tool.name for tool in tools) == "order pid variable photo papers refuse crash log_add"
    assert tools[0].description == "Look up an order."
    assert tools[0].parameters["required"] == ["id"]


def test_a_large_image_arrives_as_media(server):
    result = use(server, "photo", {"copies": 8000})
    assert result.content == "The parcel."
    assert [(each.mime_type, len(each.data)) for each in result.media] == [("image/png", 264 * 8000)]


def test_resources_and_structured_data_are_all_kept(shop):
    result = use(shop, "papers")
    assert result.content == {"text": "Fragile\n[terms](shop://terms)", "data": {"count": 3}}
    assert result.media == (modelhook.Media("application/pdf", b"%PDF"),)


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("refuse", {}, "Out of stock."),
        ("refuse", {"protocol": True}, "No such shelf."),
        ("order", {"id": "x"}, "Invalid arguments"),
    ],
)
def test_errors_go_back_to_the_model(server, name, arguments, text):
    result = use(server, name, arguments)
    assert result.is_error
    assert text in result.content


def test_one_session_serves_threads_and_event_loops(shop):
    def ask(*args, **options):
        return asyncio.run(modelhook.agenerate(*args, **options))

    with ThreadPoolExecutor(8) as pool:
        pids = set(pool.map(lambda call: use(shop, "pid", call=call).content, [ask, modelhook.generate] * 8))
    assert len(pids) == 1


def test_the_server_gets_only_the_variables_given(monkeypatch):
    monkeypatch.setenv("PRIVATE", "yes")
    with from_text(f"SHOP='open late' {shlex.join([sys.executable, str(SCRIPT)])}") as server:
        assert use(server, "variable", {"name": "SHOP"}).content == "open late"
        assert use(server, "variable", {"name": "PRIVATE"}).content == "unset"


def test_calls_run_in_order_and_a_deadline_cancels_one_on_the_server(shop):
    with pytest.raises(modelhook.DeadlineError):
        use(shop, "log_add", {"self": "late", "seconds": 60}, timeout=2)
    calls = [ToolCall("log_add", {"self": "a", "seconds": 0.2}), ToolCall("log_add", {"self": "b"})]
    reply = modelhook.generate(scripted(calls, "Done."), "Go.", tools=[shop])
    assert reply.messages[-2].tool_results[1].content == ["cancelled", "a", "b"]


def test_only_and_prefix_choose_and_rename(port):
    with remote(port, only=["order", "log/add"], prefix="shop_") as server:
        assert names(server) == ["shop_order", "shop_log_add"]
        assert use(server, "shop_order", {"id": 1}).content["id"] == 1
        assert use(server, "pid").is_error


@pytest.mark.parametrize("confirm", [True, ["log/add"], lambda call: call.name == "log_add"])
def test_confirm_holds_a_call_until_it_is_approved(port, confirm):
    with remote(port, confirm=confirm) as server:
        with pytest.raises(modelhook.ApprovalRequired):
            use(server, "log_add", {"self": "held"})
        assert "held" not in use(server, "log_add", {"self": "ok"}, approve=lambda call: True).content


@pytest.mark.parametrize("option", ["only", "confirm", "repeatable", "timeout"])
def test_a_misspelt_tool_name_is_refused(port, option):
    with (
        remote(port, **{option: {"ordr": 1}}) as server,
        pytest.raises(modelhook.ConfigError, match="'ordr'"),
    ):
        names(server)


@settings(derandomize=True, deadline=None)
@given(
    st.sets(st.text("a1_/ .天\n", max_size=3) | st.text(min_size=126, max_size=130)),
    st.text("a1/", max_size=2),
)
def test_any_names_become_distinct_valid_names(listed, prefix):
    mapped = tool_names(listed, prefix)
    assert len({Tool(name).name for name in mapped.values()}) == len(listed)
    assert tool_names(["a.b", "a_b", "a/b"], "")["a_b"] == "a_b"


@posix
async def test_a_crash_stops_the_run_and_the_next_call_restarts_the_server():
    async with Server(sys.executable, SCRIPT) as server:
        with pytest.raises(modelhook.ToolFailed, match="the disk is full"):
            use(server, "crash")
        pid = use(server, "pid").content
    assert not is_running(pid)


@posix
def test_a_server_that_dies_while_the_model_thinks_is_started_again(shop):
    (tool,) = [each for each in asyncio.run(shop.list_tools()) if each.name == "pid"]
    pid = use(tool, "pid").content
    os.kill(pid, 9)
    assert eventually(shop._session()._connection.clues.has_exited)
    assert use(tool, "pid").content != pid


def test_a_pattern_that_python_cannot_read_is_left_to_the_server(shop):
    (tool,) = [each for each in asyncio.run(shop.list_tools()) if each.name == "variable"]
    assert tool.parameters["properties"]["name"]["description"] == r"It must match ^\p{L}+$"
    assert [use(tool, "variable", {"name": name}).is_error for name in ("é", "1")] == [False, True]


def test_a_command_line_may_name_the_home_folder():
    assert from_text("python ~/shop.py")._target.words == ("python", os.path.expanduser("~/shop.py"))


def test_a_restarted_http_server_is_found_again():
    with serving() as port:
        server = remote(port)
        assert names(server)
    with pytest.raises(modelhook.NetworkError, match=f"127.0.0.1:{port} has stopped or cannot be reached"):
        names(server)
    with serving(port), server:
        assert use(server, "order", {"id": 1}).content["id"] == 1


def test_a_call_on_a_session_that_the_server_forgot_is_sent_on_a_new_one(monkeypatch):
    monkeypatch.setattr(mcp, "Client", partial(mcp.Client, mode="legacy"))  # only that protocol has sessions
    with serving() as port:
        server = remote(port)
        order, *_ = asyncio.run(server.list_tools())
    with serving(port), server:
        assert use(order, "order", {"id": 1}).content["id"] == 1


@posix
def test_a_pickled_copy_has_its_own_process_which_ends_when_it_is_dropped(shop):
    copy = pickle.loads(pickle.dumps(shop))
    pid = use(copy, "pid").content
    assert pid != use(shop, "pid").content
    del copy
    assert eventually(lambda: gc.collect() is None or not is_running(pid))


@posix
def test_exit_ends_a_stubborn_process_and_a_forked_child_leaves_it_alone():
    stubborn = f"import runpy, time; runpy.run_path({str(SCRIPT)!r}, run_name='__main__'); time.sleep(60)"
    program = f"""
import os, sys, modelhook, modelhook_mcp, modelhook_mock
server = modelhook_mcp.Server(sys.executable, "-c", {stubborn!r})
def show():
    model = modelhook_mock.scripted(modelhook.ToolCall("pid"), "Done.")
    print(modelhook.generate(model, "Go.", tools=[server]).messages[-2].parts[0].content, flush=True)
show()
if os.fork():
    os.wait()
show()
"""
    done = subprocess.run(
        [sys.executable, "-W", "ignore:This process", "-c", program],
        capture_output=True,
        text=True,
        timeout=60,
    )
    first, child, again = map(int, done.stdout.split())
    assert first == again != child
    assert not is_running(first)
    assert not is_running(child)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_missing_command_is_named():
    with pytest.raises(modelhook.ConfigError, match="no-such-program could not be started"):
        names(Server("no-such-program"))


def test_a_server_that_fails_to_start_is_quoted_without_its_key():
    fail = "import os, sys; sys.exit('\\x1b[2J bad key ' + os.environ['KEY'])"
    with pytest.raises(modelhook.NetworkError, match=r"wrote: \[2J bad key \[key\]"):
        names(Server(sys.executable, "-c", fail, env={"KEY": KEY}))


def test_a_silent_program_times_out():
    with pytest.raises(modelhook.DeadlineError, match="start_timeout"):
        names(Server(sys.executable, "-c", "import sys; sys.stdin.read()", start_timeout=0.2))


def test_http_refusals_are_typed_and_show_no_key(port):
    server = Server(url=f"http://127.0.0.1:{port}/mcp?key={KEY}", headers={"x-key": KEY})
    with pytest.raises(modelhook.AuthError, match="401") as caught:
        names(server)
    assert KEY not in f"{caught.value!r} {server!r} {Server('run', KEY, env={'KEY': KEY})!r}"
    with pytest.raises(modelhook.NotFoundError, match="Check url="):
        names(Server(url=f"http://127.0.0.1:{port}/wrong", headers={"authorization": f"Bearer {KEY}"}))


@pytest.mark.parametrize(
    "make",
    [
        Server,
        lambda: Server(["run", "it"]),
        lambda: Server("http://127.0.0.1/mcp"),
        lambda: Server("run", url="http://127.0.0.1/mcp"),
        lambda: Server("run", headers={}),
        lambda: Server("run", env={"KEY": None}),
        lambda: Server("run", only="order"),
        lambda: Server("run", start_timeout=0),
        lambda: Server("run", timeout="5"),
        lambda: Server("run", timeout={"order": 0}),
        lambda: Server("run", repeatable="order"),
        lambda: Server(url="127.0.0.1/mcp"),
        lambda: Server(url="http://127.0.0.1/mcp", headers={"key": "a\nb"}),
        lambda: from_text(" "),
        lambda: from_text("run 'it"),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(modelhook.ConfigError):
        make()


def test_the_entry_point_takes_a_url():
    make = entry_points(group="modelhook.toolsets")["mcp"].load()
    assert repr(make(" http://[::1]:8000/mcp ")) == "Server(http://[::1]:8000)"


def test_a_published_server_works(absent):
    uv = shutil.which("uv") or absent("uv is not installed.")
    command = [uv, "tool", "run", "mcp-server-time==2026.10.19"]
    if subprocess.run([*command, "--help"], capture_output=True, timeout=120).returncode:
        absent("mcp-server-time could not be installed.")
    with Server(*command, env=dict(os.environ)) as server:
        zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
        assert "T21:00:00+09:00" in use(server, "convert_time", {"time": "12:00", **zones}).text
        assert use(server, "get_current_time", {"timezone": "Nowhere/Land"}).is_error
