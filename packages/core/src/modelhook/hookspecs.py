"""The hooks. A plugin implements those it needs, marked `@modelhook.hookimpl`, with any of the arguments.

A plugin is the module named by an entry point in the group "modelhook", and the entry point's name is its
prefix. It is imported when that prefix is first used, and defines names under that prefix only.
"""

from __future__ import annotations

from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import click

    from ._models.model import Model
    from ._models.registry import Registry

hookspec = pluggy.HookspecMarker("modelhook")
hookimpl = pluggy.HookimplMarker("modelhook")


@hookspec
def register_models(registry: Registry) -> None:
    """Define the models that are known up front, with `registry.define_model`."""


@hookspec
def register_tools(registry: Registry) -> None:
    """Define tools that callers name as "prefix/tool", with `registry.define_tool`."""


@hookspec(firstresult=True)
def resolve_model(registry: Registry, name: str) -> Model | None:
    """Define and return a model that was asked for but is not defined, or return None. Do no I/O here."""


@hookspec(firstresult=True)
def list_models(registry: Registry) -> Iterable[str] | Awaitable[Iterable[str]] | None:
    """Return the names, without the prefix, that the provider serves now. It may be `async def`."""


@hookspec
def register_commands(group: click.Group, registry: Registry) -> None:
    """Add click commands to `group`. They run as `modelhook PREFIX COMMAND`."""
