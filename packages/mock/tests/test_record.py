import asyncio
import dataclasses
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from faulty import FaultyServer, status
from hypothesis import given, settings
from hypothesis import strategies as st
from wires import KEY, WIRES

import modelhook
from modelhook import Capabilities, Media, ProviderData, ToolCall
from modelhook_mock import _record, _record_codec, scripted
from modelhook_mock._record import RecordingError, recording


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    return tmp_path / "folder" / "calls.json"


def real(*turns, **options):
    """A model in its own registry that plays `turns`. With none, any call to it fails."""
    options.setdefault("capabilities", scripted().capabilities)
    return modelhook.Registry().define_model("acme", "v1", scripted(*turns).generate, **options)


def test_a_tool_loop_replays_with_every_kind_of_event(path, call):
    def look(at: str) -> Media:
        return Media("image/png", at.encode() * 1000)

    first = [
        modelhook.Thinking("Hm"),
        ToolCall("look", {"at": "é"}, provider_data=ProviderData("acme", {"s": "1"})),
    ]
    second = [
        "A ",
        "cat \ud83d",
        Media("image/png", b"\xff"),
        modelhook.Citation("web", url="https://example.com"),
    ]
    second += [modelhook.Usage(1, 2), modelhook.Adjustment("a", "b"), modelhook.Finish("length", "MAX")]
    with recording(path):
        recorded = call(real(first, second), "Look", tools=[look])
    with recording(path):
        assert call(real(), "Look", tools=[look]) == recorded
    assert '"at": "é"' in path.read_text(encoding="utf-8")
    assert path.stat().st_size < 4000


@pytest.mark.parametrize("provider", WIRES)
def test_each_provider_replays_with_no_server_and_no_key(path, monkeypatch, provider):
    wire = WIRES[provider]

    def application():
        reply = modelhook.generate(wire.model, "Hello", registry=modelhook.Registry())
        with pytest.raises(modelhook.AuthError) as refused:
            modelhook.generate(wire.model, "Again")
        return reply, str(refused.value), vars(refused.value)

    with FaultyServer() as server, recording(path):
        for name, value in wire.environment(server.url).items():
            monkeypatch.setenv(name, value)
        server.actions += [server.default, status(401)]
        recorded = application()
    for name in wire.environment("").keys() & {"GEMINI_API_KEY", "OPENAI_API_KEY"}:
        monkeypatch.delenv(name)
    with recording(path):
        assert application() == recorded
    assert KEY not in path.read_text()


def test_probes_and_embeddings_replay(path):
    async def probe(model, registry):
        return Capabilities(embed=True, media=("image/*",))

    async def vectors(request):
        return [[0.1, 1 / 3] for _ in request.texts]

    async def unreachable(*_):
        raise AssertionError

    for ask, embed in (probe, vectors), (unreachable, unreachable):
        model = real(capabilities=None, probe=ask, embedder=modelhook.Embedder(embed, batch_size=1))
        with recording(path):
            assert modelhook.embed(model, ["a", "b"]) == [[0.1, 1 / 3]] * 2
            assert modelhook.run_sync(model.resolve_capabilities()).media == ("image/*",)
    assert path.read_text().count('"probe"') == 1


def test_errors_replay_with_their_type_and_what_had_arrived(path):
    class Own(modelhook.ProviderError):
        pass

    turns = [modelhook.RateLimitError("Wait", retry_after=0), ["Half", Own("Gone", status=410)]]
    for model in real(*turns), real():
        with recording(path), pytest.raises(Own, match="Gone") as caught:
            modelhook.generate(model, "Go")
        assert (caught.value.status, caught.value.partial.text) == (410, "Half")


async def test_calls_are_found_in_any_order_and_equal_ones_in_theirs(path):
    with recording(path):
        model = real("1", "2", "3")
        for prompt in "aba":
            await modelhook.agenerate(model, prompt)
    with recording(path):
        replies = await asyncio.gather(*(modelhook.agenerate(real(), prompt) for prompt in "baa"))
    assert [each.text for each in replies] == ["2", "1", "3"]


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"prompt": "Bye"}, r'-\s+"text": "Hi"\n\+\s+"text": "Bye"'),
        ({"config": {"temperature": 0}}, r'\+\s+"temperature": 0'),
        ({"tools": [modelhook.Tool("f")]}, r'\+\s+"name": "f"'),
        ({"output": int}, r'\+\s+"type": "integer"'),
        ({}, "more often"),
    ],
)
def test_a_changed_request_shows_a_diff_even_if_the_error_was_caught(path, change, shown):
    def application():
        modelhook.generate(real("Hello"), "Hi")
        with pytest.raises(modelhook.ModelhookError):
            modelhook.generate(real(), **{"prompt": "Hi", **change})

    with recording(path):
        modelhook.generate(real("Hello"), "Hi")
    with pytest.raises(RecordingError, match=shown), recording(path):
        application()


