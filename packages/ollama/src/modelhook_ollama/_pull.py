"""Downloads a model to the server."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass

import modelhook
from modelhook import IncompleteReplyError, NotFoundError, ProviderError, Registry

from . import _server
from ._config import Config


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
    name = name.removeprefix("ollama/")
    status = None
    async with aclosing(_steps(config, name)) as steps:
        async for step in steps:
            status = step.status
            if on_progress:
                on_progress(step)
    if status != "success":
        raise IncompleteReplyError(f"The download of {name} broke off. Pull it again to carry on.")
    _server.forget(config, name)


async def _steps(config: Config, name: str) -> AsyncGenerator[Progress, None]:
    try:
        async with _server.request(config, "/api/pull", {"model": name}) as response:
            async for line in response.lines():
                if line.get("error"):
                    raise _server.reported(line)
                yield Progress(line["status"], line.get("completed", 0), line.get("total"))
    except ProviderError as error:
        if "file does not exist" in str(error):
            raise NotFoundError(
                f"There is no model {name!r} to pull. See https://ollama.com/search."
            ) from None
        raise
