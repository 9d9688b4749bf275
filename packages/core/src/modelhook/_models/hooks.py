"""Checks a plugin's hooks against the specs."""

import inspect

import pluggy

from .. import hookspecs
from .._base.errors import PluginError
from .._base.names import did_you_mean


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
