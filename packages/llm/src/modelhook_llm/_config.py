"""The settings, and the options of a call."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import ConfigDict

import modelhook


@dataclass(frozen=True)
class Config:
    """The settings of every "llm/" model."""

    keys: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Keys by their names in `llm keys`, such as {"mistral": "..."}. They outrank those that llm finds."""

    def __post_init__(self) -> None:
        if not isinstance(self.keys, Mapping) or not all(isinstance(key, str) for key in self.keys.values()):
            raise modelhook.ConfigError("keys must map a name to a key, as in {'mistral': '...'}.")


class GenerationConfig(modelhook.GenerationConfig):
    """The common options, and any that `llm models --options` shows for the model."""

    model_config = ConfigDict(extra="allow")  # the model's own class checks them
