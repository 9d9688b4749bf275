"""A call that may have reached a server is never sent again, and one that cannot have is not lost."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

import modelhook
from modelhook import ToolCall
from modelhook_mcp import Server
from modelhook_mock import scripted

SCRIPT = Path(__file__).with_name("till_server.py")


class Till:
    def __init__(self, folder):
        self.effects, self.trouble = folder / "effects", folder / "trouble"
        self.command = [sys.executable, SCRIPT, self.effects]
        self.process = self.port = None
        self.effects.touch()

    @property
    def charges(self):
        return len(self.effects.read_text())

    def serve(self):
        if self.port is None:
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]
        self.stop()
        self.process = subprocess.Popen([*self.command, str(self.port)])
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return f"http://127.0.0.1:{self.port}/mcp"
            time.sleep(0.05)
        raise AssertionError("The server did not start.")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def till(tmp_path):
    till = Till(tmp_path)
    yield till
    till.stop()


def tools_of(server):
    return asyncio.run(server.list_tools())


def stopped(tools, kind, then="", **options):
    with pytest.raises(kind) as caught:
        modelhook.generate(scripted(ToolCall("charge", {"then": then})), "Pay.", tools=tools, **options)
    return caught.value


def resumed(tools, error):
    messages = modelhook.load_messages(modelhook.dump_messages(error.messages))
    return modelhook.generate(scripted("Done."), messages=messages, tools=tools).messages[-2].tool_results[0]


@pytest.mark.parametrize("over_http", [False, True])
def test_a_server_that_dies_after_acting_is_not_asked_again(till, over_http):
    with Server(url=till.serve()) if over_http else Server(*till.command) as server:
        error = stopped([server], modelhook.ToolFailed, "die")
        if over_http:
            till.serve()
        assert "may have taken effect" in resumed([server], error).text
    assert till.charges == 1


def test_a_call_that_is_cut_off_is_sent_again_only_if_it_is_repeatable(till):
    url = till.serve()
    for repeatable, charges in (False, 1), (["charge"], 2):
        till.effects.write_text("")
        with Server(url=url, repeatable=repeatable) as server:
            tools = tools_of(server)
            error = stopped(tools, modelhook.DeadlineError, "hang", timeout=2)
            assert (resumed(tools, error).is_error, till.charges) == (not repeatable, charges)

    till.effects.write_text("")
    with Server(url=url, timeout={"charge": 2}) as server:
        reply = modelhook.generate(
            scripted(ToolCall("charge", {"then": "hang"}), "Sorry."), "Pay.", tools=[server]
        )
    assert "may have taken effect" in reply.messages[-2].tool_results[0].text
    assert (reply.text, till.charges) == ("Sorry.", 1)


def test_a_call_to_a_server_that_did_not_start_runs_on_resuming(till):
    with closing(Server(*till.command)) as server:
        tools = tools_of(server)
        server.close()
        till.trouble.write_text("exit")
        failed = stopped(tools, modelhook.ToolFailed)
        assert "closed today" in str(failed)
        till.trouble.write_text("wait")
        late = stopped(tools, modelhook.DeadlineError, timeout=0.3)
        till.trouble.unlink()
        assert [resumed(tools, error).content for error in (failed, late)] == [1, 2]


def test_a_call_that_http_turned_away_runs_on_resuming(till):
    with Server(url=till.serve()) as server:
        tools, errors = tools_of(server), []
        for status in "401", "429", "502":
            till.trouble.write_text(status)
            errors.append(stopped(tools, modelhook.ToolFailed))
        till.trouble.unlink()
        till.stop()
        errors.append(stopped(tools, modelhook.ToolFailed))
        till.serve()
        # A gateway's 502 can come after the server has acted.
        assert [resumed(tools, error).is_error for error in errors] == [False, False, True, False]
    assert till.charges == 3
