"""Spreadsheets and folders, in and out."""

import csv
import json
import os
import shutil
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from cli_harness import cli, posix_only, site, started, wait_until  # noqa: F401

import modelhook

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def workbook(*rows, formats=(), name="in.xlsx"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, code in dict(formats).items():
        book.active[place].number_format = code
    book.save(name)
    return book


def sheet(name="out.xlsx"):
    return list(openpyxl.load_workbook(name).active.iter_rows())


def table(name="out.csv", **dialect):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def batch(source, output, *flags, model="mock/echo"):
    return cli("batch", "-m", model, source, "-o", output, *flags)


@pytest.fixture
def seen():
    """The model test/eyes answers with the names of its attachments."""
    prompts = []

    async def answer(request):
        prompts.append(names := " ".join(each.name for each in request.messages[-1].media))
        yield f"{names} {request.messages[-1].text}".strip()

    can = modelhook.Capabilities(media=("image/*", "text/*"))
    modelhook.define_model("test", "eyes", answer, capabilities=can)
    return prompts


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        ("00123 café", "General", "00123 café"),
        (123, "00000", "00123"),
        (4006381333931, "General", "4006381333931"),
        (0.1 + 0.2, "General", "0.3"),
        (0.256, "0.0%", "25.6%"),
        (1234.5, '#,##0.00 "€"', "1,234.50 €"),
        (date(2026, 3, 4), "dd/mm/yyyy", "04/03/2026"),
        (date(2026, 3, 4), "d mmm yy", "4 Mar 26"),
        (date(2026, 3, 4), "mm-dd-yy", "2026-03-04"),
        (datetime(2026, 3, 4, 9, 5), "yyyy-mm-dd h:mm", "2026-03-04 9:05"),
        (time(14, 30), "h:mm AM/PM", "2:30 PM"),
        (timedelta(hours=30, minutes=5), "[h]:mm", "30:05"),
        (timedelta(seconds=20), "[h]:mm:ss", "0:00:20"),
        (1e300, "0.00", "1e+300"),
        (True, "General", "TRUE"),
    ],
)
def test_a_cell_arrives_as_the_sheet_shows_it_and_goes_back_as_it_was(value, code, shown):
    workbook(["Prompt"], [value], formats={"A2": code})
    assert batch("in.xlsx", "out.xlsx").exit_code == 0
    header, (given, answer, _) = sheet()
    before = sheet("in.xlsx")[1][0]
    assert [each.value for each in header] == ["Prompt", "answer", "error"]
    assert (answer.value, given.value, given.number_format) == (shown, before.value, before.number_format)


def test_titles_are_skipped_and_another_sheet_is_read_by_name():
    book = workbook(["Report"], [], ["id", "prompt", "id"], [1, "a", 2], [], [3, "b"])
    book.create_sheet("May").append(["prompt"])
    book["May"].append(["c"])
    book.save("in.xlsx")
    assert "Only the sheet Sheet" in batch("in.xlsx", "out.csv").stderr
    assert table() == [
        ["id", "prompt", "id", "answer", "error"],
        ["1", "a", "2", "a", ""],
        ["3", "b", "", "b", ""],
    ]
    book["May"].append(["d", None, "a remark"])
    book["May"]["B1"] = "cafe\u0301"
    book.save("in.xlsx")
    assert "Only the sheet May" in batch("in.xlsx", "late.csv", "-t", "{prompt}{café|}").stderr
    assert table("late.csv")[2] == ["d", "", "a remark", "d", ""]
    batch("in.xlsx", "may.csv", "--sheet", "may")
    assert table("may.csv")[1] == ["c", "", "", "c", ""]
    assert "only Sheet, May" in batch("in.xlsx", "june.csv", "--sheet", "June").stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("in.xlsx", b"PK\x03\x04 cut short", "not a workbook"),
        ("in.xlsx", b"\xd0\xcf\x11\xe0", "password"),
        ("in.ods", b"PK\x03\x04", "Use one of those"),
    ],
)
def test_a_workbook_that_cannot_be_read_is_named_and_nothing_is_left(name, content, words):
    Path(name).write_bytes(content)
    assert words in batch(name, "out.csv").stderr
    assert os.listdir() == [name]


def test_each_field_of_a_schema_is_a_column_and_a_failure_is_told_in_its_row():
    rows = [{"name": "kept", "prompt": '{"name": "Zoë", "age": 7, "tags": ["a"]}'}, {"prompt": ""}]
    Path("in.json").write_text(json.dumps(rows))
    assert batch("in.json", "out.xlsx", "--schema", "name, age int, tags str[]").exit_code == 1
    header, first, second = ([cell.value for cell in row] for row in sheet())
    assert header == ["name", "prompt", "name (new)", "age", "tags", "error"]
    assert (first[0], first[2:]) == ("kept", ["Zoë", 7, '["a"]', None])
    assert "is empty" in second[-1]