def test_in_ci_a_missing_recording_fails_unless_it_is_asked_for(path, monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises(RecordingError, match="no recording"), recording(path):
        modelhook.generate(real("Hello"), "Hi")
    with recording(path, again=True):
        modelhook.generate(real("Hello"), "Hi")
    assert "Hello" in path.read_text()


def test_no_key_is_stored_even_where_a_plugin_or_a_prompt_shows_it(path, monkeypatch):
    @dataclass
    class Config:
        api_key: str

    monkeypatch.setenv("ACME_TOKEN", "from-the-environment")
    model = real(modelhook.AuthError("Bad: from-the-config", body={"key": "from-the-config"}))
    model.registry.configure("acme", Config("from-the-config"))
    with recording(path), pytest.raises(modelhook.AuthError):
        modelhook.generate(model, "Is from-the-environment valid?")
    assert "from-the" not in path.read_text()


SECRET = "sk-acme-0123456789abcdefghij"


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.sets(st.integers(1, 60), min_size=3), st.sampled_from([str, modelhook.Text, modelhook.Thinking]))
def test_a_key_is_not_stored_however_it_is_cut_and_the_replay_has_it(tmp_path_factory, cuts, kind):
    path = tmp_path_factory.mktemp("keys") / "calls.json"
    text, cuts = f"Use {SECRET}{SECRET}.", sorted(cuts)
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    turn = [step for piece in pieces for step in (kind(piece), modelhook.Usage(0, 1))]

    def application(model):
        chat = modelhook.Chat(model)
        return chat.send("Which?"), chat.send("Sure?")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACME_KEY", SECRET)
        with recording(path, again=True):
            recorded = application(real([*turn, "Done"], "Yes"))
        with recording(path):
            assert application(real()) == recorded
    events = json.loads(path.read_text())["calls"][0]["events"]
    stored = "".join(each if type(each) is str else each.get("part", {}).get("text", "") for each in events)
    assert stored == "Use [key ACME_KEY][key ACME_KEY].Done"
    assert "0123456789" not in path.read_text()
    with recording(path):
        first, _ = application(real())
    assert "".join(part.text for part in first.messages[1].parts) == "Use [key][key].Done"


def test_a_key_that_was_cut_off_is_not_stored(path, monkeypatch):
    monkeypatch.setenv("ACME_KEY", SECRET)
    with recording(path):
        modelhook.generate(real(["Use ", *SECRET[:-1], modelhook.Finish("length")]), "Which?")
    events = json.loads(path.read_text())["calls"][0]["events"]
    assert "".join(each for each in events if type(each) is str) == "Use [key]"


def test_a_key_of_data_is_no_secret(path, monkeypatch):
    monkeypatch.setenv("SORT_KEY", "created_at")
    with recording(path):
        modelhook.generate(real("ORDER BY created_at"), "Sort by created_at")
    monkeypatch.delenv("SORT_KEY")
    with recording(path):
        assert modelhook.generate(real(), "Sort by created_at").text == "ORDER BY created_at"


def test_a_recording_of_version_1_replays(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "created_at")
    refunded = []

    @modelhook.tool(confirm=True)
    def refund(order: int, amount: float) -> str:
        """Refund an order."""
        refunded.append((order, amount))
        return "refunded"

    def photo(order: int) -> Media:
        """Show the parcel."""
        return Media("image/png", b"\xff")

    async def unreachable(*_):
        raise AssertionError

    model = real(capabilities=None, probe=unreachable, embedder=modelhook.Embedder(unreachable))
    with recording(Path(__file__).parent / "data/recording-v1.json"):
        options = {"tools": [refund, photo], "approve": lambda _: True, "config": {"temperature": 0}}
        reply = modelhook.generate(model, "Refund the last order by created_at.", **options)
        assert modelhook.embed(model, ["a"]) == [[0.5, 0.25]]
    assert (reply.text, reply.usage, refunded) == ("Refunded.", modelhook.Usage(30, 6), [(7, 19.9)])


