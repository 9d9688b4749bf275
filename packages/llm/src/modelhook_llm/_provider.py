"""The names that every provider exports. llm is slow to import, so that waits until a model is used."""

import asyncio
import copy
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import modelhook
from modelhook import Capabilities, EmbedRequest, Event, Model, Registry, Request, UnsupportedError
from modelhook.plugins import did_you_mean

from ._config import Config, GenerationConfig


def init(config: Config, *, registry: Registry | None = None) -> None:
    """Sets the settings of later calls. Without it, llm finds each key as it does for its own command."""
    (registry or modelhook.default_registry).configure("llm", config)


def model(name: str, *, registry: Registry | None = None) -> Model:
    """The model "llm/name", where `name` is an id or alias that `llm models` shows."""
    return modelhook.lookup_model("llm", name, registry=registry)


def define_model(
    name: str, capabilities: Capabilities | None = None, *, registry: Registry | None = None
) -> Model:
    """Defines "llm/name". Its plugin says what it can do, and the fields set here override that."""
    return modelhook.define_model(
        "llm",
        name,
        _generate,
        capabilities=capabilities,
        config_type=GenerationConfig,
        probe=_probe,
        embedder=modelhook.Embedder(_embed),
        registry=registry,
    )


@dataclass
class _Entry:
    """What llm has under one name."""

    chat: Any = None
    embedding: Any = None

    @cached_property
    def capabilities(self) -> Capabilities:
        embeds = self.embedding is not None and bool(self.embedding.supports_text)
        if self.chat is None:
            return Capabilities(embed=embeds)
        return Capabilities(
            multiturn=bool(self.chat.supports_conversation),
            system_role=bool(getattr(self.chat, "allows_system_prompt", True)),
            media=tuple(sorted(self.chat.attachment_types)) or False,
            tools=bool(self.chat.supports_tools),
            output_schema=bool(self.chat.supports_schema),
            embed=embeds,
        )


_entries: dict[str, _Entry] = {}
_discovering = threading.Lock()


def _discover(wanted: str | None = None) -> list[str]:
    """Asks every llm plugin for its models, unless `wanted` is known by now. Some ask their server."""
    import llm

    with _discovering:
        if wanted in _entries:
            return []
        try:
            chats, embeddings = llm.get_models_with_aliases(), llm.get_embedding_models_with_aliases()
        except Exception as error:
            raise modelhook.PluginError(f"An llm plugin failed to list its models: {error!r}") from error
        found: dict[str, _Entry] = {}
        for chat in chats:
            best: Any = chat.async_model or chat.model  # an async one can be cancelled
            for name in (best.model_id, *chat.aliases):
                found.setdefault(name, _Entry()).chat = best
        for each in embeddings:
            for name in (each.model.model_id, *each.aliases):
                found.setdefault(name, _Entry()).embedding = each.model
        _entries.update(found)
        return [name for name, each in found.items() if name == (each.chat or each.embedding).model_id]


async def served_models() -> list[str]:
    return await asyncio.to_thread(_discover)


async def _entry(name: str) -> _Entry:
    if name not in _entries:
        await asyncio.to_thread(_discover, name)
    if name not in _entries:
        raise modelhook.UnknownNameError(
            f"llm has no model {name!r}.{did_you_mean(name, list(_entries))} Install its plugin beside "
            "modelhook, and see `llm models`. Some plugins list nothing without their key or server."
        )
    return _entries[name]


async def _probe(model: Model, registry: Registry) -> Capabilities:
    return (await _entry(model.name)).capabilities


def _with_key(theirs: Any, registry: Registry) -> Any:
    if key := registry.config("llm", Config).keys.get(theirs.needs_key):
        theirs = copy.copy(theirs)
        theirs.key = key
    return theirs


async def _generate(request: Request[GenerationConfig]) -> AsyncGenerator[Event, None]:
    chat = (await _entry(request.model.name)).chat
    if chat is None:
        raise UnsupportedError(f"{request.model.id} is not a chat model.")
    from ._turn import take_turn

    async with aclosing(take_turn(_with_key(chat, request.registry), request)) as events:
        async for event in events:
            yield event


async def _embed(request: EmbedRequest) -> list[list[float]]:
    if request.config.dimensions is not None:
        raise UnsupportedError(f"{request.model.id} has no option dimensions.")
    theirs = _with_key((await _entry(request.model.name)).embedding, request.registry)
    from ._errors import typed_errors

    with typed_errors(theirs, request.model.id):
        return await asyncio.to_thread(lambda: list(theirs.embed_multi(request.texts)))
