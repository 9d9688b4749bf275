"""The names that every provider exports, and the models behind them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import lru_cache, partial

import modelhook
from modelhook import Capabilities, Event, Handler, Model, Registry, Request
from modelhook.adapters import with_output_schema, with_tool_calling

from . import _server
from ._chat import chat
from ._config import Config
from ._embed import embed
from ._options import EmbedConfig, GenerationConfig
from ._schemas import Schema, grammar
from ._window import largest_window

_MEDIA = {"vision": ["image/*"], "audio": ["audio/wav", "audio/x-wav", "audio/mpeg", "audio/mp3"]}


def init(config: Config, *, registry: Registry | None = None) -> None:
    """Sets the settings of later calls. Without it, they come from the environment."""
    (registry or modelhook.default_registry).configure("ollama", config)


def model(name: str, *, registry: Registry | None = None) -> Model:
    """The model "ollama/name"."""
    return modelhook.lookup_model("ollama", name, registry=registry)


def define_model(
    name: str, capabilities: Capabilities | None = None, *, registry: Registry | None = None
) -> Model:
    """Defines "ollama/name". The server is asked what it can do, and the fields set here override that."""
    return modelhook.define_model(
        "ollama",
        name,
        _generate,
        capabilities=capabilities,
        config_type=GenerationConfig,
        probe=_probe,
        server=_host,
        embedder=modelhook.Embedder(embed, EmbedConfig, batch_size=256),
        registry=registry,
    )


async def served_models(registry: Registry) -> list[str]:
    from ._client import client

    async with client(registry.config("ollama", Config)) as ollama:
        return [(each.model or each["name"]).removesuffix(":latest") for each in (await ollama.list()).models]


def _host(registry: Registry) -> str:
    return registry.config("ollama", Config).host


async def _probe(model: Model, registry: Registry) -> Capabilities:
    config = registry.config("ollama", Config)
    known = await _server.describe(config, model.name)
    return _capabilities(known.features, known.is_cloud, largest_window(config, known))


@lru_cache
def _capabilities(features: frozenset[str], is_cloud: bool, window: int | None) -> Capabilities:
    chats = "completion" in features
    return Capabilities(
        multiturn=chats,
        system_role=chats,
        media=tuple(each for feature, types in _MEDIA.items() if feature in features for each in types)
        or False,
        tools=chats,
        tool_choice=chats,
        output_schema=chats,
        embed="embedding" in features,
        context_window=window,
        free=not is_cloud,
    )


def _generate(request: Request[GenerationConfig]) -> AsyncGenerator[Event, None]:
    config = request.registry.config("ollama", Config)
    if not (known := _server.recall(config, request.model.name)):  # the probe has nearly always asked
        return _after_asking(config, request)
    generate = with_tool_calling(
        partial(chat, config, known), native="tools" in known.features, constrained=known.enforces_format
    )
    if request.output_schema is not None and (not known.enforces_format or grammar(request.output_schema)[1]):
        # The model never sees a grammar, so descriptions and other limits go in the prompt.
        generate = with_output_schema(partial(_constrained, generate, request.output_schema))
    return generate(request)


async def _after_asking(config: Config, request: Request[GenerationConfig]) -> AsyncGenerator[Event, None]:
    await _server.describe(config, request.model.name)
    async with aclosing(_generate(request)) as events:
        async for event in events:
            yield event


def _constrained(generate: Handler, schema: Schema, request: Request) -> AsyncGenerator[Event, None]:
    return generate(request.replace(output_schema=schema))
