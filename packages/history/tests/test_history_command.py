import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cli_harness import cli, posix_only, site  # noqa: F401

import modelhook
from modelhook_history import History
from modelhook_mock import scripted


@pytest.fixture(autouse=True)
def _closed():
    yield
    History().close()


def as_json(*args):
    return json.loads(cli("history", *args, "--json").stdout)


def test_nothing_is_stored_until_history_is_on():
    cli("run", "-m", "mock/echo", "Before")
    assert "modelhook history on" in cli("history").stderr
    assert "modelhook history on" in cli("run", "-c", "More").stderr
    assert History().location in cli("history", "on").stderr
    assert not Path(History().location).exists()
    cli("run", "-m", "mock/echo", "After")
    assert [each["prompt"] for each in as_json("list")] == ["After"]
    cli("history", "off")
    assert "history/" not in cli("config", "list").stdout


def test_continuing_searching_and_deleting():
    cli("history", "on")
    cli("run", "-m", "mock/echo", "Capital of Peru?")
    cli("run", "-c", "And of Chile?")
    [first] = as_json("search", "peru", "--since", "1h", "-m", "mock/echo")
    assert first["id"][:10] in cli("history", "list").stdout
    assert [each["role"] for each in as_json("show")["messages"]] == ["user", "model"] * 2
    assert "  Capital of Peru?" in cli("history", "show", first["id"][:6]).stdout
    assert as_json("usage")[0]["requests"] == 2
    assert cli("history", "usage").stdout.splitlines()[-1].split()[:2] == ["total", "2"]
    for refused in ([], ["--all"], [first["id"]], ["nothing"], ["--since", "soon"], ["--text", "", "-y"]):
        cli("history", "delete", *refused)
        assert len(as_json("list")) == 2
    assert as_json("delete", first["id"], "--later") == {"deleted": 2}


def test_stored_text_cannot_act_on_the_terminal():
    text = "\x1b]0;title\x07\u202eword"
    model = scripted(modelhook.ToolCall(text, {text: text}), text)
    modelhook.generate(
        model,
        text,
        tools=[modelhook.tool(lambda: 1, name="t")],
        name=text,
        metadata={text: text},
        middleware=[History()],
    )
    for command in (["list"], ["show"], ["show", "--json"]):
        shown = cli("history", *command).stdout
        assert "word" in shown
        assert not {"\x1b", "\x07", "\u202e"} & set(shown)


def test_the_database_is_not_imported_before_the_answer_and_a_failure_keeps_the_answer():
    cli("history", "on")
    Path(History().location).write_text("This is not a database. " * 100)
    code = """
import sys, modelhook, modelhook_cli
async def answer(request):
    yield str({"peewee", "sqlite3", "psycopg", "filelock"} & sys.modules.keys())
modelhook.define_model("test", "imports", answer)
modelhook_cli.main(["run", "-m", "test/imports", "Hello"])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.strip()) == (0, "set()")
    assert done.stderr.startswith("This call was not recorded.")


@posix_only
def test_continuing_after_a_kill_does_not_run_the_tool_again():
    Path("tools.py").write_text('''
import os, modelhook

def pay():
    """Pay."""
    print("paid", file=open("effects", "a"), flush=True)
    os.kill(os.getpid(), 9)

async def _answer(request):
    results = request.messages[-1].tool_results
    yield results[0].text if results else modelhook.ToolCall("pay")
''')
    Path("run.py").write_text("""
import modelhook, modelhook_cli, tools
can = modelhook.Capabilities(multiturn=True, tools=True)
modelhook.define_model("test", "payer", tools._answer, capabilities=can)
modelhook_cli.main()
""")
    cli("history", "on")
    for arguments in (["-m", "test/payer", "Pay"], ["-c"]):
        command = [sys.executable, "run.py", "run", "-T", "tools.py", *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert "may have taken effect" in done.stdout, done.stderr
    assert Path("effects").read_text() == "paid\n"


@posix_only
def test_a_waiting_tool_runs_once_however_many_continue_it():
    Path("tools.py").write_text('''
import os, sys, typing, pydantic, modelhook

def _ready(amount):
    print("ready", file=sys.stderr, flush=True)
    os.read(int(os.environ["GO"]), 1)
    return amount

def pay(amount: typing.Annotated[int, pydantic.AfterValidator(_ready)]):
    """Pay."""
    print("paid", file=open("effects", "a"), flush=True)

async def _answer(request):
    yield "Done." if request.messages[-1].tool_results else modelhook.ToolCall("pay", {"amount": 5})
''')
    Path("run.py").write_text("""
import modelhook, modelhook_cli, tools
can = modelhook.Capabilities(multiturn=True, tools=True)
modelhook.define_model("test", "payer", tools._answer, capabilities=can)
modelhook_cli.main()
""")
    cli("history", "on")
    go, release = os.pipe()

    def waiting(*arguments):
        command = [sys.executable, "run.py", "run", "-T", "tools.py", *arguments]
        streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "pass_fds": [go]}
        process = subprocess.Popen(command, env=os.environ | {"GO": str(go)}, text=True, **streams)
        assert "ready\n" in process.stderr
        return process

    with waiting("-m", "test/payer", "Pay") as first:
        refusals = [cli("run", "-c").stderr]
        first.kill()
    [killed] = as_json("list")
    with waiting("-c") as second:
        refusals.append(cli("run", "--cid", killed["id"]).stderr)
        os.close(release)
        second.communicate()
    os.close(go)
    assert ["still in that call" in each for each in refusals] == [True, True]
    assert "resumed already" in cli("run", "--cid", killed["id"]).stderr
    assert Path("effects").read_text() == "paid\n"
