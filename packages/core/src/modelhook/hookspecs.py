"""The hooks. A plugin implements those it needs, marked `@modelhook.hookimpl`, with any of the arguments.

A plugin is the module named by an entry point in the group "modelhook", and the entry point's name is its
prefix. It is imported when that prefix is first used, and defines names under that prefix only.
`registry` is always a `modelhook.Registry`.
"""

from collections.abc import Awaitable, Iterable
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("modelhook")
hookimpl = pluggy.HookimplMarker("modelhook")


@hookspec
def register_models(registry: Any) -> None:
    """Define the models that are known up front, with `registry.define_model`."""


@hookspec
def register_tools(registry: Any) -> None:
    """Define tools that callers name as "prefix/tool", with `registry.define_tool`."""


@hookspec
def register_middleware(registry: Any) -> None:
    """Define middleware and observers, with `registry.define_middleware`. The user turns them on."""


@hookspec
def register_loaders(registry: Any) -> None:
    """Define what turns "prefix:REF" into attachments, with `registry.define_loader`."""


@hookspec(firstresult=True)
def resolve_model(registry: Any, name: str) -> Any:
    """Define and return a `Model` that was asked for but is not defined, or return None. Do no I/O here."""


@hookspec(firstresult=True)
def list_models(registry: Any) -> Iterable[str] | Awaitable[Iterable[str]] | None:
    """Return the names, without the prefix, that the provider serves now. It may be `async def`."""


@hookspec
def register_commands(group: Any, registry: Any) -> None:
    """Add commands to `group`, a `click.Group`. They run as `modelhook PREFIX COMMAND`."""
