"""The `modelhook` command. Starting it imports click alone; each command imports what it needs.

`modelhook_cli.settings` lets a program read the command's settings and keys.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from . import _plugins
from ._commands import COMMANDS, run
from ._terminal.errors import reported
from ._terminal.text import note

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_IMPORTED_WHEN_RUN = {
    "config": (".settings._commands", "Show and change the settings."),
    "keys": (".settings._commands", "Store API keys."),
    "new": ("._scaffold", "Start a plugin package."),
}
_OWN = {command.name or "": command.get_short_help_str(70) for command in COMMANDS}
_OWN |= {name: summary for name, (_, summary) in _IMPORTED_WHEN_RUN.items()}
_LIKE_A_COMMAND = re.compile(r"[\w.-]*", re.ASCII)
_ELSEWHERE = {
    "history": " It comes with the package modelhook-history.",
    "serve": " It comes with the package modelhook-serve.",
    # The commands of llm
    "prompt": " Use `modelhook run`.",
    "logs": " Use `modelhook history list`.",
    "aliases": " Use `modelhook config set aliases.NAME MODEL`.",
    "templates": " Keep a template in a file, and use `modelhook run --prompt FILE`.",
    "install": " Install a plugin with pip or uv, into the environment that has modelhook.",
}


def _summaries() -> dict[str, str]:
    return _OWN | _plugins.summaries(_plugins.COMMANDS) | _OWN


def _near(word: str) -> str:
    from modelhook.plugins import did_you_mean

    return did_you_mean(word, _summaries() | _plugins.summaries(_plugins.PLUGINS))


class _Main(click.Group):
    """Finds the plugins' commands only when one is run, and takes a bare question for `run`."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        if cmd_name in _IMPORTED_WHEN_RUN:
            own: click.Command = getattr(import_module(_IMPORTED_WHEN_RUN[cmd_name][0], __name__), cmd_name)
            return own
        if ctx.resilient_parsing:  # shell completion has nowhere to report a broken plugin
            with suppress(Exception):
                return _plugins.command(cmd_name)
            return None
        found = _plugins.command(cmd_name)
        if found is None:
            hint = _ELSEWHERE.get(cmd_name) or f"{_near(cmd_name)} To ask a model, put `run` before it."
            ctx.fail(f"No such command {cmd_name!r}.{hint}")
        if type(found) is click.Group and not found.commands:
            ctx.fail(f"The plugin {cmd_name!r} adds no commands.")
        from .settings._keys import export_keys

        export_keys()
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_summaries().items()))
        for name in _OWN.keys() & _plugins.summaries(_plugins.COMMANDS):
            note(_plugins.clash(name, "modelhook-cli"), fg="red")

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        known = _plugins.summaries(_plugins.PLUGINS) | _summaries()
        commands = [CompletionItem(name, help=known[name]) for name in known if name.startswith(incomplete)]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
            if getattr(sys, name) is None:  # it was closed
                setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
        with reported():
            return super().parse_args(ctx, ["run", *args] if self._is_question(ctx, args) else args)

    def _is_question(self, ctx: click.Context, args: list[str]) -> bool:
        if not args or ctx.resilient_parsing or args[0] in ("--version", *ctx.help_option_names):
            return False
        if not args[0].startswith("-"):
            return not _LIKE_A_COMMAND.fullmatch(args[0])
        words = run.make_context("run", list(args), ctx, resilient_parsing=True).params.get("prompt")
        # In a sentence, a word such as "what" is no slip for "chat".
        suspect = (
            words and _LIKE_A_COMMAND.fullmatch(words[0]) and (len(words) < 3 or words[0] in _summaries())
        )
        if words and suspect and (hint := _near(words[0])):
            ctx.fail(f"A command goes before its flags.{hint} To ask a model this, use `modelhook run`.")
        return True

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
    """One call for any generative model, with tools.

    modelhook "A question?" is short for modelhook run "A question?".
    """
