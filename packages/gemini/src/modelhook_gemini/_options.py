"""The options of a call."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, model_validator

import modelhook
from modelhook import ConfigError

from ._cache import Cache

AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
ThinkingLevel = Annotated[Literal["minimal", "low", "medium", "high", "xhigh"], AnyCase]
Threshold = Literal["block_low_and_above", "block_medium_and_above", "block_only_high", "block_none", "off"]
_Category = Literal[
    "harassment",
    "hate_speech",
    "sexually_explicit",
    "dangerous_content",
    "civic_integrity",
    "jailbreak",
    "image_hate",
    "image_dangerous_content",
    "image_harassment",
    "image_sexually_explicit",
]
_ShortName = BeforeValidator(lambda value: str(value).lower().removeprefix("harm_category_"))


class GenerationConfig(modelhook.GenerationConfig):
    """The common options and Gemini's own."""

    thinking_level: ThinkingLevel | None = None
    """For Gemini 3 and later."""
    thinking_budget: Annotated[int, Field(ge=-1, strict=True)] | None = None
    """For Gemini 2.5, in tokens: 0 is off and -1 leaves it to the model."""
    include_thoughts: StrictBool | None = None
    """Return summaries of the thinking."""
    safety_settings: dict[Annotated[_Category, _ShortName], Annotated[Threshold, AnyCase]] | None = None
    response_modalities: list[Annotated[Literal["text", "image", "audio"], AnyCase]] | None = None  # type: ignore[assignment]
    aspect_ratio: str | None = None
    """Of a generated image, such as "16:9"."""
    image_size: str | None = None
    """Of a generated image, such as "2K"."""
    voice: str | Annotated[dict[str, str], Field(min_length=1, max_length=10)] | None = None
    """For speech: a voice's name, or one for each speaker in a script of lines such as "Ann: Hello."."""
    speech_style: str | dict[str, str] | None = None
    """How to speak, such as "cheerful, fast", or that for each speaker. It is not read out."""
    language_code: str | None = None
    """Of the speech to make or to transcribe, such as "en-GB"."""
    vocabulary: list[str] | None = None
    """Names and terms that a transcription should expect."""
    diarization: StrictBool | None = None
    """Tell the speakers of a transcription apart. `transcript(reply)` has their labels."""
    word_timestamps: StrictBool | None = None
    """Time each word of a transcription. `transcript(reply)` has the times."""
    transcription_mode: Annotated[Literal["verbatim", "smart"], AnyCase] | None = None
    """The smart one leaves out fillers and false starts."""
    media_resolution: Annotated[Literal["low", "medium", "high"], AnyCase] | None = None
    cached_content: Cache | str | None = None
    """An explicit cache from `Caches`, or its name."""
    service_tier: Annotated[Literal["flex", "standard", "priority"], AnyCase] | None = None
    """Flex is cheaper and may wait. `reply.usage.tier` names the one that served, unless it is standard."""
    extra_body: dict[str, Any] | None = None
    """Merged into the request, for a field that is newer than this plugin."""

    @model_validator(mode="after")
    def _options_agree(self) -> "GenerationConfig":
        if self.thinking_level is not None and self.thinking_budget is not None:
            raise ConfigError("Set thinking_level or thinking_budget, not both.")
        if self.transcription_mode == "smart" and (self.diarization or self.word_timestamps):
            raise ConfigError("A smart transcription has no diarization or word_timestamps.")
        if isinstance(self.speech_style, dict):
            speakers = self.voice if isinstance(self.voice, dict) else {}
            if unknown := self.speech_style.keys() - speakers.keys():
                raise ConfigError(f"{min(unknown)!r} has a speech_style but no entry in voice.")
        return self
