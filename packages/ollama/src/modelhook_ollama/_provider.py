"""The names that every provider exports, and the models behind them."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import modelhook
from modelhook import Capabilities, Event, Handler, Model, Registry, Request
from modelhook.adapters import with_output_schema, with_tool_calling

from . import _server
from ._chat import chat
from ._config import Config
from ._embed import embed
from ._options import EmbedConfig, GenerationConfig
from ._schemas import Schema, grammar

if TYPE_CHECKING:
    from ._options import GenerationConfig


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
        embedder=modelhook.Embedder(embed, EmbedConfig, batch_size=256),
        registry=registry,
    )


async def served_models(registry: Registry) -> list[str]:
    async with _server.request(registry.config("ollama", Config), "/api/tags") as response:
        return [each["name"].removesuffix(":latest") for each in (await response.json())["models"] or ()]


async def _probe(model: Model, registry: Registry) -> Capabilities:
    return _capabilities((await _server.describe(registry.config("ollama", Config), model.name)).features)


@lru_cache
def _capabilities(features: frozenset[str]) -> Capabilities:
    chats = "completion" in features
    return Capabilities(
        multiturn=chats,
        system_role=chats,
        media=("image/*",) if "vision" in features else False,
        tools=chats,
        tool_choice=chats,
        output_schema=chats,
        embed="embedding" in features,
    )


async def _generate(request: Request[GenerationConfig]) -> AsyncGenerator[Event, None]:
    config = request.registry.config("ollama", Config)
    known = await _server.describe(config, request.model.name)
    generate = with_tool_calling(partial(chat, config, known), native="tools" in known.features)
    if request.output_schema is not None and grammar(request.output_schema)[1]:
        # The model never sees a grammar, so descriptions and other limits go in the prompt.
        generate = with_output_schema(partial(_constrained, generate, request.output_schema))
    async with aclosing(generate(request)) as events:
        async for event in events:
            yield event


def _constrained(generate: Handler, schema: Schema, request: Request) -> AsyncGenerator[Event, None]:
    return generate(request.replace(output_schema=schema))