def test_all_of_usage_and_finish_is_kept():
    usage = modelhook.Usage(5, 4, 3, 2, 1, details={"a": 1}, cost=Decimal("0.10"), tier="flex", model="a/b")
    for event in usage, modelhook.Finish(allow_empty=True, response_id="r", response_model="m"):
        loaded = _record_codec.load_event(json.loads(json.dumps(_record_codec.dump_event(event))))
        assert repr(dataclasses.astuple(loaded)) == repr(dataclasses.astuple(event))


def test_reranking_and_media_embeddings_replay_with_their_usage(path):
    echo = modelhook.lookup_model("mock/echo")

    async def probe(model, registry):
        return Capabilities(embed=True, embed_media=True, rerank=True, takes_text=False, context_window=9)

    async def unreachable(*_):
        raise AssertionError

    def application(**options):
        model = real(capabilities=None, **options)
        with recording(path):
            vectors = modelhook.embed(model, ["a b", Media("image/png", b"\xff" * 9000)])
            ranked = modelhook.rerank(model, "red fox", ["a dog", "The fox."])
            return (
                vectors,
                vectors.usage,
                ranked,
                ranked.usage,
                modelhook.run_sync(model.resolve_capabilities()),
            )

    recorded = application(probe=probe, embedder=echo.embedder, reranker=echo.reranker)
    assert recorded[1:4] == (
        modelhook.Usage(2),
        [modelhook.Ranked(1, 0.5, "The fox."), modelhook.Ranked(0, 0, "a dog")],
        modelhook.Usage(6),
    )
    offline = {"embedder": modelhook.Embedder(unreachable), "reranker": modelhook.Reranker(unreachable)}
    assert application(probe=unreachable, **offline) == recorded
    assert path.stat().st_size < 3000


def test_a_stream_left_early_replays_only_that_far(path, monkeypatch):
    async def endless(request):
        yield "First"
        await asyncio.Event().wait()

    model = modelhook.Registry().define_model("acme", "v1", endless)
    for _ in range(2):
        with recording(path), modelhook.stream(model, "Go") as stream:
            assert next(iter(stream)).text == "First"
    monkeypatch.setattr(_record, "_GRACE_SECONDS", 0.01)
    with recording(path), pytest.raises(modelhook.DeadlineError):
        modelhook.generate(model, "Go", timeout=0.2)
    with pytest.raises(RecordingError, match="cancelled"), recording(path):
        modelhook.generate(model, "Go")


@pytest.mark.parametrize("text", ["", "[]", '{"format": "other"}', "<<<<<<< HEAD"])
def test_a_damaged_recording_is_named(path, text):
    path.parent.mkdir()
    path.write_text(text)
    with pytest.raises(RecordingError, match=r"Cannot read the recording .*calls\.json"), recording(path):
        pass


def test_a_scripted_model_is_left_alone(path):
    with recording(path):
        modelhook.generate(scripted("Hello"), "Hi")
    assert not path.exists()


DATA = st.dictionaries(st.text(), st.none() | st.integers() | st.text())


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.text()
    | st.builds(ToolCall, st.text(), DATA)
    | st.builds(modelhook.Thinking, st.text())
    | st.builds(modelhook.Citation, st.just("url"), metadata=DATA)
)
def test_an_event_survives_the_file(event):
    assert _record_codec.load_event(json.loads(json.dumps(_record_codec.dump_event(event)))) == event


SUITE = """
import os, sys, pytest

def test_untouched():
    assert not {"modelhook", "pydantic"} & sys.modules.keys()

@pytest.mark.parametrize("word", ["a/b", "A/b", "fails"])
def test_word(modelhook_recording, word):
    import modelhook

    async def model(request):
        yield os.environ["ANSWER"]

    modelhook.define_model("acme", "v1", model)
    assert modelhook.generate("acme/v1", word).text == "first" and word != "fails"
"""


def test_the_fixture_keeps_the_recordings_of_passing_tests_and_costs_others_nothing(path, tmp_path):
    def run(answer, *options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_modelhook", *options]
        environment = {
            **os.environ,
            "ANSWER": answer,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "",
        }
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout

    (tmp_path / "test_suite.py").write_text(SUITE)
    assert "1 failed, 3 passed" in run("first")
    assert len(list(tmp_path.glob("recordings/test_suite/test_word-*.json"))) == 2
    assert "3 failed, 1 passed" in run("second", "--modelhook-record")
    assert "1 failed, 3 passed" in run("second")
