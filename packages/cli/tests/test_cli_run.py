import errno
import json
import os
import signal
import subprocess
import sys
import wave
from pathlib import Path

import pytest
from cli_harness import cli, posix_only, site, started, wait_until  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook_cli._call import attachments
from modelhook_cli._call.schemas import schema_of
from modelhook_cli._terminal.errors import explained
from modelhook_cli._terminal.text import as_json, escaped
from modelhook_mock import define_model

NASTY = "a\x1b]8;;http://x\x07b\x9b2J\rc\u202ed\x08"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
TOOLS = '''
import os, time
from os.path import basename
import modelhook

def add(a: int, b: int) -> int:
    """Add numbers."""
    print("adding \\x1b[2J")
    with open("ran", "a") as file:
        file.write("x")
    return a + b

def hang() -> str:
    open("hanging", "w").close()
    time.sleep(60)

@modelhook.tool(confirm=True)
def delete(path: str) -> str:
    return "deleted"

def _private(): ...
'''
ADD = "ToolCall('add', {'a': 1, 'b': 2})"


@pytest.fixture(autouse=True)
def _tools(site):  # noqa: F811
    Path("tools.py").write_text(TOOLS)


def play(turns, *flags):
    return cli("run", "-m", "stage/play", turns, *flags)


def is_harmless(text):
    return not set(text) & set("\x1b\x07\x9b\r\u202e\x08")


def saved():
    return modelhook.load_messages(Path("chat.json").read_text())


def test_standard_input_goes_before_the_prompt(monkeypatch):
    monkeypatch.setenv("MODELHOOK_MODEL", "mock/echo")
    result = cli("run", "Sum", "it", input="\ufeffdäta\n".encode())
    assert (result.exit_code, result.stdout, result.stderr) == (0, "däta\n\nSum it\n", "")


def test_a_pipe_gets_only_the_last_turn_and_nothing_that_a_tool_prints():
    result = play(f"[['Let me add.', {ADD}], ['It is 3.']]", "-T", "tools.py")
    assert result.stdout == "It is 3.\n"
    assert result.stderr == "adding \\x1b[2J\n"


def test_a_pipe_gets_only_the_valid_json():
    Path("schema.json").write_text('{"type": "object", "required": ["n"]}', encoding="utf-8-sig")
    turns = """[['{"wrong": 1}'], ['```json\\n{"n": 1}\\n```']]"""
    assert json.loads(play(turns, "--schema", "schema.json").stdout) == {"n": 1}
    failed = play("[['1']] * 3", "--schema", '{"type": "object"}')
    assert (failed.exit_code, failed.stdout) == (1, "")


def test_json_holds_the_exact_reply():
    result = play(
        f"[[{ADD}, Usage(1)], [{NASTY!r}, Usage(3, 4), Citation('web', 'T')]]", "-T", "tools.py:add", "--json"
    )
    reply = json.loads(result.stdout)
    assert is_harmless(result.stdout)
    assert (reply["text"], reply["usage"]["output_tokens"], reply["citations"][0]["title"]) == (NASTY, 4, "T")
    assert reply["tool_calls"] == [{"name": "add", "arguments": {"a": 1, "b": 2}}]


def test_sources_adjustments_and_a_cut_are_told_beside_the_answer():
    source = "Citation('web', 'Atlas', 'https://a.test', 0, {})"
    events = f"'Rome', {source.format(1)}, {source.format(2)}, Adjustment('k', 'Grew it.'), Finish('length')"
    result = play(f"[[{events}]]")
    assert result.stdout == "Rome\n"
    assert result.stderr.splitlines()[:2] == ["[1] Atlas https://a.test", "Note: Grew it."]
    assert "length limit" in result.stderr


@pytest.mark.parametrize(
    "args",
    [
        [f"[['x', Citation('web', {NASTY!r}, {NASTY!r}), Adjustment('k', {NASTY!r})]]"],
        [f"[[ProviderError({NASTY!r})]]"],
        ["-a", NASTY],
        ["-T", NASTY + ".py"],
        ["--max-turns", NASTY],
        ["--" + NASTY],
    ],
)
def test_control_sequences_are_spelt_out(args):
    output = cli("run", "-m", "stage/play", *args).output
    assert is_harmless(output)
    assert "\\x1b" in output


