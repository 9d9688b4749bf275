"""Gemini Live through the public API and the real SDK, against the stand-in."""

import asyncio
import base64
import json
import logging
import runpy
import sys
import wave
from datetime import date
from decimal import Decimal
from enum import IntEnum
from pathlib import Path
from typing import Literal

import pytest
from google.oauth2.credentials import Credentials
from live_standin import DONE, GO_AWAY, INTERRUPTED, KEY, Close, audio, call, handle, said
from pydantic import BaseModel

import modelhook
import modelhook_gemini
from modelhook import Media, Message, Retry, ServerToolCall, Thinking, ToolCall, Usage

MODEL, BLOCKING = "gemini/gemini-3.8-live", "gemini/gemini-3.1-flash-live-preview"
NATIVE, EXTENDED = "gemini/gemini-2.5-flash-native-audio-latest", "gemini/gemini-3.8-live-extended-thinking"
PNG = Media("image/png", b"\x89PNG\xff\xfe")
IDLE = {"serverContent": {"turnComplete": True, "interactionStatus": "IDLE"}}


def live(model=MODEL, **options):
    return modelhook.live(model, **{"retry": Retry(delay=0.001), "timeout": 20} | options)


async def ask(session, *prompt):
    await session.send(*prompt or ["Hi"])
    return [chunk async for chunk in session.turn()]


def text(chunks):
    return "".join(chunk.text for chunk in chunks)


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Fog in {city}"


def with_options(**options):
    return modelhook.tool(weather, provider_options={"gemini": options})


async def test_a_spoken_answer_comes_with_its_text(gemini_live):
    thought = {"serverContent": {"modelTurn": {"parts": [{"text": "Hm.", "thought": True}]}}}
    usage = {"usageMetadata": {"promptTokenCount": 9, "responseTokenCount": 4, "thoughtsTokenCount": 2}}
    news = [{"serverContent": {}}, {"somethingNew": {"a": 1}}, b""]
    gemini_live.play(["prompt", *news, thought, said("Hello"), audio(b"\xfb\xff"), DONE | usage])
    config = {"voice": "Kore", "max_output_tokens": 50, "temperature": 0}
    async with live(system="Be brief.", config=config) as session:
        assert [each.kind for each in session.adjustments] == ["ignored_option"]
        chunks = await ask(session)
    assert isinstance(chunks[0].part, Thinking)
    assert (text(chunks), chunks[-1].audio, session.usage) == ("Hello", b"\xfb\xff", Usage(9, 6, 2))
    assert gemini_live.peers[0].setup == {
        "model": "models/gemini-3.8-live",
        "generationConfig": {
            "responseModalities": ["AUDIO"],
            "maxOutputTokens": 50,
            "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "Kore"}}},
        },
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "inputAudioTranscription": {},
        "outputAudioTranscription": {},
        "sessionResumption": {},
    }


async def test_a_typed_prompt_sees_the_image_streamed_before_it(gemini_live):
    async with live() as session:
        await session.send(PNG)
        await ask(session, "What is this?")
        await ask(session, "Thanks")
    [peer] = gemini_live.peers
    assert peer.kinds == ["video", "prompt", "prompt"]
    assert [len(frame["clientContent"]["turns"][0]["parts"]) for frame in peer.frames[2:]] == [2, 1]
    assert [each.kind for each in session.adjustments] == ["image_repeated"]


