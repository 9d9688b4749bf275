"""Gemini models and tools for modelhook."""

from importlib import import_module
from typing import TYPE_CHECKING

import modelhook

from ._activity import search_suggestions
from ._builtins import CodeExecution, FileSearch, GeminiTool, GoogleMaps, GoogleSearch, UrlContext
from ._config import PREFIX, Config
from ._provider import define_model, init, model, served_models

if TYPE_CHECKING:
    import click

    from ._computer import ComputerUse, safety_explanation
    from ._embed import EmbedConfig
    from ._files import adelete_file, aupload_file, delete_file, upload_file
    from ._options import GenerationConfig
    from ._records import Document, Store, Upload, UploadError
    from ._stores import AsyncStores, Stores
    from ._tokens import acount_tokens, count_tokens
else:
    # These load on first use, so that a plain call does not pay for them.
    _LATER = {
        **dict.fromkeys(("ComputerUse", "safety_explanation"), "._computer"),
        "EmbedConfig": "._embed",
        "GenerationConfig": "._options",
        **dict.fromkeys(("adelete_file", "aupload_file", "delete_file", "upload_file"), "._files"),
        **dict.fromkeys(("Document", "Store", "Upload", "UploadError"), "._records"),
        **dict.fromkeys(("AsyncStores", "Stores"), "._stores"),
        **dict.fromkeys(("acount_tokens", "count_tokens"), "._tokens"),
    }

    def __getattr__(name):
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LATER[name], __name__), name)


__all__ = [
    "AsyncStores",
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
    "Store",
    "Stores",
    "Upload",
    "UploadError",
    "UrlContext",
    "acount_tokens",
    "adelete_file",
    "aupload_file",
    "count_tokens",
    "define_model",
    "delete_file",
    "init",
    "model",
    "safety_explanation",
    "search_suggestions",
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
