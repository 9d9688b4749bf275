"""The names that every provider exports."""

from functools import partial
from typing import Any

import modelhook
from modelhook import Capabilities, ConfigError, Embedder, Model, Registry, Request

from ._calls.embed import MAX_BATCH_BYTES, EmbedConfig, embed
from ._calls.generate import generate
from ._client.endpoint import base_url
from ._client.sdk import attempt, sdk_client
from ._config import PREFIX, Config, config_of
from ._options import GenerationConfig
from ._traits import traits_of


def init(config: Config, *, registry: Registry | None = None) -> None:
    """Sets the account and server for later calls. Without it, the environment decides."""
    if not isinstance(config, Config):
        raise ConfigError(f"init takes a modelhook_gemini.Config, not {type(config).__name__}.")
    (registry or modelhook.default_registry).configure(PREFIX, config)


def model(name: str, *, registry: Registry | None = None) -> Model:
    """The model "gemini/name". Any name works."""
    return modelhook.lookup_model(PREFIX, name, registry=registry)


def define_model(
    name: str, capabilities: Capabilities | None = None, *, registry: Registry | None = None
) -> Model:
    """Defines "gemini/name". The fields set on `capabilities` override what the name suggests."""
    can = traits_of(name).capabilities.overridden_by(capabilities)
    embedder = None
    if can.embed:
        embedder = Embedder(embed, EmbedConfig, batch_bytes=MAX_BATCH_BYTES)
    return modelhook.define_model(
        PREFIX,
        name,
        None if can.embed and not can.multiturn else generate,
        capabilities=can,
        config_type=GenerationConfig,
        embedder=embedder,
        live=_connect if can.live else None,
        server=partial(_server, name),
        vendor=_vendor,
        registry=registry,
    )


def _server(model: str, registry: Registry) -> str:
    return base_url(config_of(registry, model))


def _vendor(registry: Registry) -> str:
    return "gcp.vertex_ai" if config_of(registry).vertex else "gcp.gemini"


def _connect(request: Request[GenerationConfig], handle: str | None) -> Any:
    from ._live.connection import connected

    return connected(request, handle)


async def served_models(registry: Registry) -> list[str]:
    async with sdk_client(registry) as client:

        async def every_page() -> list[str]:
            pages = await client.models.list(config={"page_size": 1000})
            return [each.name.rpartition("/")[2] async for each in pages if each.name]

        return await attempt(every_page)
