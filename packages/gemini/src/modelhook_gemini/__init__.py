"""Gemini models and tools for modelhook."""

import modelhook

from ._activity import search_suggestions
from ._builtins import CodeExecution, FileSearch, GeminiTool, GoogleMaps, GoogleSearch, UrlContext
from ._config import PREFIX, Config, EmbedConfig, GenerationConfig
from ._provider import define_model, init, model

__all__ = [
    "CodeExecution",
    "Config",
    "EmbedConfig",
    "FileSearch",
    "GeminiTool",
    "GenerationConfig",
    "GoogleMaps",
    "GoogleSearch",
    "UrlContext",
    "define_model",
    "init",
    "model",
    "search_suggestions",
]


@modelhook.hookimpl
def register_tools(registry: modelhook.Registry) -> None:
    for tool in GoogleSearch(), GoogleMaps(), CodeExecution(), UrlContext():
        registry.define_tool(PREFIX, tool)


@modelhook.hookimpl
def resolve_model(registry: modelhook.Registry, name: str) -> modelhook.Model:
    return define_model(name, registry=registry)
