"""The commands and their flags. What they do is imported when they run."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_FILE = click.Path(dir_okay=False)
_POSITIVE = click.FloatRange(0, min_open=True)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _complete_model(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from ._listing import model_names

    return model_names(incomplete)


def _model_flags(*option_names: str, envvar: tuple[str, ...] = ("MODELHOOK_MODEL",)) -> Decorator:
    return _together(
        click.option(
            "-m",
            "--model",
            metavar="PROVIDER/NAME",
            envvar=envvar,
            shell_complete=_complete_model,
            help=f"The model. Default: ${', or $'.join(envvar)}.",
        ),
        click.option(
            *option_names,
            "options",
            nargs=2,
            multiple=True,
            metavar="KEY VALUE",
            help="One of the model's options, such as temperature 0.",
        ),
        click.option("--timeout", type=_POSITIVE, metavar="SECONDS", help="The time limit for one call."),
    )


_json_flag = click.option("--json", "json", is_flag=True, help="Print JSON.")
_tool_flags = _together(
    click.option(
        "-T",
        "--tool",
        "tools",
        multiple=True,
        type=click.Path(readable=False),
        metavar="TOOL",
        help="A tool's name, FILE.py for its functions, or FILE.py:FUNCTION.",
    ),
    click.option("--mcp", multiple=True, help="The command line or URL of an MCP server whose tools to use."),
)
_call_flags = _together(
    click.option("-s", "--system", help="The system prompt."),
    _tool_flags,
    click.option("--tool-choice", default="auto", help="auto, required, none, or a tool's name."),
    click.option("--approve", multiple=True, metavar="NAME", help="Run this tool without asking."),
    click.option(
        "--max-turns", type=click.IntRange(1), default=20, metavar="N", help="The limit on tool turns: 20."
    ),
    click.option(
        "--schema",
        type=click.Path(readable=False),
        metavar="SCHEMA",
        help="A JSON Schema for the answer: a file, or the JSON itself.",
    ),
)
_conversation_flags = _together(
    _model_flags("-o", "--option"),
    _call_flags,
    click.option(
        "-a",
        "--attach",
        multiple=True,
        type=click.Path(readable=False),
        help="A file or URL to send with the prompt, or - for standard input.",
    ),
    click.option("--chat", type=_FILE, help="Continue the conversation in this file, and save it there."),
    click.option(
        "--media-dir",
        type=click.Path(file_okay=False),
        default=".",
        help="Where generated media is saved. Default: the current folder.",
    ),
)


@click.command()
@click.argument("prompt", nargs=-1)
@_conversation_flags
@_json_flag
def run(**flags: Any) -> None:
    """Ask a model.

    Standard input goes before PROMPT. In a pipe, standard output is the answer alone.
    """
    from ._run import run

    run(**flags)


@click.command()
@_conversation_flags
def chat(**flags: Any) -> None:
    """Talk with a model."""
    from ._run import talk

    talk(**flags)


@click.command()
@click.argument("source", metavar="INPUT", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("-o", "--output", type=_FILE, required=True, help="The JSON Lines file to write or complete.")
@_model_flags("--option")
@click.option("-t", "--template", help="The prompt, with {column} for a cell. Default: {prompt}.")
@_call_flags
@click.option("-j", "--concurrency", type=click.IntRange(1), default=8, metavar="N", help="Calls at once: 8.")
@click.option("--rate", type=_POSITIVE, metavar="N", help="At most this many requests a minute.")
@click.option("--encoding", default="utf-8-sig", help="The encoding of INPUT. Default: UTF-8.")
def batch(**flags: Any) -> None:
    """Ask once for each row of a CSV or JSON Lines file.

    Run again, it does only the rows that are missing or failed.
    """
    from ._batch import run_batch

    run_batch(**flags)


@click.command()
@click.argument("texts", nargs=-1)
@_model_flags("-o", "--option", envvar=("MODELHOOK_EMBED_MODEL", "MODELHOOK_MODEL"))
@click.option("--lines", is_flag=True, help="Each line of standard input is a text of its own.")
def embed(model: str | None, texts: tuple[str, ...], lines: bool, options: Any, timeout: Any) -> None:
    """Turn texts into vectors.

    Prints a JSON array on a line for each of TEXTS, or else for standard input.
    """
    from pydantic_core import to_json

    from modelhook._api.embed import embed

    from ._arguments import config_of, find_model, piped_text

    found = find_model(model)
    config = config_of(found.embedder.config_type, options) if found.embedder else None
    if not texts:
        if not (piped := piped_text()):
            raise click.ClickException("There is nothing to embed. Give texts, or pipe some in.")
        texts = tuple(piped.replace("\r\n", "\n").split("\n")) if lines else (piped,)
        if "" in texts:
            raise click.ClickException(
                f"Line {texts.index('') + 1} is empty, so it has no vector. Remove it."
            )
    for vector in embed(found, texts, config=config, timeout=timeout):
        click.echo(to_json(vector).decode())


@click.command()
@click.argument("provider", required=False)
@click.option("--timeout", type=_POSITIVE, default=10, metavar="SECONDS", help="The wait for a provider: 10.")
@_json_flag
def models(**flags: Any) -> None:
    """List models and what they can do."""
    from ._listing import show_models

    show_models(**flags)


@click.command()
@_tool_flags
@_json_flag
def tools(**flags: Any) -> None:
    """List the installed tools, or those of a file or MCP server."""
    from ._listing import show_tools

    show_tools(**flags)


@click.command()
@_json_flag
def plugins(**flags: Any) -> None:
    """List plugins, what they offer, and why any did not load."""
    from ._listing import show_plugins

    show_plugins(**flags)


COMMANDS = [run, chat, batch, embed, models, tools, plugins]
