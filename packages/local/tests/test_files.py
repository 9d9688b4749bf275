import os
import pickle
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from documents import pdf
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import Citation
from modelhook_local import FileSearch
from modelhook_local._words import passages
from modelhook_mock import scripted

posix = pytest.mark.skipif(sys.platform == "win32", reason="Uses POSIX links and modes.")

TEXTS = {
    "refunds.md": "# Refunds\n\nA refund is paid within 30 days.",
    "filler.txt": "What is it that we do when there is a day to be had?",
    "zh.txt": "我们的退货政策允许三十天内退款。猫很可爱。",
    "ja.txt": "東京の天気は晴れです。コーヒーを飲みます。",
    "ko.txt": "서울의 날씨는 맑습니다.",
    "th.txt": "นโยบายการคืนเงินภายในสามสิบวัน",
    "hi.txt": "यह किताब हिन्दी में है।",
    "ar.txt": "كَتَبَ الطالب الدرس",
    "ru.txt": "Ёлка стоит в углу.",
    "eu.txt": "Crème brûlée on the Straße in Łódź, ﬁne and hy\xadphenated.",
    "short.txt": "Go and R use AI, v2 🚀",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def titles(search, query):
    return [each.title for each in search.search(query)]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return FileSearch(write(tmp_path_factory.mktemp("library"), TEXTS))


def test_the_model_gets_passages_and_the_caller_citations(tmp_path, use, call):
    write(tmp_path, {"a b/guide.pdf": pdf("Welcome", "Badges are blue"), "other.txt": "Lunch is at noon."})
    result, reply = use(FileSearch(tmp_path), "file_search", {"query": "What colour is a badge?"}, call=call)
    assert result.content == {"passages": [{"file": "a b/guide.pdf", "page": 2, "text": "Badges are blue"}]}
    file = tmp_path / "a b/guide.pdf"
    assert reply.citations == [
        Citation("file", "a b/guide.pdf", file.as_uri(), excerpt="Badges are blue", page=2, id=str(file))
    ]


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("When is it that we are refunded?", "refunds.md"),
        ('refund" OR (NEAR* -x:^ {y}', "refunds.md"),
        ("what is it", "filler.txt"),
        ("退货政策是什么？", "zh.txt"),
        ("猫", "zh.txt"),
        ("天気はどうですか", "ja.txt"),
        ("ｺｰﾋｰ", "ja.txt"),
        ("날씨가 어때요", "ko.txt"),
        ("คืนเงินได้ไหม", "th.txt"),
        ("किताब", "hi.txt"),
        ("كتب", "ar.txt"),
        ("ЕЛКА", "ru.txt"),
        ("Что стоило?", "ru.txt"),
        ("किताबें", "hi.txt"),
        ("طالب", "ar.txt"),
        *(
            (word, "eu.txt")
            for word in ("creme", "bru\u0302le\u0301e", "STRASSE", "lodz", "fine", "hyphenated")
        ),
        *((word, "short.txt") for word in ("go", "R", "ai", "V2", "🚀", "short")),
    ],
)
def test_a_question_in_any_script_finds_its_file(library, query, title):
    assert titles(library, query)[0] == title


@pytest.mark.parametrize("query", ["", " ", '"', "*", "\0", "\ud800", "zebra", "कुतुब"])
def test_a_query_that_matches_nothing_gives_nothing(library, query):
    assert library.search(query) == []


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_is_a_valid_query(library, query):
    assert "refunds.md" in titles(library, f"refund paid {query[:3]}")
    assert len(library.search(query)) <= 5


def test_a_very_long_question_is_a_valid_query(library):
    assert titles(library, " ".join(f"w{n}" for n in range(5000)) + " refund") == ["refunds.md"]


@settings(derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(["ab ", "c", ". ", "\n", "天。"]), st.integers(1, 900)), max_size=9)
)
def test_passages_are_short_and_lose_nothing(runs):
    text = "".join(piece * count for piece, count in runs)
    assert "".join("".join(passages(text)).split()) == "".join(text.split())
    assert all(len(each) <= 1202 for each in passages(text))


def test_the_rare_word_outranks_the_common_one(tmp_path):
    write(tmp_path, {f"{n}.txt": "report " * 5 for n in range(20)} | {"x.txt": "report on otters"})
    found = titles(FileSearch(tmp_path, max_results=3), "report otter")
    assert (found[0], len(found)) == ("x.txt", 3)


def test_the_names_of_folders_count(tmp_path):
    write(tmp_path, {f"Tax {year}/summary.txt": "Owed: 5" for year in (2023, 2024, 2025)})
    assert titles(FileSearch(tmp_path), "What was owed in 2024?")[0] == "Tax 2024/summary.txt"


def test_files_are_read_as_people_save_them(tmp_path):
    text = "The café’s crème brûlée costs 3 €."
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
    page = f"<html><style>p {{}}</style><footer>{text.replace('café', '<b>caf</b>&eacute;')}</footer>"
    write(tmp_path, {f"{each}.TXT": f"{text}\r\n".encode(each) for each in encodings})
    write(tmp_path, {f"{each}.Htm": page.encode(each) for each in encodings} | {"empty.md": "", "e.html": ""})
    search = FileSearch(tmp_path, max_results=20)
    assert search.refresh() == {}
    assert [each.excerpt for each in search.search("cafe")] == [text] * 10


