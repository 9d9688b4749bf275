"""Speech and transcription."""

import io
import wave

import pytest
from gemini_standin import Turn, heard, speech
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook_gemini import GenerationConfig, Passage, as_wav, transcript
from modelhook_gemini._wire.speech import turns

SPEAKER = "gemini/gemini-3.8-flash-tts"
OLD_SPEAKER = "gemini/gemini-2.5-flash-preview-tts"
LISTENER = "gemini/gemini-3.5-transcribe"
CAST = {"Ann": "Kore", "Bo": "Puck"}
SAMPLES = bytes(range(100))
AUDIO = modelhook.Media("audio/wav", b"RIFF....WAVE")


def said(gemini, script, model=SPEAKER, **config):
    gemini.default = speech(SAMPLES)
    modelhook.generate(model, script, config=config)
    parts = gemini.requests[-1].body["contents"][0]["parts"]
    return [(*part.get("speechMetadata", {}).values(), part["text"]) for part in parts]


@pytest.mark.parametrize("model", [SPEAKER, OLD_SPEAKER])
def test_speech_is_the_same_samples_however_it_arrives(gemini, call, model):
    gemini.queue(speech(SAMPLES))
    reply = call(model, "Good morning.", config={"voice": "Kore"})
    assert b"".join(piece.data for piece in reply.media) == SAMPLES
    sound = as_wav(reply)
    with wave.open(io.BytesIO(sound.data)) as file:
        assert (file.getframerate(), file.getsampwidth(), file.readframes(1000)) == (24000, 2, SAMPLES)


@pytest.mark.parametrize("media", [[], [modelhook.Media("audio/mpeg", b"ID3")]])
def test_what_is_no_speech_is_refused(media):
    with pytest.raises(modelhook.ModelhookError, match="as_wav takes"):
        as_wav(media)


@pytest.mark.parametrize(
    "script",
    [
        "Ann: Hello.\nBo: Hi, Ann: at 10:30?",
        "\n  Ann:Hello.\r\n\r\n  bo : Hi, Ann: at 10:30?\r\n",
        "Ann: Hello. Bo: Hi, Ann: at 10:30?",
        "**Ann:** Hello.\n**Bo**: Hi, Ann: at 10:30?",
        ["Ann: Hello.", "Bo: Hi, Ann: at 10:30?"],
    ],
)
def test_each_turn_of_a_script_is_a_part_with_its_speaker(gemini, script):
    assert said(gemini, script, voice=CAST) == [("Ann", "Hello."), ("Bo", "Hi, Ann: at 10:30?")]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["Ann", "Dr. Bo", "陳"]), st.from_regex(r"\A[aé,]([aé,.\n ]*a)?\Z")),
        min_size=1,
    )
)
def test_any_dialogue_keeps_its_speakers_and_words(dialogue):
    options = GenerationConfig(voice={"Ann": "Kore", "Dr. Bo": "Puck", "陳": "Orus"})
    parts = turns("\n".join(f"{name}: {words}" for name, words in dialogue), options, [])
    assert [(part["speechMetadata"]["speaker"], part["text"]) for part in parts] == dialogue


def test_directions_are_not_read_out(gemini):
    assert said(gemini, "Hello.", speech_style="warm") == [("warm", "Hello.")]
    script = "Keep it calm:\nAnn (whispering): Hello.\nBo: Hi."
    assert said(gemini, script, voice=CAST, speech_style={"Bo": "tired"}) == [
        ("Ann", "Keep it calm. whispering", "Hello."),
        ("Bo", "Keep it calm. tired", "Hi."),
    ]
    assert "Keep it calm" in str(modelhook.generate(SPEAKER, script, config={"voice": CAST}).adjustments)


def test_an_older_model_gets_the_script_and_its_style_as_text(gemini):
    script = "Ann: Hello.\nBo: Hi."
    assert said(gemini, script, OLD_SPEAKER, voice=CAST) == [(script,)]
    assert said(gemini, "Hello.", OLD_SPEAKER, speech_style="warm") == [("warm:\nHello.",)]


@pytest.mark.parametrize("script", ["Ann: Hello.", "Hello."])
def test_one_speaker_is_one_voice(gemini, script):
    assert said(gemini, script, voice={"Ann": "voice_abc"}) == [("Hello.",)]
    config = gemini.requests[0].body["generationConfig"]
    assert config["speechConfig"] == {"voiceConfig": {"voice": "voice_abc"}}


@pytest.mark.parametrize(
    ("model", "script", "config", "why"),
    [
        (SPEAKER, "Hello.", {"voice": CAST}, "start each turn with a name"),
        (SPEAKER, "Ann: Hello.\nCy: Hi.", {"voice": CAST}, "'Cy' starts a line"),
        (SPEAKER, "Narrator: Once.\nAnn: Hello.", {"voice": CAST}, "'Narrator' starts a line"),
        (SPEAKER, "Ann: Hello.", {"voice": CAST, "speech_style": {"Cy": "sad"}}, "'Cy' has a speech_style"),
        ("gemini/gemini-3.8-flash", "Hello.", {"speech_style": "sad"}, "no speech_style"),
        (LISTENER, AUDIO, {"transcription_mode": "smart", "diarization": True}, "no diarization"),
    ],
)
def test_what_cannot_be_honoured_is_refused_unsent(gemini, model, script, config, why):
    with pytest.raises(modelhook.ModelhookError, match=why):
        modelhook.generate(model, script, config=config)
    assert not gemini.requests


def test_a_transcript_is_the_text_with_its_speakers_and_times(gemini, call):
    words = [
        {"word": "Good", "endOffset": "0.4s"},
        {"word": "day.", "startOffset": "0.5s", "endOffset": "1s"},
    ]
    gemini.queue(
        [
            {"audioTranscription": {"words": words, "speakerLabel": "spk_1"}},
            {"text": "Sit.", **heard("Sit.", speakerLabel="spk_1")},
            heard("Merci.", speakerLabel="spk_2", languageCode="fr", startOffset="2s", endOffset="2.5s"),
        ]
    )
    config = {"diarization": True, "word_timestamps": True, "language_code": "en", "vocabulary": ["Ann"]}
    reply = call(LISTENER, AUDIO, config=config)
    assert reply.text == "Good day. Sit.\nMerci."
    timed = Passage("Good", 0, 0.4, "spk_1"), Passage("day.", 0.5, 1, "spk_1")
    assert transcript(reply) == [
        Passage("Good day.", 0, 1, "spk_1", words=timed),
        Passage("Sit.", speaker="spk_1"),
        Passage("Merci.", 2, 2.5, "spk_2", "fr"),
    ]
    assert gemini.requests[0].body["generationConfig"] == {
        "audioTranscriptionConfig": {
            **{"languageCodes": ["en"], "customVocabulary": ["Ann"]},
            **{"diarization": True, "wordTimestamp": True},
        }
    }


def test_a_chat_model_can_go_on_from_a_transcript(gemini):
    gemini.queue(heard("Buy milk."), "A list.")
    messages = modelhook.generate(LISTENER, AUDIO).messages
    modelhook.generate("gemini/gemini-3.8-flash", "What was that?", messages=messages)
    [part] = gemini.requests[1].body["contents"][1]["parts"]
    assert (part["text"], "audioTranscription" in part) == ("Buy milk.", False)


@pytest.mark.parametrize("silence", [Turn(), Turn({"audioTranscription": {}})])
def test_silence_is_an_empty_transcript(gemini, call, silence):
    gemini.queue(silence)
    assert call(LISTENER, AUDIO).text == ""