@pytest.mark.parametrize(
    ("detects", "kinds"),
    [
        (True, ["audio", "audio", "audio", "audioStreamEnd"]),
        (False, ["activityStart", "audio", "audio", "audio", "activityEnd"]),
    ],
)
async def test_streamed_audio_arrives_whole(gemini_live, detects, kinds):
    pcm = bytes(range(256)) * 600
    extra = {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": not detects}}}
    async with live(config={"extra_body": extra}) as session:
        await session.send_audio(pcm)
        await session.send_audio(b"ab")
        await session.end_audio()
        assert text([chunk async for chunk in session.turn()]) == "Hello there."
    assert (gemini_live.peers[0].kinds, gemini_live.peers[0].pcm) == (kinds, pcm + b"ab")


async def test_history_seeds_only_the_first_connection(gemini_live):
    earlier = ToolCall("weather", {"city": "Oslo"}, "x")
    history = [Message.user("Oslo?"), Message.model(earlier), Message.tool(earlier.result("Fog"))]
    gemini_live.play(["prompt", handle("h"), Close()])
    async with live(messages=history) as session:
        await ask(session)
    first, second = gemini_live.peers
    assert (first.kinds, second.kinds) == (["context", "prompt"], ["prompt"])
    assert [turn["parts"] for turn in first.frames[1]["clientContent"]["turns"]][1:] == [
        [{"text": '[Called the tool weather with {"city":"Oslo"}]'}],
        [{"text": "[The tool weather returned: Fog]"}],
    ]
    assert {each.kind for each in session.adjustments} == {"history_as_text", "resent"}


async def test_a_tool_round_sends_only_what_was_asked_for(gemini_live):
    gemini_live.play(["prompt", call("weather", city="Oslo"), "result", said("Foggy."), DONE])
    async with live(BLOCKING, tools=[weather]) as session:
        assert text(await ask(session)) == "Foggy."
    [peer] = gemini_live.peers
    assert peer.results == [{"id": "c1", "name": "weather", "response": {"output": "Fog in Oslo"}}]
    assert peer.setup["tools"][0]["functionDeclarations"][0].keys() == {"name", "description", "parameters"}


async def test_a_call_without_an_id_is_answered_without_one_and_with_its_image(gemini_live):
    def look() -> list:
        return [PNG, Media("application/pdf", b"%PDF")]

    gemini_live.play(
        ["prompt", {"toolCall": {"functionCalls": [{"name": "look"}]}}, "result", said("A"), DONE]
    )
    async with live(BLOCKING, tools=[look]) as session:
        await ask(session)
    [result] = gemini_live.peers[0].results
    assert "id" not in result
    assert [base64.b64decode(part["inlineData"]["data"]) for part in result["parts"]] == [PNG.data]


@pytest.mark.parametrize("crossed", [False, True])
async def test_a_result_after_the_reply_ended_is_answered_in_the_same_turn(gemini_live, crossed):
    ending = [said("One moment. "), DONE]
    middle = ["result", *ending] if crossed else [*ending, "result"]
    gemini_live.play(["prompt", call("weather", city="Oslo"), *middle, 0.05, said("Foggy."), IDLE])
    async with live(tools=[weather]) as session:
        assert text(await ask(session)) == "One moment. Foggy."


async def test_a_silent_result_draws_no_second_answer(gemini_live):
    noting = ["prompt", said("Noted."), call("weather", city="Oslo"), DONE, "result"]
    gemini_live.play([*noting, "prompt", said("Next."), DONE])
    async with live(NATIVE, tools=[with_options(scheduling="SILENT")]) as session:
        assert [text(await ask(session)), text(await ask(session))] == ["Noted.", "Next."]
    [peer] = gemini_live.peers
    assert peer.setup["tools"][0]["functionDeclarations"][0]["behavior"] == "NON_BLOCKING"
    assert peer.results[0]["scheduling"] == "SILENT"


async def test_a_model_that_thinks_on_keeps_its_turn_open(gemini_live):
    thinking = {"serverContent": {"turnComplete": True, "interactionStatus": "IN_PROGRESS"}}
    gemini_live.play(["prompt", said("Hm. "), thinking, 0.05, said("Yes."), IDLE])
    async with live(EXTENDED) as session:
        assert text(await ask(session)) == "Hm. Yes."
    assert [each.kind for each in session.adjustments] == ["thinking_level"]


async def test_speaking_over_the_model_cancels_its_call(gemini_live):
    stopped = asyncio.Event()

    async def slow() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    gemini_live.play(
        ["prompt", call("slow"), 0.05, {"toolCallCancellation": {"ids": ["c1"]}}, INTERRUPTED, DONE]
    )
    async with live(tools=[slow]) as session:
        _, cancelled, interrupted = await ask(session)
        await asyncio.wait_for(stopped.wait(), 5)
    assert (cancelled.cancelled.id, interrupted.interrupted, gemini_live.peers[0].results) == ("c1", True, [])


async def test_search_beside_a_function_gives_citations(gemini_live):
    grounding = {
        "webSearchQueries": ["café"],
        "searchEntryPoint": {"renderedContent": "<div/>"},
        "groundingChunks": [{"web": {"uri": "https://example.com", "title": "Example"}}],
        "groundingSupports": [{"segment": {"startIndex": 7, "endIndex": 12}, "groundingChunkIndices": [0]}],
    }
    notice = {"modelTurn": {"parts": [{"codeExecutionResult": {"output": "Searching."}}]}}
    frames = [{"serverContent": notice}, {"serverContent": {"groundingMetadata": grounding}}]
    gemini_live.play(["prompt", *frames, said("Café: "), said("open."), DONE])
    async with live(NATIVE, tools=["web_search", weather]) as session:
        chunks = await ask(session)
    search, found, source = [chunk.part for chunk in chunks if chunk.part]
    assert isinstance(search, ServerToolCall)
    assert (search.arguments, found.content) == ({"queries": ["café"]}, {"search_suggestions": "<div/>"})
    assert (source.url, text(chunks)[source.start : source.end]) == ("https://example.com", "open.")
    assert gemini_live.peers[0].setup["tools"][0] == {"googleSearch": {}}
    assert session.usage.details == {"web_searches": 1}


async def test_transcription_settings_apply_to_what_is_heard(gemini_live):
    async with live("gemini/gemini-3.5-transcribe-live", config={"vocabulary": ["Tromsø"]}):
        pass
    setup = gemini_live.peers[0].setup
    assert setup["inputAudioTranscription"] == {"customVocabulary": ["Tromsø"]}
    assert setup["generationConfig"] == {"responseModalities": ["TEXT"]}


async def test_a_decimal_argument_keeps_every_digit(gemini_live):
    paid = []

    def pay(amount: Decimal) -> None:
        paid.append(amount)

    asked = json.dumps(call("pay", amount=0)).replace(": 0", ": 1.234567890123456789").encode()
    gemini_live.play(["prompt", asked, "result", said("Paid."), DONE])
    async with live(BLOCKING, tools=[pay]) as session:
        await ask(session)
    assert paid == [Decimal("1.234567890123456789")]


@pytest.mark.parametrize(
    "start", ["", "publishers/google/models/", "projects/p/locations/us/publishers/google/models/"]
)
async def test_every_form_of_a_vertex_name_is_set_up_in_full(gemini_live, start):
    registry = modelhook.Registry()
    account = {"project": "p", "location": "us", "credentials": Credentials(KEY)}
    modelhook_gemini.init(modelhook_gemini.Config(base_url=gemini_live.url, **account), registry=registry)
    async with live(f"gemini/{start}gemini-3.8-live", registry=registry):
        pass
    assert (
        gemini_live.peers[0].setup["model"]
        == "projects/p/locations/us/publishers/google/models/gemini-3.8-live"
    )


async def test_go_away_moves_the_session_after_the_turn_with_the_newest_handle(gemini_live):
    unusable = {"sessionResumptionUpdate": {"resumable": False}}
    gemini_live.play(
        [handle("old"), "prompt", said("One "), GO_AWAY, said("two."), DONE, handle("new"), unusable]
    )
    async with live() as session:
        first, second = await ask(session), await ask(session)
    assert (text(first), second[0].resumed, text(second)) == ("One two.", True, "Hello there.")
    assert [peer.setup["sessionResumption"] for peer in gemini_live.peers] == [{}, {"handle": "new"}]
    assert [peer.kinds for peer in gemini_live.peers] == [["prompt"], ["prompt"]]


@pytest.mark.parametrize(
    "ending", [[Close()], [Close(1011, "Internal error")], [GO_AWAY, Close(1008, "Late")]]
)
async def test_a_call_that_a_drop_lost_gets_an_error_and_runs_once(gemini_live, ending):
    runs = []

    def pay() -> int:
        runs.append(1)
        return len(runs)

    gemini_live.play(
        [handle("h"), "prompt", call("pay"), "result", *ending],
        ["result", call("pay", "c2"), "result", said("Paid."), IDLE],
    )
    async with live(tools=[pay]) as session:
        assert text(await ask(session)) == "Paid."
    lost, repeated = gemini_live.peers[1].results
    assert (lost["id"], *lost["response"], repeated["response"], runs) == ("c1", "error", {"output": 1}, [1])


async def test_a_dead_connection_is_noticed_and_resumed(gemini_live, monkeypatch):
    async def hang(peer):
        peer.socket.transport.pause_reading()
        while len(gemini_live.peers) < 2:
            await asyncio.sleep(0.01)
        monkeypatch.setattr("modelhook_gemini._live.connection.PING_SECONDS", 15)
        peer.socket.transport.abort()

    monkeypatch.setattr("modelhook_gemini._live.connection.PING_SECONDS", 0.1)
    gemini_live.play([handle("h"), hang])
    async with live() as session:
        assert (await anext(aiter(session))).resumed


async def test_a_reader_that_stands_still_keeps_its_connection_and_its_audio(gemini_live, monkeypatch):
    monkeypatch.setattr("modelhook_gemini._live.connection.PING_SECONDS", 0.25)
    monkeypatch.setattr("modelhook._api.live.inbox.MOST_BYTES", 1)
    gemini_live.play([*[audio(bytes(10_000))] * 200, DONE])
    async with live() as session:
        await asyncio.sleep(0.7)
        assert sum([len(chunk.audio) async for chunk in session.turn()]) == 2_000_000


async def test_resuming_gives_up(gemini_live):
    gemini_live.play([handle("h"), "prompt", Close()])
    gemini_live.play(*[[Close(1011)]] * 9, greet=False)
    async with live() as session:
        with pytest.raises(modelhook.NetworkError, match="1011") as caught:
            await ask(session)
    assert (len(gemini_live.peers), caught.value.messages) == (4, [Message.user("Hi")])


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (Close(1007, "Bad voice"), modelhook.ProviderError),
        (Close(1008, "models/x is not found"), modelhook.NotFoundError),
        (Close(1011, "You exceeded your current quota"), modelhook.RateLimitError),
        (b"<html>", modelhook.MalformedReplyError),
        (b"[1]", modelhook.MalformedReplyError),
        ({"serverContent": "text"}, modelhook.MalformedReplyError),
    ],
)
@pytest.mark.parametrize("at_setup", [False, True])
async def test_failures_are_typed(gemini_live, step, error, at_setup):
    gemini_live.play([step] if at_setup else ["prompt", step], greet=not at_setup)

    async def talk():
        async with live(retry=Retry(attempts=1)) as session:
            await ask(session)

    with pytest.raises(error) as caught:
        await talk()
    assert type(caught.value) is error


