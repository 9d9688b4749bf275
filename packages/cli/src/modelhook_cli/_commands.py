"""The commands and their flags. What they do is imported when they run."""

import gc
from collections.abc import Callable
from typing import Any

import click

from ._plugins import WithToolsets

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


def _model_flags(*option_names: str, setting: str = "model") -> Decorator:
    return _together(
        click.option(
            "-m",
            "--model",
            metavar="PROVIDER/NAME",
            shell_complete=_complete_model,
            help=f"The model, or an alias. Default: $MODELHOOK_{setting.upper()}, or the setting {setting}.",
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
        click.option("--use", multiple=True, metavar="NAME", help="Turn on this middleware or observer."),
    )


_json_flag = click.option("--json", "json", is_flag=True, help="Print JSON.")
_usage_flag = click.option("-u", "--usage", is_flag=True, help="Tell the tokens spent, and the cost.")
_tool_flag = click.option(
    "-T",
    "--tool",
    "tools",
    multiple=True,
    type=click.Path(readable=False),
    metavar="TOOL",
    help="A tool's name, FILE.py for its functions, or FILE.py:FUNCTION.",
)
_call_flags = _together(
    click.option("-s", "--system", help="The system prompt."),
    click.option(
        "--fallback",
        multiple=True,
        metavar="MODEL",
        shell_complete=_complete_model,
        help="A model to use if those before it fail.",
    ),
    _tool_flag,
    click.option("--tool-choice", default="auto", help="auto, required, none, or a tool's name."),
    click.option("--approve", multiple=True, metavar="NAME", help="Run this tool without asking."),
    click.option(
        "--max-turns", type=click.IntRange(1), default=20, metavar="N", help="The limit on tool turns: 20."
    ),
    click.option(
        "--schema",
        type=click.Path(readable=False),
        metavar="SCHEMA",
        help="The form of the answer: fields such as 'name, age int', a JSON Schema, or its file.",
    ),
)
_prompt_file_flags = _together(
    click.option("--prompt", "file", type=_FILE, help="A .prompt file with the prompt and its settings."),
    click.option("--var", "variables", nargs=2, multiple=True, metavar="NAME VALUE", help="A value for it."),
)
_conversation_flags = _together(
    _model_flags("-o", "--option"),
    _call_flags,
    click.option(
        "-a",
        "--attach",
        multiple=True,
        type=click.Path(readable=False),
        help="A file, URL or SCHEME:REF to send with the prompt, or - for standard input.",
    ),
    click.option(
        "-c", "--continue", "go_on", is_flag=True, help="Continue the last conversation in the history."
    ),
    click.option("--cid", metavar="ID", help="Continue this conversation from the history."),
    click.option("--chat", type=_FILE, help="Continue the conversation in this file, and save it there."),
    click.option(
        "--media-dir",
        type=click.Path(file_okay=False),
        default=".",
        help="Where generated media is saved. Default: the current folder.",
    ),
    _usage_flag,
)


@click.command(cls=WithToolsets)
@click.argument("prompt", nargs=-1)
@_conversation_flags
@_prompt_file_flags
@click.option("--save", type=_FILE, help="The name for the image or sound that the model makes.")
@click.option("-x", "--extract", is_flag=True, help="Print only the first code block.")
@_json_flag
def run(**flags: Any) -> None:
    """Ask a model.

    Standard input goes before PROMPT. In a pipe, standard output is the answer alone.
    """
    gc.set_threshold(100_000)  # most of one call is imports, which leave no garbage to look for
    from ._talk.conversation import run

    run(**flags)


@click.command(cls=WithToolsets)
@_conversation_flags
def chat(**flags: Any) -> None:
    """Talk with a model."""
    from ._talk.chat import talk

    talk(**flags)


@click.command(cls=WithToolsets)
@click.argument("source", metavar="INPUT", type=click.Path(allow_dash=True))
@click.option(
    "-o", "--output", type=_FILE, required=True, help="The .jsonl, .csv or .xlsx file to write or complete."
)
@_model_flags("--option")
@click.option("-t", "--template", help="The prompt, with {column} for a cell. Default: {prompt}.")
@click.option(
    "-a", "--attach", multiple=True, help="What to send with each row, such as {file} or rules.pdf."
)
@_prompt_file_flags
@click.option(
    "--files",
    type=click.Path(exists=True, file_okay=False),
    help="The folder of a prompt file's media, which cells name.",
)
@_call_flags
@click.option("-j", "--concurrency", type=click.IntRange(1), default=8, metavar="N", help="Calls at once: 8.")
@click.option("--rate", type=_POSITIVE, metavar="N", help="At most this many requests a minute.")
@click.option("--budget", type=_POSITIVE, metavar="DOLLARS", help="Stop once this run has cost so much.")
@click.option("--budget-tokens", type=click.IntRange(1), metavar="N", help="Stop after so many tokens.")
@click.option("--budget-requests", type=click.IntRange(1), metavar="N", help="Stop after so many requests.")
@click.option("--sheet", help="The sheet of a workbook to read. Default: the first that fits.")
@click.option("--encoding", default="utf-8-sig", help="The encoding of INPUT. Default: UTF-8.")
def batch(**flags: Any) -> None:
    """Ask once for each row of a table, or each file in a folder.

    INPUT is CSV, .xlsx, JSON, JSON Lines or a folder. Run again, it does only what is missing or failed.
    """
    from ._batch.command import run_batch

    run_batch(**flags)


@click.command()
@click.argument("texts", nargs=-1)
@_model_flags("-o", "--option", setting="embed_model")
@click.option("-a", "--attach", multiple=True, help="A file, URL or SCHEME:REF to embed, after TEXTS.")
@click.option("--lines", is_flag=True, help="Each line of standard input is a text of its own.")
@_usage_flag
def embed(**flags: Any) -> None:
    """Turn texts into vectors.

    Prints a JSON array on a line for each of TEXTS, or else for standard input.
    """
    from ._search import embed

    embed(**flags)


@click.command()
@click.argument("query")
@click.argument("documents", nargs=-1)
@_model_flags("-o", "--option", setting="rerank_model")
@click.option("-n", "--top", type=click.IntRange(1), metavar="N", help="Print only the best N.")
@click.option("--lines", is_flag=True, hidden=True, expose_value=False)  # as embed spells it
@_usage_flag
@_json_flag
def rerank(**flags: Any) -> None:
    """Order documents by how well they answer a query.

    Prints a score and a document on each line, best first. Without DOCUMENTS, it reads one from each line
    of standard input.
    """
    from ._search import rerank

    rerank(**flags)


@click.command()
@click.argument("provider", required=False)
@click.option("--timeout", type=_POSITIVE, default=10, metavar="SECONDS", help="The wait for a provider: 10.")
@_json_flag
def models(**flags: Any) -> None:
    """List models and what they can do."""
    from ._listing import show_models

    show_models(**flags)


@click.command(cls=WithToolsets)
@_tool_flag
@_json_flag
def tools(**flags: Any) -> None:
    """List the installed tools, or those of a file or server."""
    from ._listing import show_tools

    show_tools(**flags)


@click.command()
@_json_flag
def plugins(**flags: Any) -> None:
    """List plugins, what they offer, and why any did not load."""
    from ._listing import show_plugins

    show_plugins(**flags)


COMMANDS = [run, chat, batch, embed, rerank, models, tools, plugins]
