"""The names that every provider exports."""

from functools import partial
from typing import Any
from urllib.parse import urlencode

import modelhook
from modelhook import Capabilities, ConfigError, Model, Registry
from modelhook.adapters import with_safe_names

from ._config import PREFIX, Config, GenerationConfig
from ._generate import generate
from ._server import Endpoint
from ._traits import traits_of


def init(config: Config, *, registry: Registry | None = None) -> None:
    """Sets the key and server for later calls. Without it, the environment decides."""
    if not isinstance(config, Config):
        raise ConfigError(f"init takes a modelhook_anthropic.Config, not {type(config).__name__}.")
    (registry or modelhook.default_registry).configure(PREFIX, config)


def model(name: str, *, registry: Registry | None = None) -> Model:
    """The model "anthropic/name". Any name works."""
    return modelhook.lookup_model(PREFIX, name, registry=registry)


def define_model(
    name: str,
    capabilities: Capabilities | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    http_client: Any = None,
    registry: Registry | None = None,
) -> Model:
    """Defines "anthropic/name". The fields set on `capabilities` override what the name suggests.

    A model with its own `base_url` takes nothing from `Config` or the environment.
    """
    endpoint = Endpoint(Config(base_url=base_url, api_key=api_key, http_client=http_client))
    return modelhook.define_model(
        PREFIX,
        name,
        with_safe_names(partial(generate, endpoint)),
        capabilities=traits_of(name).capabilities.overridden_by(capabilities),
        config_type=GenerationConfig,
        server=endpoint,
        registry=registry,
    )


async def served_models(registry: Registry) -> list[str]:
    server = Endpoint(Config()).resolve(registry)
    names: list[str] = []
    while True:
        query = {"limit": 1000, "after_id": names[-1]} if names else {"limit": 1000}
        async with server.send(f"models?{urlencode(query)}") as response:
            page = await response.json()
            new = [each["id"] for each in page["data"] or () if each["id"] not in names]
            names += new
            if not (new and page.get("has_more")):
                return names
