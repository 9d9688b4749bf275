"""Genkit's names for providers and options, as modelhook's. A name that is not known here is passed on,
so that the model refuses it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from modelhook import ConfigError

CALL_OPTIONS = ("maxTurns", "toolChoice", "returnToolRequests")

# Vertex AI's own form of a name is refused unless the program is set up for Vertex AI.
_PROVIDERS = {"googleai": "gemini/", "vertexai": "gemini/publishers/google/models/"}
_GROUPS = (
    "thinking_config",
    "image_config",
    "speech_config",
    "voice_config",
    "prebuilt_voice_config",
    "thinking",
)
_RENAMED = {
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "num_predict": "max_output_tokens",
    "stop": "stop_sequences",
    "voice_name": "voice",
    "budget_tokens": "thinking_budget",
    "enabled": "think",
}
_BUILT_IN = {
    "code_execution": "code_execution",
    "google_search": "web_search",
    "google_search_retrieval": "web_search",
    "url_context": "url_context",
}


def translate(header: Mapping[str, Any]) -> tuple[str | None, dict[str, Any], list[str]]:
    """The model, config and tools that a header asks for."""
    config: dict[str, Any] = {}
    for name, value in _flat(header.get("config", {})):
        if name in config:
            raise ConfigError(f"config sets {name} twice, under two of its names.")
        config[name] = _value(name, value)
    tools = list(header.get("tools", ()))
    for name, tool in _BUILT_IN.items():
        if (wanted := config.pop(name, False)) not in (True, False, {}):
            raise ConfigError(f"config.{name} is supported only as true or false.")
        if wanted is not False and tool not in tools:
            tools.append(tool)
    if not (model := header.get("model")):
        return None, config, tools
    provider, slash, name = model.partition("/")
    if slash:
        model = f"{_PROVIDERS.get(provider, provider + slash)}{config.pop('version', name)}"
    return model, config, tools


def call_options(header: Mapping[str, Any]) -> dict[str, Any]:
    options = {_snake(name): header[name] for name in CALL_OPTIONS if name in header}
    if not isinstance(returned := options.pop("return_tool_requests", False), bool):
        raise ConfigError("returnToolRequests is true or false.")
    return options | ({"run_tools": False} if returned else {})


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])[A-Z]", r"_\g<0>", name).lower()


def _flat(config: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for written, value in config.items():
        if (name := _snake(written)) in _GROUPS and isinstance(value, Mapping):
            yield from _flat(value)
        else:
            yield _RENAMED.get(name, name), value


def _value(name: str, value: Any) -> Any:
    match name, value:
        case "stop_sequences", str():
            return [value]
        case "response_modalities", list():
            return [_word(each) for each in value]
        case "thinking_level" | "media_resolution", str():
            return _word(value)
        case "safety_settings", list():
            if not all(isinstance(each, dict) and each.keys() == {"category", "threshold"} for each in value):
                raise ConfigError(
                    "Each of config.safetySettings has a category and a threshold, and no more."
                )
            return {_word(each["category"]): _word(each["threshold"]) for each in value}
    return value


def _word(constant: object) -> str:
    return re.sub(r"^(harm_category|media_resolution)_", "", str(constant).lower())