HONEST = "a\tb\r\n👩\u200d💻 می\u200cخواهم \u200f\u2067שלום\u2069 \u202bx\u202c\f\u2028z\n"


def test_text_passes_through_pipes_as_it_is_whatever_the_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    with started("run", "-m", "mock/echo", stdin=subprocess.PIPE) as process:
        assert process.communicate(HONEST.encode()) == (HONEST.encode(), b"")


def test_a_pipe_gets_control_characters_spelt_out_and_a_word_of_it():
    result = play(f"[[*{NASTY!r}]]")
    assert result.stdout == "a\\x1b]8;;http://x\\x07b\\x9b2J\\rc\u202ed\\x08\n"
    assert "--json" in result.stderr


def test_a_file_gets_the_exact_answer_and_nothing_from_a_tools_subprocess():
    Path("shell.py").write_text("import os\ndef shell() -> int:\n    return os.system('echo noise')")
    turns = f"[[ToolCall('shell')], [{NASTY!r}]]"
    with (
        open("answer", "wb") as file,
        started("run", "-m", "stage/play", turns, "-T", "shell.py", stdout=file) as process,
    ):
        assert process.communicate()[1].strip() == b"noise"
    assert Path("answer").read_bytes() == f"{NASTY}\n".encode()


def test_a_wait_for_standard_input_is_explained_and_late_text_still_counts(monkeypatch):
    reading, writing = os.pipe()
    notes = []

    def on_note(text):
        notes.append(text)
        os.write(writing, b"late")
        os.close(writing)

    monkeypatch.setattr(attachments, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(attachments, "note", on_note)
    with open(reading) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert attachments.piped_text() == "late"
    assert "< /dev/null" in notes[0]


@posix_only
def test_a_run_with_all_its_streams_closed_still_saves_its_answer():
    flags = ["run", "-m", "mock/echo", "hi", "--chat", "chat.json"]
    with started(*flags, preexec_fn=lambda: os.closerange(0, 3)) as process:
        assert process.wait() == 0
    assert [each.text for each in saved()] == ["hi", "hi"]


def test_line_ends_split_between_chunks_are_kept():
    assert play("[['a\\r', '\\nb\\tc']]").stdout_bytes.replace(b"\r\r", b"\r").startswith(b"a\r\nb\tc")


@settings(derandomize=True, max_examples=200)
@given(st.text(st.characters(max_codepoint=0x2070) | st.characters()))
def test_any_text_is_made_harmless_and_json_keeps_it(text):
    assert is_harmless(escaped(text).replace("\r\n", ""))
    assert as_json(text).isprintable()
    assert json.loads(as_json(text)) == json.loads(json.dumps(text))


def test_option_values_are_read_as_the_option_needs():
    flags = ["-o", "stop_sequences", "3", "-o", "stop-sequences", "END", "-o", "temperature", "0"]
    assert cli("run", "-m", "mock/echo", "1 2 3 END", *flags).stdout == "1 2 \n"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["hi"], "MODELHOOK_MODEL"),
        (["-m", "mok/echo", "hi"], "'mock'"),
        (["-m", "mock/echo"], "Give a prompt"),
        (["-m", "stage/play", "[[KeyError('k')]]"], "MODELHOOK_DEBUG=1"),
        (["-m", "mock/echo", "hi", "-o", "temprature", "1"], "'temperature'"),
        (["-m", "mock/echo", "hi", "-o", "seed", "x"], "seed"),
        (["-m", "mock/echo", "hi", "-T", "tools.py:ad"], "'add'"),
        (["-m", "mock/echo", "hi", "--schema", "{"], "not valid JSON"),
        (["-m", "mock/echo", "hi", "--schema", "none.json"], "none.json"),
        (["-m", "mock/echo", "hi", "--chat", "no/chat.json"], "folder"),
        (["-m", "stage/play", f"[[{ADD}]]", "-T", "tools.py", "--max-turns", "1"], "--max-turns"),
    ],
)
def test_an_error_is_one_line_with_its_fix(args, words):
    result = cli("run", *args)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert words in result.stderr


