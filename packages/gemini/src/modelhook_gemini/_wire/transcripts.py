"""Speech to text: what is asked for, and the passages that come back. No I/O."""

from dataclasses import dataclass
from typing import Any

from modelhook import ProviderData, Reply, Text

from .._builtins import given
from .._options import GenerationConfig
from .encode import Wire

_KEY = "transcription"


@dataclass(frozen=True)
class Passage:
    """A stretch of a transcript, or one of its words. Times are seconds from the start of the audio."""

    text: str
    start: float | None = None
    end: float | None = None
    speaker: str | None = None
    """Google's label for the voice, if you asked for `diarization`."""
    language: str | None = None
    words: tuple["Passage", ...] = ()
    """Each word with its times, if you asked for `word_timestamps`."""


def transcription_config(options: GenerationConfig, language: str | None) -> Wire | None:
    config = given(
        languageCodes=language and [language],
        customVocabulary=options.vocabulary,
        diarization=options.diarization,
        wordTimestamp=options.word_timestamps,
        mode=options.transcription_mode and options.transcription_mode.upper(),
    )
    return config or None


class Transcriber:
    """Makes the passages of one reply into text. Each speaker's turn starts a line."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer
        self._speaker: str | None = None
        self._last = ""

    def text(self, part: Wire) -> Text | None:
        """As history it is plain text, so it keeps no signature."""
        heard = part["audioTranscription"]
        words = (each.get("word", "") for each in heard.get("words") or ())
        text = part.get("text") or heard.get("text") or " ".join(words)
        if not text:
            return None
        speaker, gap = heard.get("speakerLabel"), ""
        if self._last and not (self._last[-1].isspace() or text[0].isspace()):
            gap = " " if speaker == self._speaker else "\n"
        self._speaker, self._last = speaker, text
        return Text(gap + text, provider_data=ProviderData(self._issuer, {_KEY: heard}))


def transcript(reply: Reply[Any]) -> list[Passage]:
    """The passages of a transcription model's reply, with their speakers and times where it gave them."""
    return [
        _passage(part.text.strip(), part.provider_data.data[_KEY])
        for part in reply.parts
        if isinstance(part, Text) and part.provider_data and _KEY in part.provider_data.data
    ]


def _passage(text: str, heard: Wire) -> Passage:
    speaker = heard.get("speakerLabel")
    words = tuple(Passage(each.get("word", ""), *_times(each), speaker) for each in heard.get("words") or ())
    start, end = _times(heard)
    if end is None and words:
        start, end = words[0].start, words[-1].end
    return Passage(text, start, end, speaker, heard.get("languageCode"), words)


def _times(timed: Wire) -> tuple[float | None, float | None]:
    if "endOffset" not in timed:
        return None, None
    start, end = timed.get("startOffset", "0s"), timed["endOffset"]  # Google leaves out a zero
    return float(start.removesuffix("s")), float(end.removesuffix("s"))
