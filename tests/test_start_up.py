"""A new process imports only what its first call needs."""

import subprocess
import sys

import pytest

HEAVY = {"google", "ollama", "httpx", "aiohttp", "websockets", "jsonschema", "rich", "click"}

pytestmark = pytest.mark.parametrize("server", ["gemini", "ollama"], indirect=True)


def run(code):
    """What the code printed, and the heavy packages that it imported."""
    code = f"import sys, modelhook\n{code}\nprint(); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], stdin=subprocess.DEVNULL, text=True)
    *lines, modules = printed.splitlines()
    return "".join(lines), HEAVY & {each.partition(".")[0] for each in modules.split()}


@pytest.mark.parametrize(
    "code",
    [
        "print(modelhook.generate(MODEL, 'Hello', system='Be brief.', config={}).text)",
        "with modelhook.stream(MODEL, 'Hello') as chunks: print(*[each.text for each in chunks], sep='')",
        "print(modelhook.Chat(MODEL).send('Hello').text)",
    ],
)
def test_a_plain_call_imports_nothing_heavy(server, code):
    assert run(code.replace("MODEL", repr(server.model))) == ("Hello", set())


def test_a_plain_command_imports_only_click(server):
    code = (
        f"import modelhook_cli as c; c.main(['run', '-m', {server.model!r}, 'Hello'], standalone_mode=False)"
    )
    assert run(code) == ("Hello", {"click"})


def test_an_option_is_checked_and_sent_by_a_new_process(server):
    code = f"""
try:
    modelhook.generate({server.model!r}, "Hello", config={{"seed": "7"}})
except modelhook.ConfigError:
    print(modelhook.generate({server.model!r}, "Hello", config={{"seed": 7}}).text)
"""
    assert run(code) == ("Hello", set())
    [sent] = server.requests
    assert {"seed": 7} in (sent.json.get("options"), sent.json.get("generationConfig"))