async def test_a_blocked_turn_is_an_error_and_the_session_goes_on(gemini_live):
    blocked = {"serverContent": {"turnComplete": True, "turnCompleteReason": "PROHIBITED_INPUT_CONTENT"}}
    gemini_live.play(["prompt", blocked, "prompt", said("Sure."), DONE])
    async with live() as session:
        with pytest.raises(modelhook.BlockedError, match="PROHIBITED_INPUT_CONTENT"):
            await ask(session)
        assert text(await ask(session)) == "Sure."


async def test_a_refused_key_is_in_no_error_or_log(gemini_live, monkeypatch, caplog):
    monkeypatch.setenv("GEMINI_API_KEY", "wrong-secret")
    caplog.set_level(logging.DEBUG)
    with pytest.raises(modelhook.AuthError, match="GEMINI_API_KEY") as caught:
        await live().__aenter__()
    logged = [each.getMessage() for each in caplog.records if each.name != "websockets.server"]
    assert "wrong-secret" not in f"{caught.value!r} {logged}"


async def test_a_busy_server_is_tried_again_and_a_redirect_is_not_followed(gemini_live):
    gemini_live.refusals += [(503, {}), (307, {"Location": gemini_live.url.replace("https", "wss") + "/x"})]
    with pytest.raises(modelhook.ProviderError, match="307"):
        await live().__aenter__()