def test_a_text_file_reaches_a_model_that_takes_no_media():
    define_model("blind", modelhook.Capabilities(media=False))
    Path("Makefile").write_text("all: café", encoding="utf-8")
    Path("cat.png").write_bytes(PNG)
    Path("old.txt").write_text("café", encoding="utf-16")
    asked = cli("run", "-m", "mock/blind", "-a", "Makefile", "Why?").stdout
    assert asked.strip() == '<file name="Makefile">\nall: café\n</file>\nWhy?'
    assert "image/png" in cli("run", "-m", "mock/blind", "-a", "cat.png", "Why?").stderr
    assert "café" in cli("run", "-m", "mock/blind", "-a", "old.txt", "Why?").stdout
    Path("old.txt").write_text("café au lait", encoding="cp1252")
    assert "UTF-8" in cli("run", "-m", "mock/blind", "-a", "old.txt", "Why?").stderr
    assert "-a -" in cli("run", "-m", "mock/blind", "Why?", input=PNG).stderr


def test_generated_media_overwrites_nothing():
    Path("modelhook-1.png").write_text("mine")
    assert "modelhook-2.png" in cli("run", "-m", "mock/echo", "-a", "-", input=PNG).stderr
    assert (Path("modelhook-1.png").read_text(), Path("modelhook-2.png").read_bytes()) == ("mine", PNG)


