"""OpenAI, Azure and compatible servers: Responses, chat completions, embeddings and reranking."""

from typing import Any

import modelhook
from modelhook import Capabilities, Model, Registry

from ._config import PREFIX, Api, Config, GenerationConfig
from ._provider import Provider, provider
from ._responses.builtins import CodeInterpreter, FileSearch, ImageGeneration, OpenAITool, WebSearch

__all__ = [
    "CodeInterpreter",
    "Config",
    "FileSearch",
    "GenerationConfig",
    "ImageGeneration",
    "OpenAITool",
    "WebSearch",
    "define_model",
    "define_server",
    "init",
    "model",
]

_OPENAI = Provider(PREFIX)
register_tools, resolve_model, list_models = (
    _OPENAI.register_tools,
    _OPENAI.resolve_model,
    _OPENAI.list_models,
)


def init(config: Config, *, registry: Registry | None = None) -> None:
    """Sets the server, key and protocol for later calls, in place of the environment's."""
    (registry or modelhook.default_registry).configure(PREFIX, config)


def model(name: str, *, registry: Registry | None = None) -> Model:
    """The model "openai/name"."""
    return modelhook.lookup_model(PREFIX, name, registry=registry)


def define_model(
    name: str,
    capabilities: Capabilities | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    api: Api | None = None,
    http_client: Any = None,
    served_as: str | None = None,
    registry: Registry | None = None,
) -> Model:
    """Defines "openai/name", which the server knows as `served_as` if that is given.

    The fields set on `capabilities` override the plugin's own. The other arguments are those of `Config`.
    A model with its own `base_url` takes nothing from `Config` or the environment.
    """
    own = Config(base_url, api_key, http_client, api)
    return _OPENAI.define(registry or modelhook.default_registry, name, served_as or name, own, capabilities)


def define_server(
    prefix: str,
    *,
    base_url: str,
    api_key: str | None = None,
    api: Api | None = None,
    http_client: Any = None,
    free: bool = False,
    registry: Registry | None = None,
) -> None:
    """Gives a server a prefix of its own, so that "prefix/name" is any model that it serves.

    The arguments are those of `Config`. The server takes nothing from `init` or the environment.
    """
    if not prefix or "/" in prefix or base_url is None:
        raise modelhook.ConfigError("A server needs a name without a slash, and a base_url.")
    config = Config(base_url, api_key, http_client, api, free)
    registry = registry or modelhook.default_registry
    if prefix != PREFIX:
        registry.add_plugin(prefix, provider(prefix))
    registry.configure(prefix, config)
