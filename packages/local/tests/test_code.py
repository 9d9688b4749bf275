import asyncio
import os
import pickle
import subprocess
import sys

import pytest

import modelhook
from modelhook_local import CodeExecution, FileSearch, UrlContext


def run(code, **limits):
    return asyncio.run(CodeExecution(**limits).run(code)).content


@pytest.mark.parametrize("name", ["code_execution", "local/code_execution"])
def test_a_model_without_the_built_in_gets_the_local_one(use, call, name):
    result, _ = use(name, "code_execution", {"code": "print(6 * 7)"}, call=call)
    assert (result.content, result.is_error) == ({"outcome": "ok", "output": "42\n"}, False)


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("'error: none found'", "error: none found\n"),
        ("2 ** 70", "1180591620717411303424\n"),
        ("print('天 é', end='')", "天 é"),
        ("print(12, end=''); 7", "12\n7\n"),
        ("import sys; print('a'); print('b', file=sys.stderr)", "a\nb\n"),
        ("import math, statistics, decimal, datetime, re, json; print(statistics.mean([1, 2]))", "1.5\n"),
        pytest.param("x = 1\n" * 50_000 + "print(x)", "1\n", id="long"),
    ],
)
def test_the_output_is_what_was_printed_and_the_last_value(code, output):
    assert run(code) == {"outcome": "ok", "output": output}


@pytest.mark.parametrize(
    "code", ["```python\nprint(42)\n```", "\n```\r\n6 * 7\r\n```\n", "\n    x = 42\n    print(x)"]
)
def test_fenced_or_indented_code_runs(code):
    assert run(code) == {"outcome": "ok", "output": "42\n"}


@pytest.mark.parametrize("code", ["", "result = 6 * 7"])
def test_code_that_shows_nothing_is_told_to_print(code):
    content = run(code)
    assert (content["outcome"], content["output"]) == ("ok", "")
    assert "print()" in content["note"]


def test_a_missing_module_is_answered_with_those_that_exist():
    modules = run("import numpy")["note"].rpartition(": ")[2].rstrip(".")
    assert run(f"import {modules}\nmath.floor(1.5)") == {"outcome": "ok", "output": "1\n"}


def test_an_exception_goes_to_the_model_with_what_was_printed(use):
    result, _ = use("code_execution", "code_execution", {"code": "print('first')\n1 / 0"})
    assert result.is_error
    assert result.content["outcome"] == "failed"
    assert result.content["output"].startswith("first\nTraceback")
    assert "ZeroDivisionError" in result.content["output"]


@pytest.mark.parametrize(
    "code",
    [
        "print(open(PATH).read())",
        "open(PATH, 'w').write('changed')",
        "import pathlib; print(pathlib.Path(PATH).read_text())",
        "import os; print(os.environ['PRIVATE'])",
        "import socket",
        "import subprocess",
        "import urllib.request",
        "def broken(:",
    ],
)
def test_files_variables_and_the_network_are_out_of_reach(code, tmp_path, monkeypatch):
    file = tmp_path / "note.txt"
    file.write_text("hush")
    monkeypatch.setenv("PRIVATE", "hush")
    content = run(f"PATH = {str(file)!r}\n{code}")
    assert content["outcome"] == "failed"
    assert "hush" not in content["output"]
    assert file.read_text() == "hush"


@pytest.mark.parametrize("wait", ["while True: pass", "import time; time.sleep(60)"])
def test_time_is_limited(wait):
    content = run(f"print('begun')\n{wait}", timeout=0.5)
    assert content == {"outcome": "timeout", "output": "begun\nStopped: the code ran for more than 0.5 s."}


def test_memory_is_limited():
    assert (
        "MemoryError"
        in run("x = []\nwhile True: x.append('a' * 999 + str(len(x)))", max_memory=10**7)["output"]
    )


@pytest.mark.parametrize(
    "flood", ["while True: print('x')", "while True: print('x', file=sys.stderr)", "'x' * 10**7"]
)
def test_output_is_limited(flood):
    content = run(f"import sys\n{flood}", max_output=1000)
    assert content["outcome"] == "failed"
    assert content["output"].endswith("passed 1000 bytes. Print less.")
    assert len(content["output"]) < 1100
    assert run("print('x' * 999)", max_output=1000)["outcome"] == "ok"


def test_the_deadline_of_the_call_ends_the_sandbox(use, call, processes):
    with pytest.raises(modelhook.DeadlineError):
        use(CodeExecution(timeout=60), "code_execution", {"code": "while True: pass"}, call=call, timeout=0.3)
    assert processes[0].wait(10) != 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
def test_it_works_after_a_fork():
    program = """
import asyncio, os, modelhook_local
def show():
    print(asyncio.run(modelhook_local.code_execution.run("print(1)")).content["output"], end="", flush=True)
show()
os.wait() if os.fork() else show()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=30) == "1\n1\n"


def test_settings_pickle():
    tools = [CodeExecution(timeout=1), UrlContext(allow_networks=["127.0.0.1"])]
    assert pickle.loads(pickle.dumps(tools)) == tools


@pytest.mark.parametrize(
    "make",
    [
        lambda: CodeExecution(timeout=0),
        lambda: CodeExecution(timeout=float("nan")),
        lambda: CodeExecution(max_memory=1e9),
        lambda: UrlContext(max_bytes=None),
        lambda: UrlContext(allow_networks="127.0.0.1"),
        lambda: UrlContext(allow_networks=["localhost"]),
        lambda: FileSearch([]),
        lambda: FileSearch(""),
        lambda: FileSearch(None),
        lambda: FileSearch("no such folder"),
        lambda: FileSearch(".", max_results=0),
        lambda: FileSearch(".").search(None),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(modelhook.ConfigError):
        make()