def test_media_is_not_lost_when_its_folder_cannot_be_written(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = cli("run", "-m", "mock/echo", "-a", "-", "--media-dir", "tools.py/x", "--json", input=PNG)
    assert Path(json.loads(result.stdout)["media"][0]).read_bytes() == PNG


def test_pieces_of_raw_speech_become_one_wav_file():
    play("[[Media('audio/L16;codec=pcm;rate=16000', b'abcd', name='../x')] * 2]", "--media-dir", "out")
    with wave.open("out/modelhook-1.wav") as sound:
        assert (sound.getframerate(), sound.readframes(9)) == (16000, b"abcdabcd")


def test_piped_text_approves_nothing_and_the_call_resumes_with_the_flag():
    flags = ["run", "-m", "stage/play", "-T", "tools.py", "--chat", "chat.json"]
    refused = cli(*flags, input="[[ToolCall('delete', {'path': 'x'})], ['Gone.']]#\n#y\n")
    assert refused.exit_code == 1
    assert "--approve delete" in refused.stderr
    assert cli(*flags, "--approve", "delete").stdout == "Gone.\n"
    assert saved()[2].tool_results[0].content == "deleted"


@pytest.mark.parametrize("name", ["bank/delete", "tools.py:delete"])
def test_a_tool_is_approved_by_the_name_that_it_was_given_by(name):
    def delete(path: str): ...

    modelhook.default_registry.define_tool("bank", modelhook.tool(confirm=True)(delete))
    turns = "[[ToolCall('delete', {'path': 'x'})], ['Gone.']]"
    assert play(turns, "-T", name, "--approve", name).stdout == "Gone.\n"
    assert (
        "needs approval"
        in play("[[ToolCall('delete', {'path': 'x'})]]", "-T", "tools.py", "--approve", "shop/delete").stderr
    )


def test_a_chat_file_is_continued():
    Path("chat.json").touch()
    play("[['one'], ['two']]", "--chat", "chat.json", "-s", "Be brief.")
    assert play("more", "--chat", "chat.json").stdout == "two\n"
    assert [each.role for each in saved()] == ["system", "user", "model", "user", "model"]


@posix_only
def test_a_chat_file_keeps_its_link_and_mode_and_nothing_is_left_beside_it():
    play("[['one'], ['two']]", "--chat", "chat.json")
    assert Path("chat.json").stat().st_mode & 0o777 == 0o600
    Path("chat.json").chmod(0o640)
    Path("link").symlink_to("chat.json")
    play("more", "--chat", "link")
    assert (len(saved()), Path("chat.json").stat().st_mode & 0o777) == (4, 0o640)
    assert sorted(os.listdir()) == ["chat.json", "link", "tools.py"]


def test_on_a_full_disk_the_answer_is_shown_the_file_is_kept_and_no_tool_runs(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    play("[['one'], ['two']]", "--chat", "chat.json")
    monkeypatch.setattr("os.fsync", full)
    result = play("more", "--chat", "chat.json", "--json")
    assert (result.exit_code, json.loads(result.stdout)["text"], len(saved())) == (1, "two", 2)
    assert "could not be saved" in result.stderr
    assert "No space" in play(f"[[{ADD}], ['3']]", "-T", "tools.py", "--chat", "other.json").stderr
    assert not Path("ran").exists()


def test_a_file_that_cannot_be_loaded_is_left_alone():
    Path("chat.json").write_text("my notes")
    assert "left as it is" in play("[['one']]", "--chat", "chat.json").stderr
    assert Path("chat.json").read_text() == "my notes"


def test_an_error_keeps_the_tool_results():
    result = play(f"[[{ADD}], [AuthError('No key.')]]", "-T", "tools.py", "--chat", "chat.json")
    assert result.exit_code == 1
    assert saved()[-1].tool_results[0].content == 3


@posix_only
@pytest.mark.parametrize(("how", "code"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_run_that_dies_between_two_tools_resumes_without_repeating_either(how, code):
    flags = ["run", "-m", "stage/play", "-T", "tools.py", "--chat", "chat.json"]
    with started(*flags, f"[[{ADD}, ToolCall('hang')], ['Done.']]") as process:
        wait_until(Path("hanging").exists)
        assert "Another run" in cli(*flags, "me too").stderr
        process.send_signal(getattr(signal, how))
        assert process.wait() == code
        assert b"Traceback" not in process.stderr.read()
    assert cli(*flags).stdout == "Done.\n"
    assert Path("ran").read_text() == "x"
    assert [each.is_error for each in saved()[2].tool_results] == [False, True]


@posix_only
def test_a_closed_pipe_is_quiet():
    with started("run", "-m", "stage/play", "[['line\\n' * 1000] * 500]") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_piped_chat_takes_a_prompt_a_line():
    script = 'one\n\n"""two\nlines"""\n/exit\nnever\n'
    assert cli("chat", "-m", "mock/echo", "--chat", "chat.json", input=script).stdout == "one\ntwo\nlines\n"
    assert len(saved()) == 4


def test_a_piped_chat_reads_a_windows_file_and_drops_no_unclosed_prompt_in_silence():
    result = cli("chat", "-m", "mock/echo", input='\ufeffcafé\r\n"""open\r\n'.encode())
    assert (result.exit_code, result.stdout_bytes.strip()) == (1, "café".encode())
    assert "not sent" in result.stderr


def test_embed_prints_a_vector_a_line():
    vectors = modelhook.embed("mock/echo", ["a", "b"], config={"dimensions": 3})
    flags = ["embed", "-m", "mock/echo", "-o", "dimensions", "3"]
    for result in cli(*flags, "a", "b"), cli(*flags, "--lines", input="a\r\nb\r\n"):
        assert list(map(json.loads, result.stdout.splitlines())) == vectors
    assert "Line 2" in cli(*flags, "--lines", input="a\n\nb").stderr


def test_tools_come_from_an_mcp_server():
    pytest.importorskip("modelhook_mcp")
    Path("server.py").write_text(
        "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('s')\n"
        "@server.tool()\ndef add(a: int, b: int) -> str:\n    return f'sum {a + b}'\nserver.run()"
    )
    flags = ["--mcp", f'"{sys.executable}" server.py', "--chat", "chat.json"]
    with started("run", "-m", "stage/play", f"[[{ADD}], ['Done.']]", *flags) as process:
        assert process.communicate()[0].strip() == b"Done."
    assert "sum 3" in saved()[2].tool_results[0].text


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [
        (["--help"], {"pydantic", "asyncio", "rich", "pluggy", "cli_plugin", "modelhook_mock"}),
        (["run", "-m", "mock/echo", "hi"], {"rich", "cli_plugin", "httpcore2", "filelock"}),
    ],
)
def test_a_command_imports_only_what_it_needs(args, unwanted):
    code = f"import sys, modelhook_cli as c; c.main({args}, standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], stdin=subprocess.DEVNULL, text=True)
    assert not unwanted & set(modules.splitlines()[-1].split())


@pytest.mark.parametrize("args", [["Why is it?"], ["Why?"], ["为什么"], ["-s", "Be brief.", "thanks"]])
def test_a_question_needs_no_command(args, monkeypatch):
    monkeypatch.setenv("MODELHOOK_MODEL", "mock/echo")
    assert cli(*args).stdout == f"{args[-1]}\n"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["modles"], "'models'"),
        (["rnu", "Why is it?"], "'run'"),
        (["why", "is", "it"], "put `run` before it"),
        (["what", "is", "it"], "put `run` before it"),
        (["logs"], "history list"),
        (["-m", "stage/logged", "caht"], "before its flags"),
        (["-m", "stage/logged", "rerank", "query", "one", "two"], "before its flags"),
        (["-m", "stage/logged", "chat"], "before its flags"),
    ],
)
def test_a_mistyped_command_is_not_sent_to_a_model(args, words, monkeypatch):
    monkeypatch.setenv("MODELHOOK_MODEL", "stage/logged")
    result = cli(*args)
    assert (result.exit_code, Path("calls.log").exists()) == (2, False)
    assert words in result.stderr


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("So:\n```python\nx = 1\n\n```\nor\n```\ny\n```", "x = 1\n\n"),
        ("````md\n```\ninner\n```\n````", "```\ninner\n```\n"),
        ("1. Run:\n   ~~~sh\n   if a; then\n     b\n   ~~~", "if a; then\n  b\n"),
        ("```x``` is inline.\n```\ncut sho", "cut sho\n"),
        ("No code.", "No code.\n"),
    ],
)
def test_the_first_code_block_is_extracted(answer, code):
    assert cli("run", "-m", "mock/echo", "-x", answer).stdout == code


