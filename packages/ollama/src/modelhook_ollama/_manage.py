"""Adds models to the server, with progress."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import modelhook
from modelhook import ConfigError, IncompleteReplyError, NotFoundError, ProviderError, Registry

from . import _server
from ._config import Config

_Start = Callable[[Any], Awaitable[Any]]
"""Begins a job on a client of the `ollama` package, and gives its stream of steps."""


@dataclass(frozen=True)
class Progress:
    """One step of a pull. A step that downloads a file has its `total` bytes."""

    status: str
    completed: int = 0
    total: int | None = None


def pull(
    name: str, on_progress: Callable[[Progress], object] | None = None, *, registry: Registry | None = None
) -> None:
    """Has the server download a model. Run again after an interruption, it carries on."""
    modelhook.run_sync(apull(name, on_progress, registry=registry))


async def apull(
    name: str, on_progress: Callable[[Progress], object] | None = None, *, registry: Registry | None = None
) -> None:
    """The async form of `pull`."""
    config = (registry or modelhook.default_registry).config("ollama", Config)
    name = bare_name(name)
    try:
        done = await _follow(config, lambda ollama: ollama.pull(name, stream=True), on_progress)
    except ProviderError as error:
        if "file does not exist" in str(error):
            raise NotFoundError(
                f"There is no model {name!r} to pull. See https://ollama.com/search."
            ) from None
        raise
    if not done:
        raise IncompleteReplyError(f"The download of {name} broke off. Pull it again to carry on.")
    _server.forget(config, name)


async def create(
    config: Config, name: str, source: str | Path, on_progress: Callable[[Progress], object], **settings: Any
) -> None:
    """Makes a model from a GGUF file, or from another model that the server has."""

    async def start(ollama: Any) -> Any:
        if isinstance(source, Path):
            on_progress(Progress(f"uploading {source.name}"))
            settings["files"] = {source.name: await ollama.create_blob(source)}
        else:
            await ollama.show(source)  # the server would download a missing one unasked
            settings["from_"] = source
        return await ollama.create(name, stream=True, **settings)

    if not await _follow(config, start, on_progress):
        raise IncompleteReplyError(f"The server broke off before it had created {name}.")
    _server.forget(config, name)


def bare_name(name: str) -> str:
    if name := name.removeprefix("ollama/").strip():
        return name
    raise ConfigError("The model's name is empty.")


async def _follow(config: Config, start: _Start, on_progress: Callable[[Progress], object] | None) -> bool:
    """Reports each step, and tells whether the last was a success."""
    status = None
    async with aclosing(_steps(config, start)) as steps:
        async for step in steps:
            status = step.status
            if on_progress:
                on_progress(step)
    return status == "success"


async def _steps(config: Config, start: _Start) -> AsyncGenerator[Progress, None]:
    from ._client import client

    async with client(config) as ollama, aclosing(await start(ollama)) as steps:
        async for step in steps:
            yield Progress(step.status or "", step.completed or 0, step.total)