def test_no_cell_becomes_a_formula():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "{=1}", "http://a.test", "a\x1b"]
    Path("in.jsonl").write_text("\n".join(json.dumps({"prompt": each, "=x": "-5"}) for each in risky))
    batch("in.jsonl", "out.xlsx")
    assert {(cell.data_type, cell.hyperlink) for row in sheet() for cell in row[:3]} == {("s", None)}
    batch("in.jsonl", "out.csv")
    header, *rows = table()
    assert header[1] == "'=x"
    assert rows[:5] == [[f"'{each}", "-5", f"'{each}", ""] for each in risky[:5]]


def test_a_table_keeps_its_separator_and_a_json_file_is_json():
    Path("in.csv").write_text("Nr;Prompt\n007;é, ü\n", encoding="utf-8")
    for name in "out.csv", "out.tsv", "out.json":
        batch("in.csv", name)
    assert table(delimiter=";")[1] == table("out.tsv", delimiter="\t")[1] == ["007", "é, ü", "é, ü", ""]
    assert [each["text"] for each in json.loads(Path("out.json").read_bytes())] == ["é, ü"]


def test_a_header_alone_gives_a_header_alone():
    Path("in.csv").write_text("prompt\n")
    assert [batch("in.csv", "out.csv").exit_code for _ in range(2)] == [0, 0]
    assert table() == [["prompt", "answer", "error"]]


def test_a_table_that_is_not_ours_or_was_edited_is_left_alone():
    Path("in.csv").write_text("prompt\na\n")
    Path("out.csv").write_text("my notes")
    assert "not the output of a batch" in batch("in.csv", "out.csv").stderr
    Path("out.csv").unlink()
    for _ in range(2):
        assert batch("in.csv", "out.csv").exit_code == 0
    Path("out.csv").write_text("edited")
    os.utime("out.csv.jsonl", (0, 0))
    assert "has changed" in batch("in.csv", "out.csv").stderr
    assert Path("out.csv").read_text() == "edited"


def test_results_that_the_first_release_stored_under_a_tables_name_are_resumed():
    shutil.copy(Path(__file__).parent / "data" / "batch-v1.jsonl", "out.csv")
    Path("in.csv").write_text("id,prompt\n1,café\n2,b\n", encoding="utf-8")
    assert (
        "(1 earlier)" in batch("in.csv", "out.csv", "-s", "Be brief.", "--option", "temperature", "0").stderr
    )
    assert [row[2] for row in table()] == ["answer", "café", "b"]


@posix_only
def test_a_workbook_is_completed_after_a_kill():
    workbook(["prompt"], ["a"], ["hang"], ["b"])
    Path("hang").touch()
    kept = Path("out.xlsx.jsonl")
    with started("batch", "-m", "stage/logged", "in.xlsx", "-o", "out.xlsx"):
        wait_until(lambda: kept.exists() and kept.read_text().count("\n") == 2)
    Path("hang").unlink()
    assert batch("in.xlsx", "out.xlsx", model="stage/logged").exit_code == 0
    assert [row[1].value for row in sheet()] == ["answer", "A", "HANG", "B"]
    assert Path("calls.log").read_text().split() == ["a", "hang", "b", "hang"]


def test_each_row_has_its_own_attachment_from_the_folder_that_the_flag_names(seen):
    Path("scans").mkdir()
    for name in "scans/a.png", "secret.png", "rules.png":
        Path(name).write_bytes(PNG)
    Path("in.csv").write_text("id,file\n1,a.png\n2,gone.png\n3,../secret.png\n4,\n")
    batch("in.csv", "out.csv", "-a", "rules.png", "-a", "scans/{file|}", "-t", "Read.", model="test/eyes")
    answers, errors = list(zip(*table()[1:], strict=True))[2:]
    assert answers == ("rules.png a.png Read.", "", "", "rules.png Read.")
    assert ("Cannot read scans/gone.png" in errors[1], "outside scans" in errors[2]) == (True, True)