async def test_an_unknown_certificate_says_how_to_trust_it(gemini_live, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(modelhook.NetworkError, match="SSL_CERT_FILE"):
        await live().__aenter__()


async def test_a_server_that_never_finishes_the_setup_meets_the_timeout(gemini_live):
    gemini_live.play([], greet=False)
    with pytest.raises(modelhook.DeadlineError):
        await live(timeout=0.2).__aenter__()


async def test_vertex_with_an_express_key(gemini_live):
    registry = modelhook.Registry()
    modelhook_gemini.init(
        modelhook_gemini.Config(KEY, vertex=True, base_url=gemini_live.url), registry=registry
    )
    async with live(registry=registry) as session:
        assert text(await ask(session)) == "Hello there."
    assert "aiplatform" in gemini_live.peers[0].socket.request.path


class Node(BaseModel):
    children: list["Node"]


def walk(tree: Node) -> None: ...


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        *[(MODEL, {"tools": [name]}, name) for name in ("maps", "code_execution", "url_context")],
        (MODEL, {"tools": [modelhook_gemini.FileSearch("s")]}, "file_search"),
        (MODEL, {"tools": [walk]}, "walk: .*Node contains itself"),
        (MODEL, {"config": {"stop_sequences": ["x"]}}, "stop_sequences"),
        (MODEL, {"config": {"response_modalities": ["text"]}}, "only in audio"),
        (MODEL, {"config": {"thinking_level": "low"}}, "thinking_level"),
        (MODEL, {"config": {"voice": {"A": "Kore"}}}, "one voice"),
        (MODEL, {"config": {"extra_body": {"nonsense": 1}}}, "nonsense"),
        (MODEL, {"messages": [Message.user(Media("audio/wav", b"x"))]}, "only images"),
        (MODEL, {"tools": [with_options(scheduling="soon")]}, "when_idle"),
        (MODEL, {"tools": [with_options(behavior="blocking", scheduling="silent")]}, "is blocking"),
        (BLOCKING, {"tools": [with_options(behavior="non_blocking")]}, "only blocking"),
        (EXTENDED, {"tools": [with_options(behavior="blocking")]}, "only non_blocking"),
        (EXTENDED, {"tools": [with_options(scheduling="silent")]}, "no scheduling"),
        (
            "gemini/gemini-4-live",
            {"tools": [with_options(scheduling="silent")], "config": {"thinking_level": "low"}},
            "no scheduling",
        ),
        ("gemini/gemini-3.8-flash", {}, "no live sessions"),
    ],
)
async def test_what_live_lacks_is_refused_before_connecting(gemini_live, model, options, cause):
    with pytest.raises((modelhook.UnsupportedError, modelhook.ConfigError), match=cause):
        await live(model, **options).__aenter__()
    assert not gemini_live.peers


