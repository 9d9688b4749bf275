"""The options of a call."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, model_validator

import modelhook
from modelhook import ConfigError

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
    response_modalities: list[Annotated[Literal["text", "image", "audio"], AnyCase]] | None = None
    aspect_ratio: str | None = None
    """Of a generated image, such as "16:9"."""
    image_size: str | None = None
    """Of a generated image, such as "2K"."""
    voice: str | dict[str, str] | None = None
    """For speech: a voice's name, or one for each speaker in the prompt."""
    language_code: str | None = None
    """For speech."""
    media_resolution: Annotated[Literal["low", "medium", "high"], AnyCase] | None = None
    cached_content: str | None = None
    """The name of an explicit cache."""
    extra_body: dict[str, Any] | None = None
    """Merged into the request, for a field that is newer than this plugin."""

    @model_validator(mode="after")
    def _one_way_to_think(self) -> "GenerationConfig":
        if self.thinking_level is not None and self.thinking_budget is not None:
            raise ConfigError("Set thinking_level or thinking_budget, not both.")
        return self
