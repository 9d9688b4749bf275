"""The echo model, and the five names that every provider exports."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import modelhook
from modelhook import Capabilities, Event, Finish, Model, Registry, Results, Usage

EVERYTHING = Capabilities(
    multiturn=True,
    system_role=True,
    media=True,
    media_urls=True,
    tools=True,
    tool_choice=True,
    tool_media=True,
    output_schema=True,
    tools_with_output=True,
    server_tools=True,
    server_with_custom_tools=True,
    gives=("text", "image", "audio", "video"),
    embed=True,
    embed_media=True,
    rerank=True,
    live=True,
    free=True,
)


@dataclass(frozen=True)
class Config:
    """The settings of the echo models. Pass it to `init`."""

    delay: float = 0
    """Seconds before each chunk of an echo."""


class GenerationConfig(modelhook.GenerationConfig):
    """The common options. For an echo, a token is a word."""


def init(config: Config, *, registry: Registry | None = None) -> None:
    """Sets `config` for the echo models of `registry`, which is the shared one by default."""
    (registry or modelhook.default_registry).configure("mock", config)


def model(name: str, *, registry: Registry | None = None) -> Model:
    """The model "mock/NAME": "echo", or one from `define_model`. Another name raises `UnknownNameError`."""
    return modelhook.lookup_model("mock", name, registry=registry)


def define_model(
    name: str, capabilities: Capabilities | None = None, *, registry: Registry | None = None
) -> Model:
    """Defines an echo model. It takes any conversation, except for what `capabilities` turns off."""
    can = EVERYTHING.overridden_by(Capabilities(tool_choice=False, server_tools=False))
    return modelhook.define_model(
        "mock",
        name,
        _echo,
        capabilities=can.overridden_by(capabilities),
        config_type=GenerationConfig,
        embedder=modelhook.Embedder(_embed),
        reranker=modelhook.Reranker(_rerank),
        live=_connect,
        label="Repeats the last message",
        registry=registry,
    )


def _connect(request: modelhook.Request, handle: str | None) -> Any:
    from ._live import echo_live  # which imports this module

    return echo_live(request, handle)


def script_capabilities(given: Capabilities | None, *, live: bool) -> Capabilities:
    """Those that were given, or else all that a script can play. It is free unless they say otherwise."""
    if given is None:
        given = EVERYTHING.overridden_by(
            Capabilities(embed=False, embed_media=False, rerank=False, live=live)
        )
    return Capabilities(free=True).overridden_by(given)


def words(text: str) -> list[str]:
    """Pieces that join to `text`."""
    return re.findall(r"\S+\s*|\s+", text)


async def _echo(request: modelhook.Request) -> AsyncIterator[Event]:
    last, config = request.messages[-1], request.config
    text = last.text or "\n".join(result.text for result in last.tool_results)
    stops = [text.find(stop) for stop in config.stop_sequences or () if stop in text]
    pieces = words(text[: min(stops, default=None)])
    kept = pieces[: config.max_output_tokens]
    delay = request.registry.config("mock", Config).delay
    for piece in kept:
        if delay:
            await asyncio.sleep(delay)
        yield piece
    for media in last.media:
        yield media
    yield Usage(
        sum(len(message.text.split()) for message in request.messages) + len(request.tools), len(kept)
    )
    yield Finish("length" if len(kept) < len(pieces) else "stop")


async def _embed(request: modelhook.EmbedRequest) -> Results[list[float]]:
    """Vectors that depend only on the input, and mean nothing."""
    size = request.config.dimensions or 8
    digests = (hashlib.shake_128(_as_bytes(each)).digest(size) for each in request.inputs)
    return Results(([byte / 127.5 - 1 for byte in digest] for digest in digests), _read(*request.texts))


def _as_bytes(given: str | modelhook.Media) -> bytes:
    if isinstance(given, str):
        return given.encode(errors="replace")
    return given.data or _as_bytes(given.url or "")


async def _rerank(request: modelhook.RerankRequest) -> Results[float]:
    """A document scores the share of the query's words that it holds."""
    wanted = _distinct_words(request.query)
    scores = (len(wanted & _distinct_words(each)) / (len(wanted) or 1) for each in request.documents)
    return Results(scores, _read(request.query, *request.documents))


def _distinct_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _read(*texts: str) -> Usage:
    return Usage(sum(len(text.split()) for text in texts))
