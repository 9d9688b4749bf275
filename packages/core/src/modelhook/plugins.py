"""Finds what packages have declared as entry points, for programs that host plugins.

| Group | An entry point's name is | It points at |
|---|---|---|
| `modelhook` | A prefix | A module with hooks |
| `modelhook.tools` | A tool's bare name | The tool |
| `modelhook.toolsets` | A flag of the command | A function from the flag's text to a `Toolset` |
| `modelhook.commands` | A top-level command | A click command |
| `modelhook.prices` | Any name | A function from a `Usage` to dollars, or to None |

A host may read groups of its own in the same way, as the command does.
"""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ._base.errors import PluginError
from ._base.names import did_you_mean

__all__ = ["did_you_mean", "installed", "load", "package_of"]


def installed(group: str = "modelhook") -> dict[str, list[EntryPoint]]:
    """A group's entry points by name. Nothing is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=group):
        found.setdefault(entry.name, []).append(entry)
    return found


def package_of(entry: EntryPoint) -> str:
    """The name and version of the package that declares an entry point."""
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value


def load(entries: list[EntryPoint]) -> Any:
    """Imports the one entry point that claims a name. A clash or a failed import is a `PluginError`."""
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
