"""Finds plugins by entry point, and loads each by itself."""

import inspect
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from .. import hookspecs
from .._base.errors import PluginError
from .._base.names import did_you_mean

PLUGINS = "modelhook"
PORTABLE_TOOLS = "modelhook.tools"


def installed(group: str) -> dict[str, list[EntryPoint]]:
    """A group's entry points by name. Nothing is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=group):
        found.setdefault(entry.name, []).append(entry)
    return found


def package_of(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value


def load(entries: list[EntryPoint]) -> Any:
    """Imports the one entry point that claims a name."""
    entry = entries[0]
    if len(entries) > 1:
        packages = " and ".join(sorted(map(package_of, entries)))
        raise PluginError(f"{packages} both claim the name {entry.name!r}. Uninstall one of them.")
    try:
        return entry.load()
    except (Exception, SystemExit) as error:
        raise PluginError(
            f"The plugin {entry.name!r} ({package_of(entry)}) failed to load: {type(error).__name__}: {error}"
        ) from error


def hooks_of(prefix: str, plugin: object) -> pluggy.HookRelay:
    """One plugin's hooks, checked against the specs."""
    manager = pluggy.PluginManager("modelhook")
    manager.add_hookspecs(hookspecs)
    specs = list(vars(manager.hook))
    try:
        manager.register(plugin, prefix)
    except pluggy.PluginValidationError as error:
        raise PluginError(
            f"The plugin {prefix!r} does not fit this release of modelhook: {_misfit(plugin, specs) or error}"
        ) from error
    for name, caller in vars(manager.hook).items():
        if name not in specs and not all(each.optionalhook for each in caller.get_hookimpls()):
            raise PluginError(
                f"The plugin {prefix!r} has an unknown hook {name!r}.{did_you_mean(name, specs)}"
            )
    for name in specs:
        if callable(getattr(plugin, name, None)) and not getattr(manager.hook, name).get_hookimpls():
            raise PluginError(f"The plugin {prefix!r} has {name} but no hook. Mark it @modelhook.hookimpl.")
    return manager.hook


def _misfit(plugin: object, specs: list[str]) -> str | None:
    for name in specs:
        if callable(hook := getattr(plugin, name, None)):
            known = inspect.signature(getattr(hookspecs, name)).parameters
            if unknown := [each for each in inspect.signature(hook).parameters if each not in known]:
                return f"{name} has no argument {unknown[0]!r}. It may take {' and '.join(known)}."
    return None