def test_a_folder_is_a_row_a_file_and_new_files_are_added_to_it(seen):
    Path("inbox/old").mkdir(parents=True)
    for name in "b.png", "old/c.png", ".hidden.png":
        Path("inbox", name).write_bytes(PNG)
    Path("inbox/a.pdf").write_bytes(b"%PDF-1.4")
    assert "Stopped early" not in batch("inbox", "out.csv", "-t", "Read.", model="test/eyes").stderr
    Path("inbox/a.txt").write_text("new")
    batch("inbox", "out.csv", "-t", "Read.", model="test/eyes")
    assert [row[:2] for row in table()[1:]] == [
        ["a.pdf", ""],
        ["b.png", "b.png Read."],
        ["old/c.png", "c.png Read."],
        ["a.txt", "a.txt Read."],
    ]
    for name in "a.pdf", "b.png":
        Path("inbox", name).unlink()
    assert batch("inbox", "out.csv", "-t", "Read.", model="test/eyes").exit_code == 0
    assert [row[0] for row in table()[1:]] == ["b.png", "old/c.png", "a.txt"]
    assert len(seen) == 3
    assert "inside inbox" in batch("inbox", "inbox/out.csv").stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["inbox"],
        ["in.csv", "-a", "inbox/{file}"],
        ["in.csv", "--prompt", "read.prompt", "--files", "inbox"],
    ],
)
def test_a_row_whose_file_was_replaced_is_asked_again(flags, seen):
    def run():
        return batch(flags[0], "out.csv", *flags[1:], model="test/eyes").stderr

    Path("inbox").mkdir()
    Path("in.csv").write_text("file\na.txt\nb.txt\n")
    Path("read.prompt").write_text("{{media url=file}}")
    for name in "a.txt", "b.txt":
        Path("inbox", name).write_text("old")
    run()
    Path("inbox/a.txt").write_text("old")
    Path("inbox/b.txt").write_text("new")
    assert "changed in 1 of the rows" in run()
    Path("inbox/a.txt").unlink()
    assert "(2 earlier)" in run()
    assert sorted(seen) == ["a.txt", "b.txt", "b.txt"]
    Path("inbox/b.txt").write_text("")
    assert "b.txt is empty" in run()


def test_a_replaced_file_that_all_rows_share_makes_another_job():
    Path("in.csv").write_text("prompt\na\n")
    Path("rules.txt").write_text("old")
    assert batch("in.csv", "out.csv", "-a", "rules.txt").exit_code == 0
    Path("rules.txt").write_text("new")
    assert "shared attachment" in batch("in.csv", "out.csv", "-a", "rules.txt").stderr


@pytest.mark.parametrize("name", ["out.md", "out.HTML", "out.xlsm", "out.db"])
def test_a_name_that_promises_another_format_is_refused(name):
    Path("in.csv").write_text("prompt\na\n")
    assert "Use one of those" in batch("in.csv", name).stderr


def answers():
    return [row[-2] for row in table()[1:]]


def test_a_merged_cell_stands_in_each_of_its_rows_and_adds_none():
    book = workbook(["Report"], ["city", "land"], ["Lyon", "FR"], ["Nice"], ["Bern", "CH"], [], ["Oslo"])
    for cells in "A1:B1", "B3:B4", "A5:A6", "B5:B6":
        book.active.merge_cells(cells)
    book.save("in.xlsx")
    batch("in.xlsx", "out.csv", "-t", "{city} {land|?}")
    assert answers() == ["Lyon FR", "Nice FR", "Bern CH", "Oslo ?"]


def test_a_formula_with_no_saved_value_is_named():
    workbook(["id", "prompt"], [1, "a"], [None, '=A2&"b"'])
    for template in "{prompt}", "{id} {prompt|}":
        assert (
            "cell B3 is a formula with no saved value" in batch("in.xlsx", "out.csv", "-t", template).stderr
        )
    Path("a.prompt").write_text("{{id}}{{#if prompt}}!{{/if}}")
    assert "cell B3 is a formula" in batch("in.xlsx", "out.csv", "--prompt", "a.prompt").stderr
    assert "Note: Column B has a formula with no" in batch("in.xlsx", "out.csv", "-t", "{id}").stderr
    assert answers() == ["1"]


def test_a_formula_gives_its_saved_value_even_if_that_is_empty():
    with xlsxwriter.Workbook("made.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["a", "b"])
        page.write_formula("A2", "=1+1", None, 2)
        page.write_formula("B2", '=""', None, "EMPTY")
    with zipfile.ZipFile("made.xlsx") as made, zipfile.ZipFile("in.xlsx", "w") as saved:
        for name in made.namelist():
            saved.writestr(name, made.read(name).replace(b"EMPTY", b""))
    batch("in.xlsx", "out.csv", "-t", "{a}{b|!}")
    assert answers() == ["2!"]


@pytest.mark.parametrize(
    ("kind", "value", "code", "given"),
    [
        ("integer", 1200, "#,##0", "1200"),
        ("integer", 1199.6, "#,##0", "1200"),
        ("integer", -1200, "#,##0;(#,##0)", "-1200"),
        ("number", 1234.5, '#,##0.00 "€"', "1234.5"),
        ("number", 0.256, "0.0%", "0.256"),
        ("string", 1200, "#,##0", "1,200"),
    ],
)
def test_a_formatted_number_fits_a_numeric_variable(kind, value, code, given):
    workbook(["Count"], [value], formats={"A2": code})
    Path("a.prompt").write_text(f"---\ninput:\n  schema:\n    count: {kind}\n---\n{{{{count}}}}")
    batch("in.xlsx", "out.csv", "--prompt", "a.prompt")
    assert answers() == [given]
