"""Runs the examples against the stand-in."""

import runpy
import sys
from pathlib import Path

import pytest
from gemini_standin import Turn, call, server_tool

EXAMPLES = Path(__file__).parents[3] / "examples"
SEARCH = server_tool("GOOGLE_SEARCH_WEB", {"queries": ["q"]})
FOUND = {"groundingChunks": [{"web": {"uri": "https://a.example", "title": "A"}}]}


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"gemini_{name}.py"), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def last_result(request):
    return request.body["contents"][-1]["parts"][0]["functionResponse"]["response"]["output"]


def test_share_price(gemini, run):
    code = {"executableCode": {"language": "PYTHON", "code": "print(400 ** 0.5)"}}
    result = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "20.0\n"}}
    gemini.queue(Turn(SEARCH, code, result, "It is 20.", groundingMetadata=FOUND))
    assert run("share_price") == [
        "[web_search] {'queries': ['q']}",
        "[code_execution] {'code': 'print(400 ** 0.5)'}",
        "It is 20.",
        "Source: A https://a.example",
    ]


def test_order_lookup(gemini, run):
    gemini.queue(call("get_order_status", order_id="123"), lambda request: f"It is {last_result(request)}.")
    assert run("order_lookup") == ["It is shipped, due on Friday."]


def test_search_and_function(gemini, run):
    def advise(request):
        advice = f'{{"city": "Tromsø", "celsius": -4, "wear": ["{last_result(request)[0]}"]}}'
        return Turn(advice, groundingMetadata=FOUND)

    gemini.queue(Turn(SEARCH, call("list_wardrobe")), advise)
    assert run("search_and_function") == ["-4 degrees in Tromsø: wear parka", "Source: A https://a.example"]


def test_ask_folder(gemini, run, tmp_path):
    def answer(request):
        [store] = request.tools["fileSearch"]["fileSearchStoreNames"]
        [(name, document)] = gemini.storage.documents.items()
        assert name.startswith(store)
        found = {"groundingChunks": [{"retrievedContext": {"title": document["displayName"]}}]}
        return Turn(server_tool("FILE_SEARCH"), gemini.storage.data[name].decode(), groundingMetadata=found)

    (tmp_path / "leave.md").write_text("Ten days.")
    gemini.queue(answer)
    lines = run("ask_folder", tmp_path, "How much leave?")
    assert lines == ["Indexed 1 files and skipped 0.", "Ten days.", "Source: leave.md"]
    assert not gemini.storage.stores