@pytest.mark.parametrize("saved", [False, True])
def test_the_index_follows_changes_at_once(tmp_path, saved):
    folder = write(tmp_path / "files", {"a.txt": "apple", "sub/b.txt": "berry"})
    search = FileSearch(folder, index=folder / "index.db" if saved else None)
    assert titles(search, "apple") == ["a.txt"]
    write(folder, {"a.txt": "mango", "c.txt": "apple"})
    assert (titles(search, "apple"), titles(search, "mango")) == (["c.txt"], ["a.txt"])
    (folder / "sub").rename(folder / "moved")
    (folder / "c.txt").unlink()
    assert titles(search, "apple berry") == ["moved/b.txt"]
    assert search.refresh() == {}


def test_unreadable_files_are_reported_to_the_caller_the_log_and_the_model(tmp_path, use, caplog):
    bad = {
        "broken.pdf": (b"%PDF-1.7 nothing", "could not be parsed"),
        "locked.pdf": (pdf("otter", password="hush"), "password"),
        "scan.pdf": (pdf(""), "OCR"),
        "binary.txt": (bytes(range(256)), "binary"),
        "letter.docx": (b"PK", "suffix"),
        "huge.txt": (b"", "100 MiB"),
    }
    write(tmp_path, {name: data for name, (data, _) in bad.items()} | {"open.pdf": pdf("otter", password="")})
    os.truncate(tmp_path / "huge.txt", 101 * 1024**2)
    search = FileSearch(tmp_path)
    result, reply = use(search, "file_search", {"query": "otter"})
    assert [each.title for each in reply.citations] == ["open.pdf"]
    assert result.content["not_searched"]["count"] == 6
    skipped = search.refresh()
    assert all(reason in skipped[tmp_path / name] for name, (_, reason) in bad.items())
    assert caplog.text.count("left out 6 files") == 1
    write(tmp_path, {"binary.txt": "mended"})
    assert tmp_path / "binary.txt" not in search.refresh()


@posix
def test_hidden_files_and_links_that_leave_are_left_out(tmp_path):
    write(tmp_path, dict.fromkeys(["out/a.txt", "in/.b.txt", "in/.git/c.txt", "in/d.txt"], "otter"))
    folder = tmp_path / "in"
    links = {"file.txt": "../out/a.txt", "dir": "../out", "hidden.txt": ".b.txt", "loop": ".", "me": "me"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.txt")
    search = FileSearch(folder)
    assert titles(search, "otter") == ["d.txt"]
    assert sorted(path.name for path in search.refresh()) == ["dir", "file.txt"]


def test_several_paths_and_named_files(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, dict.fromkeys(["a/x.txt", "b/x.txt", ".NOTES"], "otter")))
    search = FileSearch(["a", "b", "a/x.txt", ".NOTES"])
    monkeypatch.chdir("a")
    assert sorted(titles(search, "otter")) == [".NOTES", "a/x.txt", "b/x.txt"]
    (tmp_path / ".NOTES").unlink()
    assert list(search.refresh()) == [tmp_path / ".NOTES"]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_a_name_that_is_not_unicode_is_searched(tmp_path, use):
    write(tmp_path, {os.fsdecode(b"caf\xe9.txt"): "otter"})
    _, reply = use(FileSearch(tmp_path), "file_search", {"query": "otter"})
    assert modelhook.load_messages(modelhook.dump_messages(reply.messages)) == reply.messages
    assert reply.citations[0].url.endswith("caf%E9.txt")


@posix
def test_a_saved_index_is_private_and_spares_the_next_run_the_parsing(tmp_path, processes):
    folder, index = write(tmp_path / "files", {"a.html": "<p>otter</p>"}), tmp_path / "cache/index.db"
    time.sleep(0.05)  # a file written this very moment is read again
    search = FileSearch(folder, index=index)
    assert titles(search, "otter") == titles(pickle.loads(pickle.dumps(search)), "otter") == ["a.html"]
    assert len(processes) == 1
    assert (index.stat().st_mode & 0o777, index.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_searches_that_share_an_index_file_see_only_their_own_files(tmp_path):
    write(tmp_path, {"a/a.txt": "otter", "b/b.txt": "otter"})
    searches = [FileSearch(tmp_path / name, index=tmp_path / "index.db") for name in "ab"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda each: titles(each, "otter"), searches * 6)) == [["a.txt"], ["b.txt"]] * 6


def test_a_file_that_is_not_an_index_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    for file in tmp_path / "shop.db", write(tmp_path, {"notes.txt": "mine"}) / "notes.txt":
        before = file.read_bytes()
        with pytest.raises(modelhook.ConfigError, match=file.name):
            FileSearch(tmp_path, index=file).refresh()
        assert file.read_bytes() == before


