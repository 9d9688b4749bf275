"""The models of simonw/llm's plugins, as "llm/NAME"."""

from collections.abc import Awaitable

import modelhook

from ._config import Config, GenerationConfig
from ._provider import define_model, init, model, served_models

__all__ = ["Config", "GenerationConfig", "define_model", "init", "model"]


@modelhook.hookimpl
def resolve_model(registry: modelhook.Registry, name: str) -> modelhook.Model:
    return define_model(name, registry=registry)


@modelhook.hookimpl
def list_models() -> Awaitable[list[str]]:
    return served_models()
