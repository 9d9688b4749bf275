"""`modelhook ollama ...`"""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, TaskID, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from modelhook import ConfigError, NotFoundError, Registry, run_sync
from modelhook.plugins import did_you_mean

from . import _manage, _server
from ._config import Config
from ._manage import Progress, bare_name
from ._search import check_key

_as_json = click.option("--json", "as_json", is_flag=True, help="Print the server's answer as JSON.")


def add_commands(group: click.Group, registry: Registry) -> None:
    def ask(request: Callable[[Any], Awaitable[Any]]) -> Any:
        from ._client import client

        async def send() -> Any:
            async with client(registry.config("ollama", Config)) as ollama:
                return await request(ollama)

        return run_sync(send())

    @group.command("list")
    @_as_json
    def list_command(as_json: bool) -> None:
        """List the models on the Ollama server."""
        answer = ask(lambda ollama: ollama.list())
        if as_json:
            return _print_json(answer)
        rows = [("NAME", "SIZE", "MODIFIED")]
        for each in answer.models:
            size = each.size.human_readable(decimal=True) if each.size else ""
            rows.append((each.model, size, each.modified_at and f"{each.modified_at:%Y-%m-%d}"))
        _print_rows(rows)

    @group.command("show")
    @click.argument("name", type=bare_name)
    @_as_json
    def show_command(name: str, as_json: bool) -> None:
        """Show what the server says of the model NAME."""
        answer = ask(lambda ollama: ollama.show(name))
        if as_json:
            return _print_json(answer)
        details, info = answer.details or {}, answer.modelinfo or {}
        rows = [
            ("family", details.get("family")),
            ("parameters", details.get("parameter_size")),
            ("quantization", details.get("quantization_level")),
            ("context length", info.get(f"{info.get('general.architecture')}.context_length")),
            ("capabilities", ", ".join(answer.capabilities or ())),
            *(
                ("option", " ".join(line.split(maxsplit=1)))
                for line in (answer.parameters or "").splitlines()
            ),
        ]
        _print_rows([row for row in rows if row[1]])

    @group.command("pull")
    @click.argument("name")
    def pull_command(name: str) -> None:
        """Download the model NAME to the Ollama server."""
        with _progress() as show:
            _manage.pull(name, show, registry=registry)
        click.echo(f"Pulled {name}.")

    @group.command("create")
    @click.argument("name", type=bare_name)
    @click.option("--from", "source", required=True, metavar="MODEL|FILE", help="A model, or a .gguf file.")
    @click.option("-s", "--system", help="Its system prompt.")
    @click.option("--template", type=click.File(encoding="utf-8-sig"), help="A file with its template.")
    @click.option(
        "-o",
        "--option",
        "options",
        nargs=2,
        multiple=True,
        metavar="NAME VALUE",
        help="Such as: num_ctx 8192",
    )
    @click.option("--quantize", metavar="TYPE", help="Such as q4_K_M.")
    @click.option("--force", is_flag=True, help="Replace a model that has this name.")
    def create_command(
        name: str, source: str, template: Any, options: Sequence[tuple[str, str]], force: bool, **more: Any
    ) -> None:
        """Create the model NAME on the Ollama server."""
        more |= {"template": template and template.read(), "parameters": _parameters(options) or None}
        file = Path(source) if source.lower().endswith(".gguf") else None
        if file and not file.is_file():
            raise ConfigError(f"There is no file {source}.")
        with suppress(NotFoundError):
            if not force and ask(lambda ollama: ollama.show(name)):
                raise ConfigError(f"There is a model {name} already. Pass --force to replace it.")
        with _progress() as show:
            config = registry.config("ollama", Config)
            run_sync(_manage.create(config, name, file or bare_name(source), show, **more))
        click.echo(f"Created {name}.")

    @group.command("delete")
    @click.argument("name", type=bare_name)
    def delete_command(name: str) -> None:
        """Delete the model NAME from the Ollama server."""
        ask(lambda ollama: ollama.delete(name))
        _server.forget(registry.config("ollama", Config), name)
        click.echo(f"Deleted {name}.")

    @group.command("search")
    @click.argument("query")
    @click.option("-n", "--max-results", type=click.IntRange(1, 10), default=3, show_default=True)
    @_as_json
    def search_command(query: str, max_results: int, as_json: bool) -> None:
        """Search the web through ollama.com. It needs OLLAMA_API_KEY."""
        check_key(registry.config("ollama", Config))
        answer = ask(lambda ollama: ollama.web_search(query, max_results))
        _print_json(answer) if as_json else _print_rows([(each.url, each.title) for each in answer.results])


def _parameters(options: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """The server would pass over a misspelt name."""
    from ._client import OPTIONS

    parameters: dict[str, Any] = {}
    for name, text in options:
        if name not in OPTIONS:
            raise ConfigError(f"Ollama has no option {name!r}.{did_you_mean(name, OPTIONS)}")
        if name == "stop":
            parameters.setdefault(name, []).append(text)
            continue
        try:
            parameters[name] = json.loads(text)
        except ValueError:
            raise ConfigError(f"The option {name} takes a number, true or false, not {text!r}.") from None
    return parameters


def _printable(value: object) -> str:
    return "".join(filter(str.isprintable, str(value or "")))


def _print_json(answer: Any) -> None:
    click.echo(json.dumps(answer.model_dump(mode="json", by_alias=True, exclude_none=True), indent=2))


def _print_rows(rows: Sequence[Sequence[object]]) -> None:
    cells = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def _progress() -> Iterator[Callable[[Progress], None]]:
    """Shows each step on standard error, with a bar for a download in a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
    tasks: dict[str, TaskID] = {}
    with Bars(*columns, TimeRemainingColumn(), console=console, disable=not console.is_terminal) as bars:

        def show(step: Progress) -> None:
            status = _printable(step.status)
            if status not in tasks:
                has_bar = bool(step.total) and console.is_terminal
                tasks[status] = bars.add_task(status, total=step.total, visible=has_bar)
                if not has_bar and status != "success":
                    console.out(status, highlight=False)
            bars.update(tasks[status], completed=step.completed)

        yield show
