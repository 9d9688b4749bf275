"""Text to speech: who says what in which voice, and the sound that comes back. No I/O."""

import io
import re
import wave
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from modelhook import Adjustment, InputError, Media, Reply

from .._builtins import given
from .._options import GenerationConfig
from .encode import Wire

_OTHER_SPEAKER = re.compile(r"^[ \t*]*([^\W\d_]\w*(?: \w+)?)\**: *\**[ \t]*\S", re.MULTILINE)


def speech_config(options: GenerationConfig) -> Wire | None:
    voices = options.voice if isinstance(options.voice, dict) else given(only=options.voice or None)
    speakers = [{"speaker": speaker, **_voice(name)} for speaker, name in voices.items()]
    config = given(languageCode=options.language_code)
    if len(speakers) > 1:
        config["multiSpeakerVoiceConfig"] = {"speakerVoiceConfigs": speakers}
    elif speakers:
        config["voiceConfig"] = speakers[0]["voiceConfig"]
    return config or None


def _voice(name: str) -> Wire:
    stored = name.startswith(("voice_", "voicekey_"))
    return {"voiceConfig": {"voice": name} if stored else {"prebuiltVoiceConfig": {"voiceName": name}}}


def directed(script: str, options: GenerationConfig) -> list[Wire]:
    """The parts for a model before 3.8, which finds the speakers and its directions in the text."""
    style = options.speech_style
    if isinstance(style, dict):
        style = ". ".join(f"Make {speaker} sound {each}" for speaker, each in style.items())
    return [{"text": f"{style}:\n{script}" if style else script}]


def turns(script: str, options: GenerationConfig, notes: list[Adjustment]) -> list[Wire]:
    """The parts for a model that reads every word: one for each turn, with its speaker and style apart."""
    styles = options.speech_style
    if not isinstance(options.voice, dict):
        return [given(text=script, speechMetadata=styles and {"style": styles})]
    opening, spoken = _split(script, options.voice)
    if opening:
        notes.append(Adjustment("speech_style", f"Took {opening!r}, which has no speaker, for the style."))
    parts = []
    for speaker, aside, words in spoken:
        directions = opening, styles.get(speaker) if isinstance(styles, dict) else styles, aside
        metadata = given(
            speaker=speaker if len(options.voice) > 1 else None,
            style=". ".join(filter(None, directions)) or None,
        )
        parts.append(given(text=words, speechMetadata=metadata or None))
    return parts


def _split(script: str, speakers: Collection[str]) -> tuple[str, list[tuple[str, str | None, str]]]:
    """What comes before the first speaker; then each turn's speaker, direction in brackets and words."""
    named = {speaker.lower(): speaker for speaker in speakers}
    names = "|".join(map(re.escape, speakers))
    label = rf"(?:^[ \t]*|(?<=[.!?。！？:] ))\*{{0,2}}({names})(?: ?\(([^()\n]*)\))?\*{{0,2}} ?[:：]\*{{0,2}}"
    opening, *rest = re.split(label, script, flags=re.IGNORECASE | re.MULTILINE)
    if not rest and len(speakers) == 1:
        return "", [(min(speakers), None, script)]
    spoken = list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))
    for text in (opening, *(words.partition("\n")[2] for _, _, words in spoken)):
        if other := _OTHER_SPEAKER.search(text):
            raise InputError(
                f"{other[1]!r} starts a line of the script but has no voice. Add it to voice, or join that "
                "line to the one before."
            )
    found = [(named.get(name.lower(), name), aside, words.strip()) for name, aside, words in spoken]
    if not (found := [each for each in found if each[2]]):
        raise InputError(
            f"With a voice for each speaker, start each turn with a name: '{min(speakers)}: Hello.'"
        )
    return opening.strip().rstrip(":"), found


def as_samples(audio: Media) -> Media:
    """Speech as a stream brings it. From 3.8 on, a whole reply comes as a WAV file."""
    try:
        with wave.open(io.BytesIO(audio.data or b"")) as file:
            channels, width, rate, *_ = file.getparams()
            samples = file.readframes(file.getnframes())
    except (wave.Error, EOFError):
        return audio
    if (channels, width) != (1, 2) or not samples:
        return audio
    return replace(audio, mime_type=f"audio/L16;codec=pcm;rate={rate}", data=samples)


def as_wav(speech: Reply[Any] | Iterable[Media]) -> Media:
    """The speech of a reply, or some pieces of it, as one WAV file. Gemini's speech is raw 16-bit samples."""
    media = speech.media if isinstance(speech, Reply) else speech
    pieces = [as_samples(each) for each in media if each.mime_type.startswith("audio/")]
    kinds = [*{each.mime_type.lower() for each in pieces}]
    if len(kinds) != 1 or not kinds[0].startswith(("audio/l16", "audio/pcm")):
        raise InputError(f"as_wav takes speech in raw samples of one rate, and got {kinds or 'no audio'}.")
    stated = dict(re.findall(r"(\w+)=(\d+)", kinds[0]))
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((int(stated.get("channels", 1)), 2, int(stated.get("rate", 24000)), 0, "NONE", ""))
        writer.writeframes(b"".join(each.data or b"" for each in pieces))
    return Media("audio/wav", file.getvalue())