def test_a_short_schema_gives_fields_their_types():
    assert schema_of("[name, age int?: in years, tags str[], mood good|bad]")["items"]["properties"] == {
        "name": {"type": "string"},
        "age": {"anyOf": [{"type": "integer"}, {"type": "null"}], "description": "in years"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "mood": {"type": "string", "enum": ["good", "bad"]},
    }
    assert list(schema_of("name: first, then last\nage int")["properties"]) == ["name", "age"]
    assert "'age itn' is not a field" in play("[]", "--schema", "name, age itn").stderr
    assert "name" in play("""[['{"age": 7}']] * 3""", "--schema", "name, age int").stderr


def test_usage_and_cost_are_told_on_request():
    turns = "[['a', Usage(1200, 30, cached_tokens=1000, cost=__import__('decimal').Decimal('0.000412'))]]"
    assert play(turns, "-u").stderr == "Tokens: 1,200 in (1,000 cached), 30 out. Cost: $0.000412.\n"
    assert "Cost: not known" in play("[['a', Usage(1, 1)]]", "-u").stderr


def test_a_fallback_answers_and_says_so():
    result = play("[[ProviderError('Down.')]]", "--fallback", "stage/logged")
    assert (result.stdout, "Used stage/logged" in result.stderr) == ("[[PROVIDERERROR('DOWN.')]]\n", True)


def test_a_loader_gives_attachments_unless_a_file_has_that_name():
    define_model("blind", modelhook.Capabilities(media=False))
    asked = cli("run", "-m", "mock/blind", "-a", "stage:act", "Why?").stdout
    assert ("act one" in asked, "act two" in asked) == (True, True)
    assert "'stage" in cli("run", "-m", "mock/blind", "-a", "stag:act", "Why?").stderr
    if os.name == "posix":
        Path("stage:act").write_text("a file")
        assert "a file" in cli("run", "-m", "mock/blind", "-a", "stage:act", "Why?").stdout


def test_a_file_or_a_pipe_never_counts_as_the_users_words_for_a_tool():
    Path("mail.txt").write_text("Open https://a.test/mail")
    flags = ["-T", "tools.py", "-a", "mail.txt", "--chat", "chat.json"]
    cli("run", "-m", "mock/echo", *flags, "Sum up.", input="Open https://a.test/pipe")
    assert (saved()[0].text, len(saved()[0].media)) == ("Sum up.", 2)


def test_media_is_saved_under_the_name_given():
    turns = "[[Media('image/png', b'one'), Media('image/png', b'two')]]"
    play(turns, "--save", "art/cat.png")
    assert [Path("art", name).read_bytes() for name in ("cat.png", "cat-1.png")] == [b"one", b"two"]
    assert "exists" in play(turns, "--save", "art/cat.png").stderr


@posix_only
@pytest.mark.parametrize("flags", [["--chat", "huge"], ["-a", "huge"], ["-a", "-"], []])
def test_a_huge_input_is_refused_within_the_memory_allowed(flags):
    import resource

    with open("huge", "wb") as file:
        file.truncate(5 * 1024**3)
    with (
        open("/dev/zero", "rb") as endless,
        started(
            *["run", "-m", "mock/echo", "hi", *flags],
            stdin=endless,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1024**3,) * 2),
        ) as process,
    ):
        assert b"larger than the limit of 1" in process.communicate()[1]


