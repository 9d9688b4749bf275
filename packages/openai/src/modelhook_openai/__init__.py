"""Chat completions and embeddings, from OpenAI or any compatible server."""

from functools import partial
from typing import Any

import modelhook
from modelhook import Capabilities, Model, Registry

from . import _client
from ._config import PREFIX, Config, GenerationConfig, Server

__all__ = ["Config", "GenerationConfig", "define_model", "init", "model"]

# The protocol cannot tell what a model does. Some servers call no tool while a schema is set, so
# tools_with_output is off.
_CAPABILITIES = Capabilities(
    multiturn=True,
    system_role=True,
    media=("image/*",),
    media_urls=True,
    tools=True,
    tool_choice=True,
    output_schema=True,
    embed=True,
)


def init(config: Config, *, registry: Registry | None = None) -> None:
    """Sets the server and key for later calls, in place of the environment's."""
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
    http_client: Any = None,
    served_as: str | None = None,
    registry: Registry | None = None,
) -> Model:
    """Defines "openai/name", which the server knows as `served_as` if that is given.

    A model with its own `base_url` takes nothing from `Config` or the environment.
    """
    server = partial(Server.of, own=Config(base_url, api_key, http_client))
    return modelhook.define_model(
        PREFIX,
        name,
        partial(_client.generate, server, served_as or name),
        capabilities=_CAPABILITIES.overridden_by(capabilities),
        config_type=GenerationConfig,
        embedder=modelhook.Embedder(partial(_client.embed, server, served_as or name)),
        registry=registry,
    )


@modelhook.hookimpl
def resolve_model(registry: Registry, name: str) -> Model:
    return define_model(name, registry=registry)


@modelhook.hookimpl
async def list_models(registry: Registry) -> list[str]:
    async with _client.send(Server.of(registry, Config()), "models") as response:
        return [each["id"] for each in (await response.json())["data"]]
