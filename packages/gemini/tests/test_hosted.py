"""Calls Google, at your cost. It runs only with MODELHOOK_HOSTED=1 and a key.

MODELHOOK_GEMINI_MODEL names another model to try.
"""

import os

import pytest
from pydantic import BaseModel

import modelhook
import modelhook_gemini
from modelhook_gemini import FileSearch, GoogleMaps, Stores

MODEL = f"gemini/{os.environ.get('MODELHOOK_GEMINI_MODEL', 'gemini-flash-latest')}"
ASKED = os.environ.get("MODELHOOK_HOSTED") == "1" and {"GEMINI_API_KEY", "GOOGLE_API_KEY"} & os.environ.keys()

pytestmark = [
    pytest.mark.hosted,
    pytest.mark.skipif(not ASKED, reason="Set MODELHOOK_HOSTED=1 and GEMINI_API_KEY to call Google."),
]


class Report(BaseModel):
    headline: str
    code_word: str


def get_code_word() -> str:
    """Get today's code word."""
    return "marmalade"


def used(reply):
    return {part.name for part in reply.parts if isinstance(part, modelhook.ServerToolCall)}


def test_search_a_function_and_a_schema_then_saved_history(call):
    tools = ["web_search", get_code_word]
    reply = call(MODEL, "Search for a headline of today, and get the code word.", tools=tools, output=Report)
    assert ("marmalade" in reply.output.code_word.lower(), used(reply)) == (True, {"web_search"})
    assert modelhook_gemini.search_suggestions(reply)
    saved = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    assert "marmalade" in call(MODEL, "Repeat the code word.", messages=saved).text.lower()


def test_foreign_history():
    asked = modelhook.ToolCall("get_code_word", id="1")
    turns = modelhook.Message.model(asked), modelhook.Message.tool(asked.result("marmalade"))
    messages = [modelhook.Message.user("What is the code word?"), *turns]
    assert "marmalade" in modelhook.generate(MODEL, messages=messages, tools=[get_code_word]).text.lower()


@pytest.mark.parametrize(
    ("tool", "prompt"),
    [
        ("code_execution", "Run code to sum the first 500 primes."),
        ("url_context", "Summarise https://example.com in one line."),
        (GoogleMaps(48.8584, 2.2945), "Name a bakery near me."),
    ],
)
def test_built_in_tools(tool, prompt):
    assert getattr(tool, "name", tool) in used(modelhook.generate(MODEL, prompt, tools=[tool]))


def test_citation_spans_in_another_script():
    reply = modelhook.generate(MODEL, "今日の東京の天気を検索して、日本語で答えて。", tools=["web_search"])
    assert any(each.start is not None and reply.text[each.start : each.end] for each in reply.citations)


def test_stores_and_files(tmp_path):
    note = tmp_path / "note.txt"
    note.write_text("The code word is marmalade.")
    stores = Stores()
    store = stores.create("modelhook test")
    try:
        stores.upload(store, note, metadata={"year": 2027})
        reply = modelhook.generate(MODEL, "Search the files for the code word.", tools=[FileSearch(store)])
        assert {each.kind for each in reply.citations} == {"file"}
    finally:
        stores.delete(store, force=True)
    media = modelhook_gemini.upload_file(note)
    try:
        assert "marmalade" in modelhook.generate(MODEL, ["What is the code word?", media]).text.lower()
    finally:
        modelhook_gemini.delete_file(media)


async def test_embeddings_counts_and_models():
    vectors = await modelhook.aembed("gemini/gemini-embedding-2", ["a", "b"], config={"dimensions": 128})
    assert [len(each) for each in vectors] == [128, 128]
    plain = await modelhook_gemini.acount_tokens(MODEL, "Hi")
    assert await modelhook_gemini.acount_tokens(MODEL, "Hi", tools=[get_code_word]) > plain
    assert len(await modelhook.Registry().list_models("gemini")) > 10
