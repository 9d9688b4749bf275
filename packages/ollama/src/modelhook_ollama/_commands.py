"""`modelhook ollama ...`"""

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, TaskID, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from modelhook import Registry

from ._pull import Progress, pull


def add_commands(group: click.Group, registry: Registry) -> None:
    @group.command("pull")
    @click.argument("name")
    def pull_command(name: str) -> None:
        """Download the model NAME to the Ollama server."""
        console = Console(stderr=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
        tasks: dict[str, TaskID] = {}
        with Bars(*columns, TimeRemainingColumn(), console=console, disable=not console.is_terminal) as bars:

            def show(step: Progress) -> None:
                status = "".join(filter(str.isprintable, step.status))
                if status not in tasks:
                    has_bar = bool(step.total) and console.is_terminal
                    tasks[status] = bars.add_task(status, total=step.total, visible=has_bar)
                    if not has_bar and status != "success":
                        console.out(status, highlight=False)
                bars.update(tasks[status], completed=step.completed)

            pull(name, show, registry=registry)
        click.echo(f"Pulled {name}.")
