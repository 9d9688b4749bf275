"""Gemini models and tools for modelhook."""

from typing import TYPE_CHECKING

import modelhook

from ._builtins import CodeExecution, FileSearch, GeminiTool, GoogleMaps, GoogleSearch, UrlContext
from ._cache import Cache
from ._calls.caches import AsyncCaches, Caches
from ._calls.embed import EmbedConfig
from ._calls.tokens import acount_tokens, count_tokens
from ._computer.tool import ComputerUse, safety_explanation
from ._config import PREFIX, Config
from ._options import GenerationConfig
from ._provider import define_model, init, model, served_models
from ._storage.files import adelete_file, aupload_file, delete_file, upload_file
from ._storage.records import Document, Store, Upload, UploadError
from ._storage.stores import AsyncStores, Stores
from ._wire.activity import search_suggestions
from ._wire.speech import as_wav
from ._wire.transcripts import Passage, transcript

if TYPE_CHECKING:
    import click

__all__ = [
    "AsyncCaches",
    "AsyncStores",
    "Cache",
    "Caches",
    "CodeExecution",
    "ComputerUse",
    "Config",
    "Document",
    "EmbedConfig",
    "FileSearch",
    "GeminiTool",
    "GenerationConfig",
    "GoogleMaps",
    "GoogleSearch",
    "Passage",
    "Store",
    "Stores",
    "Upload",
    "UploadError",
    "UrlContext",
    "acount_tokens",
    "adelete_file",
    "as_wav",
    "aupload_file",
    "count_tokens",
    "define_model",
    "delete_file",
    "init",
    "model",
    "safety_explanation",
    "search_suggestions",
    "transcript",
    "upload_file",
]


@modelhook.hookimpl
def register_tools(registry: modelhook.Registry) -> None:
    for tool in GoogleSearch(), GoogleMaps(), CodeExecution(), UrlContext():
        registry.define_tool(PREFIX, tool)


@modelhook.hookimpl
def resolve_model(registry: modelhook.Registry, name: str) -> modelhook.Model:
    return define_model(name, registry=registry)


@modelhook.hookimpl
async def list_models(registry: modelhook.Registry) -> list[str]:
    return await served_models(registry)


@modelhook.hookimpl
def register_commands(group: "click.Group", registry: modelhook.Registry) -> None:
    from ._commands import add_commands

    add_commands(group, registry)
