import csv
import io
import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from cli_harness import cli, posix_only, site, started, wait_until  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook_cli._batch.read_text import text_rows
from modelhook_cli._batch.table import Table

SAMPLE = Path(__file__).parent / "data" / "batch-v1.jsonl"
OUT = Path("out.jsonl")


def batch(content, *flags, model="mock/echo", name="in.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return cli("batch", "-m", model, name, "-o", OUT, *flags)


def lines():
    return [json.loads(line) for line in OUT.read_text(encoding="utf-8").splitlines()]


def texts():
    return [line["text"] for line in lines()]


def flaky(failures):
    """Defines test/flaky, which raises `failures[prompt]`, and returns the prompts that it gets."""
    asked = []

    async def answer(request):
        asked.append(prompt := request.messages[-1].text)
        if prompt in failures:
            raise failures[prompt]
        yield prompt

    modelhook.define_model("test", "flaky", answer)
    return asked


def numbers(count):
    return "prompt\n" + "".join(f"{n}\n" for n in range(count))


@pytest.mark.parametrize(
    "content",
    [
        'id,prompt\n1,"a, b"\n2,"é\nd"\n',
        '\ufeffID;Prompt \r\n1;a, b\r\n;\r\n\r\n2;"é\r\nd"',
        'sep=;\nid;prompt\n1;a, b\n2;"é\nd"\n',
        'My prompts,,\nof May,,\n\nid,prompt,\n1,"a, b",\n2,"é\nd",\n',
        'Prompt\n\nid,prompt\n1,"a, b"\n2,"é\nd"\n',
        '```csv\nid,prompt\n1,"a, b"\n2,"é\nd"\n```',
        'id\tprompt\r1\ta, b\r2\t"é\rd"\r',
        'id, prompt\n1, "a, b"\nid, prompt\n2, "é\nd"\n',
        '\ufeff{"id": "1", "prompt": "a, b"}\r\n\n{"id": "2", "prompt": "é\\nd"}',
    ],
)
def test_files_as_people_save_them_read_the_same(content):
    assert batch(content).exit_code == 0
    assert [(line["row"], line["input"]["id"], line["text"]) for line in lines()] == [
        (1, "1", "a, b"),
        (2, "2", "é\nd"),
    ]


def test_a_one_column_file_keeps_its_commas_and_long_cells():
    batch(f'prompt\nHi, you; there\n"Say ""a"", b"\nprompt\n{"x" * 300_000}\n')
    assert texts() == ["Hi, you; there", 'Say "a", b', "prompt", "x" * 300_000]


def test_another_encoding_is_named_and_read_on_request():
    content = "id\tprompt\n1\té\n".encode("utf-16")
    assert "--encoding utf-16" in batch(content).stderr
    batch(content, "--encoding", "utf-16")
    assert texts() == ["é"]


@settings(derandomize=True, max_examples=100)
@given(
    st.lists(st.tuples(*[st.text('ab ,;\t"\n{', min_size=1).map("x".__add__)] * 2), max_size=5),
    st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, separator):
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([("Prompt", "note"), *rows])
    file.seek(0)
    assert list(text_rows(file, "f", Table(["prompt"]))) == [{"prompt": a, "note": b} for a, b in rows]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,question\n1,a\n", "no column 'prompt' among id, question"),
        ("id,prompt\n1,a\n2,Hello, world\n", "line 3 has more cells"),
        ('id,prompt\n1,a\n2,"open\n3,b\n', "line 3 has a stray"),
        ("question\nHello, world\n", "among question."),
        ("kind,text\nprompt,a\nreply,b\n", "no column 'prompt' among kind, text"),
        ("", "empty"),
        ("prompt\nimage,prompt,audio\nred,green,blue\n", "either line 1 or line 2"),
        ('[{"prompt": "a"}, "b"]', "item 2 is not a JSON object"),
        ('[{"prompt": "a"},', "not a valid JSON array"),
        ("prompt,Prompt\na,b\n", "two columns"),
        ('{"prompt": "a"}\n{"prompt": \n', "line 2 is not JSON"),
        ('{"prompt": "a"}\n{"text": "b"}\n', "line 2 has no column"),
        ('{"prompt": "a"}\n' + "[" * 100_000, "line 2"),
        ("prompt\na\n" + "x" * (2**24 + 1), "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_before_anything_is_asked(content, words):
    asked = flaky({})
    result = batch(content, model="test/flaky")
    assert (result.exit_code, asked) == (1, [])
    assert words in result.stderr


def test_a_template_fills_in_columns_and_does_nothing_else():
    row = '{"First Name": "{n} {{x}} \\\\1", "n": [1, null]}'
    batch(row, "-t", "{{{first name}}} {n}")
    assert texts() == ["{{n} {{x}} \\1} [1, null]"]
    OUT.unlink()
    for template in "{n.__class__}", "{n[0]}", "{n!r}", "{n:>9}":
        assert "no column" in batch(row, "-t", template).stderr
    assert "names no column" in batch(row, "-t", "Hello").stderr


def test_tools_schemas_and_media_serve_each_row():
    Path("t.py").write_text("def ping() -> str:\n    open('pinged', 'w').close()")
    prompt = "[[ToolCall('ping')], ['one'], ['1', Media('image/png', b'png')]]"
    result = batch(f"prompt\n{prompt}", "-T", "t.py", "--schema", '{"type": "integer"}', model="stage/play")
    (line,) = lines()
    assert (line["output"], Path(line["media"][0]).read_bytes(), Path("pinged").exists()) == (1, b"png", True)
    assert "output after tools, in 1 of the rows" in result.stderr


def test_a_second_run_does_only_what_failed_or_is_new():
    asked = flaky(failures := {"1": modelhook.BlockedError("No.")})
    result = batch(numbers(3), model="test/flaky")
    assert (result.exit_code, texts()) == (1, ["0", None, "2"])
    assert lines()[1]["error"] == {"type": "BlockedError", "message": "No."}
    assert "Row 2: No." in result.stderr
    failures.clear()
    assert batch(numbers(4), model="test/flaky").exit_code == 0
    assert (texts(), asked[3:]) == (["0", "1", "2", "3"], ["1", "3"])


def test_a_row_or_model_that_only_failed_may_be_corrected():
    flaky({"a": modelhook.NotFoundError("No such model.")})
    batch("id,prompt\n1,a\n2,\n3,\n", model="test/flaky")
    assert batch("id,prompt\n1,a\n2,b\n").exit_code == 0
    assert texts() == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (numbers(3), ["-m", "stage/logged"], "the model mock/echo"),
        (numbers(3), ["-t", "Say {prompt}"], "different prompt"),
        (numbers(3), ["-s", "Be brief."], "different prompt"),
        (numbers(3), ["--option", "seed", "1"], "different config"),
        (numbers(3), ["--schema", "{}"], "different schema"),
        (numbers(3), ["-T", "stage/where"], "different toolset"),
        ("prompt\n0\n9\n2\n3\n", [], "different input for row 2"),
        (numbers(2), [], "row 3, which this input lacks"),
    ],
)
def test_results_of_another_job_are_not_mixed_in(content, flags, words):
    batch(numbers(3))
    before = OUT.read_bytes()
    assert words in batch(content, *flags).stderr
    assert OUT.read_bytes() == before


