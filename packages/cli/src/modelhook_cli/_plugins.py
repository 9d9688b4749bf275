"""What installed packages add to the command. Nothing is imported until it is used."""

from __future__ import annotations

from typing import Any

import click

from ._terminal.text import one_line

PLUGINS = "modelhook"
PORTABLE_TOOLS = "modelhook.tools"
TOOLSETS = "modelhook.toolsets"
COMMANDS = "modelhook.commands"
SERVERS = "modelhook.servers"
TEMPLATES = "modelhook.templates"
CONVERSATIONS = "modelhook.conversations"
PROGRESS = "modelhook.progress"


def summaries(group: str) -> dict[str, str]:
    """For help and completion, which import neither the core nor a plugin."""
    from importlib.metadata import entry_points

    return {
        each.name: one_line((each.dist and each.dist.metadata.json.get("summary")) or "From a plugin.")
        for each in sorted(entry_points(group=group), key=lambda each: each.name)
    }


def load(group: str, name: str, wanted_by: str = "It") -> Any:
    from modelhook import ConfigError, plugins

    if not (entries := plugins.installed(group).get(name)):
        raise ConfigError(f"{wanted_by} needs the package modelhook-{name}. Install it.")
    return plugins.load(entries)


def clash(name: str, owner: str) -> Exception:
    """A top-level command has a name that belongs to `owner`."""
    from modelhook import PluginError, plugins

    others = " and ".join(map(plugins.package_of, plugins.installed(COMMANDS)[name]))
    return PluginError(f"{owner} and {others} both claim the command {name!r}. Uninstall one of them.")


def prefix_commands(prefix: str) -> click.Group:
    """Loads a plugin, and gives the commands that run as `modelhook PREFIX COMMAND`."""
    from modelhook import default_registry

    group = click.Group(prefix, help=f"The commands of the plugin {prefix}.")
    default_registry.call_hook(prefix, "register_commands", group=group)
    return group


def command(name: str) -> click.Command | None:
    """A package's top-level command, or else the commands under a plugin's prefix."""
    from modelhook import PluginError, plugins

    top, plugin = plugins.installed(COMMANDS).get(name), plugins.installed().get(name)
    if not top:
        return prefix_commands(name) if plugin else None
    if plugin and prefix_commands(name).commands:
        raise clash(name, plugins.package_of(plugin[0]))
    if not isinstance(found := plugins.load(top), click.Command):
        raise PluginError(f"The command {name!r} of {plugins.package_of(top[0])} must be a click command.")
    return found


class WithToolsets(click.Command):
    """Has a flag for each installed toolset, and passes on `toolsets` as pairs of a flag and its text."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *ctx.meta.get(TOOLSETS, ())]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        def keep(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> None:
            ctx.params["toolsets"] += [(param.opts[0][2:], text) for text in texts or ()]

        ctx.params["toolsets"] = []
        own = {flag for each in self.params for flag in each.opts}
        if ctx.resilient_parsing or any(each.startswith("-") and each not in own for each in args):
            ctx.meta[TOOLSETS] = [
                click.Option([f"--{name}"], multiple=True, expose_value=False, callback=keep, help=summary)
                for name, summary in summaries(TOOLSETS).items()
                if f"--{name}" not in own
            ]
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if error.option_name.startswith("--") and not error.possibilities:
                error.message += " If a plugin adds it, install that plugin."  # type: ignore[misc, unused-ignore]
            raise
