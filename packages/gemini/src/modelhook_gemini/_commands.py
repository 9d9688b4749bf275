"""`modelhook gemini stores ...` and `modelhook gemini caches ...`"""

import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

import click

from modelhook import Registry

from ._calls.caches import Caches
from ._storage.records import Upload
from ._storage.stores import Stores


def add_commands(group: click.Group, registry: Registry) -> None:
    _add_stores(group, Stores(registry))
    _add_caches(group, Caches(registry))


def _add_caches(group: click.Group, account: Caches) -> None:
    @group.group()
    def caches() -> None:
        """See and delete explicit caches."""

    @caches.command("list")
    def list_caches() -> None:
        """List the caches."""
        rows = map(attrgetter("name", "display_name", "model", "tokens", "expires"), account.list())
        _table(("Name", "Display name", "Model", "Tokens", "Expires"), rows)

    @caches.command()
    @click.argument("cache")
    def delete(cache: str) -> None:
        """Delete a cache, which ends its cost."""
        account.delete(cache)


def _add_stores(group: click.Group, account: Stores) -> None:
    timeout = click.option(
        "--timeout", type=float, default=600, show_default=True, help="Seconds to wait for indexing."
    )

    @group.group()
    def stores() -> None:
        """Manage File Search stores."""

    @stores.command()
    @click.argument("display_name", required=False)
    @click.option("--embedding-model", help="Such as gemini-embedding-2.")
    def create(display_name: str | None, embedding_model: str | None) -> None:
        """Make a store and print its name."""
        click.echo(_plain(account.create(display_name, embedding_model=embedding_model).name))

    @stores.command("list")
    def list_stores() -> None:
        """List the stores."""
        counts = attrgetter("active_documents", "pending_documents", "failed_documents", "size_bytes")
        rows = ((each.name, each.display_name, *counts(each)) for each in account.list())
        _table(("Name", "Display name", "Active", "Pending", "Failed", "Bytes"), rows)

    @stores.command()
    @click.argument("store")
    @click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
    @click.option(
        "--metadata", "-m", multiple=True, metavar="KEY=VALUE", help="A value such as 2026 is a number."
    )
    @click.option(
        "--if-changed",
        type=click.Choice(["refuse", "replace", "add"]),
        default="refuse",
        show_default=True,
        help="For files that the store has in another version.",
    )
    @click.option("--wait/--no-wait", default=True, help="Wait until the files are indexed.")
    @timeout
    def upload(store: str, paths: Sequence[Path], metadata: Sequence[str], **options: Any) -> None:
        """Upload files or folders, and print the names of their documents."""
        entries = dict(map(_entry, metadata))
        for path in paths:
            done = _upload_with_bars(account, store, path, metadata=entries, **options)
            for name, reason in done.skipped.items():
                click.echo(_plain(f"Skipped {name}: {reason}"), err=True)
            for document in done.documents:
                click.echo(_plain(document.name))

    @stores.command()
    @click.argument("store")
    @timeout
    def wait(store: str, timeout: float) -> None:
        """Wait until a store has indexed its documents."""
        if failed := account.wait(store, timeout=timeout).failed_documents:
            raise click.ClickException(f"{failed} documents failed. `stores documents` shows which.")

    @stores.command()
    @click.argument("store")
    def documents(store: str) -> None:
        """List the documents of a store."""
        rows = ((d.name, d.display_name, d.state, d.size_bytes) for d in account.documents(store))
        _table(("Name", "Display name", "State", "Bytes"), rows)

    @stores.command("delete-document")
    @click.argument("document")
    def delete_document(document: str) -> None:
        """Delete a document, given its full name."""
        account.delete_document(document)

    @stores.command()
    @click.argument("store")
    @click.option("--force", is_flag=True, help="Delete its documents too.")
    def delete(store: str, force: bool) -> None:
        """Delete a store."""
        account.delete(store, force=force)


def _upload_with_bars(account: Stores, store: str, path: Path, **options: Any) -> Upload:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress("{task.description}", *columns, console=console, disable=not console.is_terminal) as bars:
        sending = bars.add_task("Uploading", total=None)
        indexing = bars.add_task("Indexing", total=None, visible=options["wait"])

        def show(upload: Upload) -> None:
            bars.update(sending, completed=len(upload.uploaded), total=upload.total)
            bars.update(indexing, completed=len(upload.documents), total=upload.total)

        return account.upload(store, path, progress=show, **options)


def _entry(text: str) -> tuple[str, str | float]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise click.BadParameter(f"{text!r} is not KEY=VALUE.", param_hint="--metadata")
    for kind in int, float:
        with suppress(ValueError, OverflowError):
            if str(number := kind(value)) == value and math.isfinite(number):  # 007 and 1.10 stay text
                return key, number
    return key, value


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned on a terminal, and tab-separated in a pipe. No name is ever cut, so each can be copied."""
    cells = [[_plain(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty():
        from rich.cells import cell_len, set_cell_size

        widths = [max(map(cell_len, column)) for column in zip(header, *cells, strict=True)]
        lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in (header, *cells)]
    else:
        lines = ["\t".join(row) for row in cells]
    for line in lines:
        click.echo(line)


def _plain(text: str) -> str:
    """The text with its control characters spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
