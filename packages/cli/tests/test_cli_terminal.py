import io
import re
import subprocess
from pathlib import Path

import pytest
from cli_harness import posix_only, site, terminal  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

from modelhook_cli._terminal.markdown import MarkdownView

TOOL = """
import modelhook

@modelhook.tool(confirm=True)
def send(text: str) -> str:
    open("sent", "w").close()
    return "sent \\x1b]0;title\\x07"
"""


def rendered(*deltas):
    view = MarkdownView(out := io.StringIO())
    for delta in deltas:
        view.write(delta)
    view.settle()
    return re.sub(r" +\n", "\n", out.getvalue())


@pytest.fixture(autouse=True)
def _plain_console(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("# A **b**\n- c `d`\n2. *e*\n> f", "A b\n• c d\n2. e\n▌ f"),
        ("[here](https://a.test/x)", "here (https://a.test/x)"),
        ("List<String> <b>x</b> [red]y[/red] :smile: &#x202e; a_b_c 2 * 3 * 4", None),
        ("````md\n```\n# **kept**\n\n```\n````", None),
        ("```python\n" + "x = 1; " * 30 + "y\n```", None),
        ("| not | a table", None),
        ("2*3*4 = a**2*b**2, in __init__.py and src/**/*.py, or *.py and x.*", None),
        (r"C:\Users\_x\*.txt \\server \(x\) \[y\] \d+\.", None),
        ("**Note:** (*so*), **f(x)**.", "Note: (so), f(x)."),
        ("a\x1b[2J\rb\u202e", "a\\x1b[2J\\rb\\u202e"),
    ],
)
def test_markdown_is_styled_and_no_text_is_lost(source, shown):
    assert rendered(source) == f"{shown or source}\n"


def test_a_table_keeps_long_and_extra_cells():
    shown = rendered(f"| a | b |\n|---|---|\n| {'x' * 200} | y | extra |\nafter")
    assert (shown.count("x"), "|" in shown, shown.endswith("after\n")) == (201, False, True)


def test_a_bar_in_code_stays_in_its_cell():
    assert rendered("| a | b |\n|-|-|\n| `x|y` | p\\|q |").split()[-2:] == ["x|y", "p|q"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([*"ab \n\r|-*_#>[]()\\\x1b", "```", "\n|", "~~"]), max_size=40))
def test_the_result_does_not_depend_on_how_the_text_was_split(deltas):
    assert rendered(*deltas) == rendered("".join(deltas))
    assert "\x1b" not in rendered(*deltas)


@posix_only
def test_a_reply_taller_than_the_screen_is_printed_once_and_as_it_comes():
    lines = "[f'**row {n}**\\n' for n in range(300)]"
    with terminal("run", "-m", "stage/play", f"[[*{lines}, 'so far', 60]]") as screen:
        screen.expect("so far")
        screen.type("\x03")
        assert screen.finish() == 130
    assert re.findall(r"row (\d+)", screen.text) == list(map(str, range(300)))
    assert "\x1b[1mrow 7" in screen.raw
    assert screen.raw.rindex("\x1b[?25h") > screen.raw.rindex("\x1b[?25l")  # the cursor is back


@posix_only
@pytest.mark.parametrize(("stdin", "answer"), [({}, "y"), ({"stdin": subprocess.DEVNULL}, "y"), ({}, "")])
def test_approval_shows_the_whole_arguments_and_is_read_from_the_terminal(stdin, answer):
    Path("tool.py").write_text(TOOL)
    call = "ToolCall('send', {'text': 'x' * 500 + '\\x1b]0;t\\u202e\\u200bEND'})"
    with terminal(
        "run", "-m", "stage/play", f"[[{call}, 'So'], ['Over.']]", "-T", "tool.py", **stdin
    ) as screen:
        screen.expect("→ send")
        screen.expect("x" * 500 + "\\u001b]0;t\\u202e\\u200bEND")
        screen.expect("[y/N]")
        screen.type(f"{answer}\n")
        screen.expect("Over.")
        assert screen.finish() == 0
    assert Path("sent").exists() == (answer == "y")
    assert "\x1b]" not in screen.raw


@posix_only
def test_a_chat_goes_on_after_ctrl_c_and_after_an_error():
    with terminal("chat", "-m", "stage/play") as screen:
        for keys, shown in [
            ("[['sl' + 'ow', 60]]\n", "slow"),
            ("\x03", "Stopped."),
            ("[[AuthError('No' + ' key.')]]\n", "Error: No key."),
            ("/retry\n", "Error: No key."),
            ("/atach x\n", "not a command"),
            ("[['o' + 'ne'], ['t' + 'wo']]\n", "one"),
            ("more\n", "two"),
            ("\x04", ""),
        ]:
            if keys != "\x03":
                screen.expect("> ")
            screen.type(keys)
            screen.expect(shown)
        assert screen.finish() == 0


@posix_only
def test_pasted_lines_are_one_prompt():
    if "GNU" not in pytest.importorskip("readline").__doc__:
        pytest.skip("Needs GNU readline.")
    with terminal("chat", "-m", "stage/play") as screen:
        screen.expect("> ")
        screen.type("\x1b[200~[['o' +\n'ne']]\x1b[201~\n")
        screen.expect("one")
    assert "Error" not in screen.text


@posix_only
def test_a_second_ctrl_c_ends_a_batchs_blocked_tool_without_a_traceback():
    Path("t.py").write_text("import time\ndef hang():\n    print('hanging')\n    time.sleep(60)")
    Path("in.csv").write_text("prompt\n[[ToolCall('hang')]]\n")
    with terminal("batch", "-m", "stage/play", "in.csv", "-o", "out.jsonl", "-T", "t.py") as screen:
        for shown in "hanging", "rows done, 0 failed.\n\n":
            screen.expect(shown)
            screen.type("\x03")
        screen.finish()
    assert "Ctrl-C again" in screen.text
    assert "Traceback" not in screen.text


@posix_only
def test_a_batch_shows_a_bar():
    Path("in.csv").write_text("prompt\n[['a']]\n")
    with terminal("batch", "-m", "stage/play", "in.csv", "-o", "out.jsonl") as screen:
        assert screen.finish() == 0
    assert "━" in screen.text
    assert "1 of 1 rows done, 0 failed." in screen.text.splitlines()[-1]


@posix_only
def test_typing_exit_leaves_a_chat_and_is_not_sent():
    with terminal("chat", "-m", "stage/logged") as screen:
        screen.expect("> ")
        screen.type("exit\n")
        assert screen.finish() == 0
    assert not Path("calls.log").exists()
