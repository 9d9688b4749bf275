"""Ollama models for modelhook."""

from collections.abc import Awaitable

import modelhook

from ._config import Config, EmbedConfig, GenerationConfig
from ._provider import define_model, init, model, served_models

__all__ = ["Config", "EmbedConfig", "GenerationConfig", "define_model", "init", "model"]


@modelhook.hookimpl
def resolve_model(registry: modelhook.Registry, name: str) -> modelhook.Model:
    return define_model(name, registry=registry)


@modelhook.hookimpl
def list_models(registry: modelhook.Registry) -> Awaitable[list[str]]:
    return served_models(registry)