def test_a_deadline_stops_indexing_and_the_next_search_carries_on(tmp_path, use, processes):
    write(tmp_path, {"a.txt": "otter", "slow.pdf": pdf("a", repeat=1_000_000), "z.txt": "otter"})
    search = FileSearch(tmp_path)
    with pytest.raises(modelhook.DeadlineError):
        use(search, "file_search", {"query": "otter"}, timeout=1)
    assert processes[0].wait(10) != 0
    (tmp_path / "slow.pdf").unlink()
    assert sorted(titles(search, "otter")) == ["a.txt", "z.txt"]


@pytest.mark.parametrize(
    "text", ["Le café coûte 3 €.", "退货政策允许三十天内退款。", "Возврат за тридцать дней.", "A naïve text."]
)
@pytest.mark.parametrize(
    ("name", "encoding", "bad"),
    [
        ("a.html", "utf-8", b"\x92"),
        ("a.txt", "utf-8", b"\x92"),
        ("a.txt", "utf-8-sig", b"\xff"),
        ("a.txt", "utf-16", b"\xd8\xd8"),
    ],
)
def test_one_bad_byte_costs_one_character(tmp_path, name, text, encoding, bad):
    start = '<meta charset="utf-8"><p>' * (name == "a.html")
    search = FileSearch(write(tmp_path, {name: f"{start}{text} ".encode(encoding) + bad}))
    assert [each.excerpt for each in search.search(text)] == [f"{text} \ufffd"]


def test_text_that_may_be_garbled_is_reported(tmp_path):
    japanese = "東京の天気は晴れです。返金は三十日以内に支払われます。".encode("shift_jis") * 5
    mixed = "crème brûlée ".encode() * 5 + "crème brûlée ".encode("cp1252") * 2
    files = {"whole.txt": japanese, "damaged.txt": japanese + b"\x92 " + japanese, "mixed.txt": mixed}
    search = FileSearch(write(tmp_path, files | {"app.html": "<script>draw()</script>"}))
    assert {path.name: reason[:24] for path, reason in search.refresh().items()} == {
        "damaged.txt": "Its encoding is unclear,",
        "mixed.txt": "6 of its characters coul",
        "app.html": "It has no text. It may b",
    }
    assert (titles(search, "天気")[0], titles(search, "creme")) == ("whole.txt", ["mixed.txt"])


def test_the_scanned_pages_of_a_pdf_are_reported_and_the_rest_is_searched(tmp_path, use):
    pages = ["Otter report", "", "", "Scanned by Acme", "A logo", "Long " * 30, ""]
    write(tmp_path, {"a.pdf": pdf(*pages, pictures={2: 900, 4: 900, 5: 60, 6: 900})})
    search = FileSearch(tmp_path)
    result, reply = use(search, "file_search", {"query": "otter"})
    assert [each.page for each in reply.citations] == [1]
    assert "pages 2-4, 7." in result.content["not_searched"]["such_as"]["a.pdf"]
    assert list(search.refresh()) == [tmp_path / "a.pdf"]


def test_an_index_in_the_first_format_is_built_again(tmp_path):
    folder = write(tmp_path / "files", {"a.txt": "otter"})
    with closing(sqlite3.connect(tmp_path / "index.db")) as db:
        db.executescript("""
            CREATE TABLE files (path BLOB PRIMARY KEY, size, modified, changed, problem);
            CREATE TABLE passages (id INTEGER PRIMARY KEY, path BLOB, page, text);
            CREATE INDEX passages_by_path ON passages (path);
            CREATE VIRTUAL TABLE terms USING fts5(words, tokenize='porter ascii');
            INSERT INTO terms VALUES ('garbled');
            PRAGMA application_id = 0x6D686C02;
        """)
    search = FileSearch(folder, index=tmp_path / "index.db")
    assert (titles(search, "otter"), titles(search, "garbled")) == (["a.txt"], [])


@pytest.mark.parametrize("name", ["file_search", "code_execution"])
def test_a_search_or_code_that_was_cut_off_runs_again_on_resuming(tmp_path, name):
    tools, saves = [FileSearch(write(tmp_path, {"a.txt": "An ottEr"})), "code_execution"], []
    arguments = {"query": "otter"} if name == "file_search" else {"code": "'ott' + 'Er'"}
    model = scripted(modelhook.ToolCall(name, arguments), "Done.")
    modelhook.generate(model, "Go.", tools=tools, on_change=saves.append)
    last_before_result = [each for each in saves if "ottEr" not in repr(each)][-1]
    reply = modelhook.generate(scripted("Done."), messages=last_before_result, tools=tools)
    assert "ottEr" in str(reply.parts[0].content)


def test_a_file_that_mixes_two_encodings_is_reported(tmp_path):
    quoted = "The customer’s note said “five days”, and the clerk’s reply said “six”. "
    (tmp_path / "mixed.txt").write_bytes(quoted.encode("cp1252") + "We met at the café.".encode())
    (tmp_path / "whole.txt").write_bytes(f"{quoted}We met at the café.".encode("cp1252"))
    [(file, reason)] = FileSearch(tmp_path).refresh().items()
    assert file.name == "mixed.txt"
    assert "some of it is UTF-8" in reason