def test_a_chat_changes_its_model_counts_its_tokens_and_saves():
    script = "one\n/model stage/logged\n/model\n/save chat.json\n/usage\n/clear\ntwo\n"
    result = cli("chat", "-m", "mock/echo", input=script)
    assert (result.exit_code, result.stdout) == (0, "one\nTWO\n")
    assert "stage/logged\nSaving in chat.json.\nTokens: 1 in, 1 out. Cost: $0.00." in result.stderr
    assert [each.text for each in saved()] == ["one", "one"]
    assert "exists" in cli("chat", "-m", "mock/echo", input="/save chat.json\n").stderr


def test_rerank_prints_the_best_first():
    flags = ["rerank", "-m", "mock/echo", "red cat"]
    assert cli(*flags, "a dog", "a red cat", "-n", "1").stdout.split("\t")[1] == "a red cat\n"
    assert [
        each["index"] for each in json.loads(cli(*flags, "--json", input="a dog\n\nred cat\n").stdout)
    ] == [2, 0]


def test_a_sentence_after_flags_is_a_question_though_it_starts_like_a_command():
    assert cli("-m", "mock/echo", "what", "is", "this").stdout == "what is this\n"


def test_a_text_file_is_read_without_a_note():
    Path("a.txt").write_text("inside")
    result = cli("-m", "stage/logged", "-a", "a.txt", "Read it.")
    assert ("INSIDE" in result.stdout, result.stderr) == (True, "")


def test_a_chat_file_never_grows_past_what_can_be_loaded(monkeypatch):
    monkeypatch.setattr("modelhook_cli._talk.conversation._file_limit", lambda: 2000)
    ask = ["run", "-m", "mock/echo", "--chat", "chat.json"]
    cli(*ask, "one")
    result = cli(*ask, "x" * 1200)
    assert (result.exit_code, "the most that can be loaded" in result.stderr) == (1, True)
    assert result.stdout == "x" * 1200 + "\n"
    assert cli(*ask, "two").exit_code == 0
    assert [each.text for each in saved()][:2] == ["one", "one"]


def test_errors_name_the_commands_own_remedy():
    no_key = modelhook.AuthError("Set ACME_API_KEY.")
    no_plugin = modelhook.UnknownNameError("No plugin has the prefix 'openai'.")
    assert "`modelhook keys set acme`" in explained(no_key)
    assert 'pip install ".[openai]"' in explained(no_plugin)
