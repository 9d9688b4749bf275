"""The `modelhook` command. Starting it imports click alone; each command imports what it needs."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from ._commands import COMMANDS
from ._errors import reported

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_SUMMARIES = {command.name or "": command.get_short_help_str(70) for command in COMMANDS}
_SUMMARIES["new"] = "Start a plugin package."


class _Main(click.Group):
    """Finds `new` and the plugins' commands only when one of them is run."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        if cmd_name == "new":
            from ._scaffold import new

            return new
        from ._listing import plugin_commands

        if ctx.resilient_parsing:  # shell completion has nowhere to report a broken plugin
            with suppress(Exception):
                return plugin_commands(cmd_name)
            return None
        group = plugin_commands(cmd_name)
        if group is not None and not group.commands:
            ctx.fail(f"The plugin {cmd_name!r} adds no commands.")
        return group

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from importlib.metadata import entry_points

        from click.shell_completion import CompletionItem

        known = dict.fromkeys(entry_points(group="modelhook").names, "A plugin's commands.") | _SUMMARIES
        commands = [CompletionItem(name, help=known[name]) for name in known if name.startswith(incomplete)]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
            if getattr(sys, name) is None:  # it was closed
                setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
        with reported():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if hasattr(sys.stdout, "reconfigure"):
            encoding = None if sys.stdout.isatty() else "utf-8"  # Windows would give a pipe its code page
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        with reported():
            return super().invoke(ctx)


@click.group(
    "modelhook",
    cls=_Main,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="A plugin's own commands run as `modelhook PREFIX COMMAND`. `modelhook plugins` lists them.",
)
@click.version_option(package_name="modelhook", message="modelhook %(version)s")
def main() -> None:
    """One call for any generative model, with tools."""
