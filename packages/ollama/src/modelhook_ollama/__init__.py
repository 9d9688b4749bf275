"""Ollama models for modelhook."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING

import modelhook

from ._config import Config
from ._manage import Progress, apull, pull
from ._options import EmbedConfig, GenerationConfig
from ._provider import define_model, init, model, served_models
from ._search import WebSearch

if TYPE_CHECKING:
    import click

__all__ = [
    "Config",
    "EmbedConfig",
    "GenerationConfig",
    "Progress",
    "apull",
    "define_model",
    "init",
    "model",
    "pull",
]


@modelhook.hookimpl
def resolve_model(registry: modelhook.Registry, name: str) -> modelhook.Model:
    return define_model(name, registry=registry)


@modelhook.hookimpl
def list_models(registry: modelhook.Registry) -> Awaitable[list[str]]:
    return served_models(registry)


@modelhook.hookimpl
def register_tools(registry: modelhook.Registry) -> None:
    registry.define_tool("ollama", WebSearch(registry), "web_search")


@modelhook.hookimpl
def register_commands(group: "click.Group", registry: modelhook.Registry) -> None:
    from ._commands import add_commands

    add_commands(group, registry)