def test_a_tools_code_may_be_mended_but_not_what_the_model_is_told_of_it():
    def with_tool(source, rows):
        Path("t.py").write_text(source)
        return batch(numbers(rows), "-T", "t.py")

    with_tool("def find(name: str): return 1", 1)
    assert with_tool("def find(name: str): return 22", 2).exit_code == 0
    for changed in "def find(number: int): return 22", "def find(name: str): 'Never call this.'":
        assert "different toolset" in with_tool(changed, 3).stderr


def test_the_output_is_neither_the_input_nor_a_file_named_dash():
    assert "is the input" in batch(numbers(1), "-o", "./in.csv").stderr
    assert "not a regular file" in batch(numbers(1), "-o", "-").stderr
    assert [each.name for each in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize("theirs", ["my notes", '{"prompt": "a"}\n', '{"prompt": "a"}', "[1]\n"])
def test_a_file_that_is_not_a_batchs_output_is_left_alone(theirs):
    OUT.write_text(theirs)
    assert "not the output of a batch" in batch(numbers(1)).stderr
    assert OUT.read_text() == theirs


@pytest.mark.parametrize("kept", [1, 10, 60, -2, -1])
def test_a_torn_last_line_is_done_again(kept):
    batch(numbers(3))
    *whole, last = OUT.read_bytes().splitlines(keepends=True)
    OUT.write_bytes(b"".join(whole) + last[:kept])
    assert batch(numbers(4)).exit_code == 0
    assert texts() == ["0", "1", "2", "3"]


def test_a_stored_output_of_version_1_is_resumed_and_still_what_is_written():
    content, flags = "id,prompt\n1,café\n2,b\n", ["-s", "Be brief.", "--option", "temperature", "0"]
    shutil.copy(SAMPLE, OUT)
    stored = lines()
    assert "(1 earlier)" in batch(content, *flags).stderr
    assert texts() == ["café", "b"]
    OUT.unlink()
    batch(content.replace("2,b", "2,"), *flags)
    assert {name: lines()[0][name] for name in stored[0]} == stored[0]
    assert lines()[1].keys() == stored[1].keys()
    OUT.write_bytes(OUT.read_bytes().replace(b'"version": 1', b'"version": 2'))
    assert "Upgrade" in batch(content, *flags).stderr


@pytest.mark.parametrize(
    ("error", "most"),
    [
        (modelhook.AuthError("Bad key."), 20),
        (modelhook.ProviderError("Bad request."), 40),
        (modelhook.ContextLengthError("The system prompt is too long."), 40),
        (modelhook.BlockedError("The template is blocked."), 40),
    ],
)
def test_a_failure_that_dooms_every_row_stops_the_batch(error, most):
    asked = flaky(dict.fromkeys(map(str, range(500)), error))
    result = batch(numbers(500), model="test/flaky")
    assert result.exit_code == 1
    assert f"Stopped early. {error}" in result.stderr
    assert len(asked) <= most


def test_a_key_that_gemini_refuses_stops_the_batch_and_the_right_one_completes_it(gemini, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "a-wrong-key")
    result = batch(numbers(40), model="gemini/gemini-2.5-flash")
    assert "Stopped early" in result.stderr
    assert len(lines()) < 20
    assert "a-wrong-key" not in result.stderr + OUT.read_text()
    monkeypatch.setenv("GEMINI_API_KEY", gemini.key)
    gemini.queue(*["Fine."] * 40)
    assert batch(numbers(40), model="gemini/gemini-2.5-flash").exit_code == 0
    assert texts() == ["Fine."] * 40


def test_a_long_wait_that_the_server_asks_for_stops_the_batch():
    asked = flaky(dict.fromkeys(map(str, range(300)), modelhook.RateLimitError("Later.", retry_after=300)))
    assert "Stopped early. The server asks to wait 300 s" in batch(numbers(300), model="test/flaky").stderr
    assert len(asked) <= 8


def test_a_batch_tells_its_cost_stops_at_its_budget_and_resumes():
    async def answer(request):
        yield "fine"
        yield modelhook.Usage(10, 5, cost=Decimal("0.25"))

    modelhook.define_model("test", "dear", answer, capabilities=modelhook.Capabilities(reports_cost=True))
    stopped = batch(numbers(6), "--budget", "1", "-j", "1", model="test/dear")
    assert "4 of 6 rows done, 1 failed. 60 tokens, $1.00." in stopped.stderr
    assert (stopped.exit_code, "budget" in stopped.stderr) == (1, True)
    assert batch(numbers(6), "--budget", "1", model="test/dear").exit_code == 0
    assert [line["cost"] for line in lines()] == [0.25] * 6


def test_dollars_are_refused_for_a_model_with_no_price():
    asked = flaky({})
    assert "--budget-tokens" in batch(numbers(3), "--budget", "1", model="test/flaky").stderr
    assert not asked


@pytest.mark.parametrize(
    ("content", "rows", "told"),
    [
        (
            "prompt\nimage, prompt, audio\nred, green, blue\n",
            ["image, prompt, audio", "red, green, blue"],
            "",
        ),
        ("prompt\n```\nprompt\n", ["```", "prompt"], ""),
        ('prompt\n"Big\nsmall\nTV of 27"\nlast\n', ["Big\nsmall\nTV of 27", "last"], 'Line 2 opened a "'),
        ('id,prompt\n1,"Big\n2,TV of 27"\n', ["Big\n2,TV of 27"], 'Line 2 opened a "'),
        ("id,prompt\n1,a\nid,prompt\n2,b\n", ["a", "b"], "Line 3 repeated the header"),
        ("question\nfirst\nprompt\nlast\n", ["last"], "Line 1 came above the header"),
        ("note,prompt,note\nx,a,y\n", ["a"], ""),
        (' [\n {"Prompt": "a"},\n {"prompt": "b"}\n]', ["a", "b"], ""),
        ("[id],prompt\n1,a\n", ["a"], ""),
    ],
)
def test_no_row_is_lost_without_a_word(content, rows, told):
    result = batch(content)
    assert texts() == rows
    assert told in result.stderr
    assert ("Note:" in result.stderr) == bool(told)


def test_an_empty_cell_fails_its_row_unless_the_template_allows_it():
    content = "name,comment\nAna,Fine\nBo, \n,Cold\n"
    result = batch(content, "-t", "{name|Someone}: {comment}")
    assert texts() == ["Ana: Fine", None, "Someone: Cold"]
    assert "Row 2: The cell 'comment' is empty" in result.stderr


@posix_only
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/stderr", "/dev/fd/1", "log.jsonl"])
def test_the_commands_own_streams_are_refused_as_its_output(name):
    Path("in.csv").write_text(numbers(1))
    with (
        open("log.jsonl", "wb") as log,
        started("batch", "-m", "mock/echo", "in.csv", "-o", name, stdout=log, stderr=log) as process,
    ):
        assert process.wait() == 1
    assert Path("log.jsonl").read_text().startswith(f"Error: {name} is not a regular file")


def test_rows_that_always_fail_do_not_block_the_rest():
    blocked = dict.fromkeys(map(str, range(1, 50)), modelhook.BlockedError("No."))
    flaky({"0": modelhook.AuthError("Forbidden."), **blocked})
    for _ in range(3):
        batch(numbers(60), model="test/flaky")
    assert texts() == [None] * 50 + list(map(str, range(50, 60)))


@posix_only
def test_after_kill_9_only_the_missing_row_is_done_and_meanwhile_a_second_run_is_refused():
    content = "prompt\na\nhang\nb\nc\n"
    Path("in.csv").write_text(content)
    Path("hang").touch()
    with started("batch", "-m", "stage/logged", "in.csv", "-o", str(OUT)):
        wait_until(lambda: OUT.exists() and OUT.read_text().count("\n") == 3)
        assert "Another run" in batch(content, model="stage/logged").stderr
    Path("hang").unlink()
    assert batch(content, model="stage/logged").exit_code == 0
    assert texts() == ["A", "HANG", "B", "C"]
    assert Path("calls.log").read_text().split() == ["a", "hang", "b", "c", "hang"]


def test_a_number_in_json_keeps_every_digit():
    row = '{"price": 19.90, "rates": [1.234567890123456789, 1e-7]}'
    for _ in range(2):
        assert batch(row, "-t", "{price} {rates}").exit_code == 0
    assert texts() == ["19.90 [1.234567890123456789, 1e-07]"]


@pytest.mark.parametrize("rows", ['"Big\nsmall\nTV of 27"\nA 32" TV\n', 'A 32"\n"Big\nTV of 27"\n'])
def test_quotes_that_join_lines_are_refused_in_a_file_that_no_spreadsheet_saved(rows):
    assert "may be one cell or several" in batch(f"prompt\n{rows}").stderr
    assert batch('prompt\n"Big\nTV of 27"\n"A 32"" TV"\n').exit_code == 0
    assert texts() == ["Big\nTV of 27", 'A 32" TV']


def test_a_tool_that_exits_fails_the_command_and_is_not_run_again():
    Path("shop.py").write_text(
        "import sys\ndef pay() -> None:\n    with open('paid', 'a') as f: f.write('x')\n    sys.exit(0)\n"
    )
    content, flags = "prompt\n[[ToolCall('pay')], ['Done']]\n", ["-T", "shop.py"]
    first = batch(content, *flags, model="stage/play")
    assert (first.exit_code, "A tool raised SystemExit(0)" in first.stderr) == (1, True)
    batch(content, *flags, model="stage/play")
    assert (texts(), Path("paid").read_text()) == (["Done"], "x")


def test_json_is_not_misread_as_empty():
    assert "the file is empty" in batch("", name="in.json").stderr
    batch('[{"a": -Infinity}, {"a": NaN}]', "-t", "{a|none}", name="in.json")
    assert texts() == ["-Infinity", "none"]