class Size(IntEnum):
    SMALL = 1
    LARGE = 2


class Address(BaseModel):
    zip_code: str


async def test_schemas_go_as_openapi(gemini_live):
    def order(
        to: Address,
        size: Size,
        day: date,
        counts: dict[str, int],
        pair: tuple[int, str],
        type: Literal["a", "b"] | None = None,
    ) -> None: ...

    ready = modelhook.Tool("ready", parameters={"properties": {"n": {"type": ["integer", "null"]}}})
    async with live(tools=[order, ready]):
        pass
    first, second = gemini_live.peers[0].setup["tools"][0]["functionDeclarations"]
    fields = first["parameters"]["properties"]
    assert fields["to"] == {
        "type": "OBJECT",
        "properties": {"zip_code": {"type": "STRING"}},
        "required": ["zip_code"],
    }
    assert fields["size"] == {"type": "INTEGER", "description": "(enum: [1, 2])"}
    assert fields["day"] == {"type": "STRING", "description": '(format: "date")'}
    assert fields["counts"] == {"type": "OBJECT", "description": '(other values: {"type": "INTEGER"})'}
    assert fields["pair"]["items"] == {"anyOf": [{"type": "INTEGER"}, {"type": "STRING"}]}
    assert fields["type"] == {"type": "STRING", "enum": ["a", "b"], "nullable": True}
    assert second["parameters"] == {
        "type": "OBJECT",
        "properties": {"n": {"type": "INTEGER", "nullable": True}},
    }


def test_the_example_turns_a_question_into_a_spoken_answer(gemini_live, tmp_path, monkeypatch, capsys):
    question, answer = tmp_path / "question.wav", tmp_path / "answer.wav"
    with wave.open(str(question), "wb") as wav:
        wav.setparams((2, 2, 44100, 0, "NONE", ""))
        wav.writeframes(b"\x01\x00\x03\x00" * 441)
    gemini_live.play(["audioStreamEnd", audio(b"no"), INTERRUPTED, DONE, said("Yes."), audio(b"abcd"), DONE])
    monkeypatch.setattr(sys, "argv", ["live_wav.py", str(question), str(answer)])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "live_wav.py"), run_name="__main__")
    with wave.open(str(answer)) as wav:
        assert (wav.getframerate(), wav.readframes(9)) == (24000, b"abcd")
    [peer] = gemini_live.peers
    assert (peer.pcm, capsys.readouterr().out.strip()) == (b"\x02\x00" * 441, "Yes.")
    assert peer.frames[1]["realtimeInput"]["audio"]["mimeType"] == "audio/pcm;rate=44100"
