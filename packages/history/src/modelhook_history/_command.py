"""`modelhook history`."""

import sys
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, get_args

import click

from modelhook import InputError, Media, Message, Text, Thinking, ToolCall, ToolResult, Usage
from modelhook_cli import settings
from modelhook_cli.text import as_json, dollars, escaped, note, one_line, print_table

from ._continuing import NAME
from ._history import History
from ._records import AttemptRecord, CallRecord, RejectionRecord, Status, StepRecord, ToolRecord, as_data

_SHORT_ID = 10
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _when(text: str) -> date:
    try:
        if text in ("today", "yesterday"):
            return date.today() - timedelta(days=text == "yesterday")
        if text[-1:] in _UNITS and text[:-1].isdecimal():
            return datetime.now() - timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "Give a date such as 2026-03-31, a time, today, yesterday, 2h or 7d."
        ) from None


_JSON = click.Option(["--json"], is_flag=True, help="Print JSON.")
_TEXT = click.Option(["--text"], help="Only calls that hold these words.")
_FILTERS = [
    click.Option(["-m", "--model"], help="Only calls to this model."),
    click.Option(["--name"], help="Only calls with this name."),
    click.Option(["--status"], type=click.Choice(get_args(Status))),
    click.Option(["--since"], type=_when, metavar="WHEN", help="A date, a time, today, yesterday, 2h or 7d."),
    click.Option(["--until"], type=_when, metavar="WHEN", help="The same. A date includes all of that day."),
    click.Option(["--metadata"], nargs=2, multiple=True, metavar="KEY VALUE", help="Only calls with this."),
]
_PAGING = [
    click.Option(["-n", "--limit"], type=click.IntRange(1), default=20, show_default=True, help="How many."),
    click.Option(["--before"], metavar="ID", help="Go on after this call."),
]


def _chosen(model: str | None, metadata: Sequence[tuple[str, str]], **flags: Any) -> Any:
    model = model and settings.load().aliases.get(model, model)
    return {"model": model, "metadata": dict(metadata) or None, **flags}


@click.group(invoke_without_command=True)
@click.pass_context
def history(ctx: click.Context) -> None:
    """Keep calls, and look through them. Nothing is stored until `history on`."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_calls, metadata=())


@history.command()
def on() -> None:
    """Record every call that the command makes."""
    stored = History()
    stored.list(limit=1)  # a database that cannot be used is told now
    settings.turn_on(NAME)
    note(f"History is on. Calls are kept in {stored.location}.")


@history.command()
def off() -> None:
    """Stop recording. What is stored stays."""
    settings.turn_off(NAME)
    note("History is off. `modelhook history delete --all` removes the calls that are stored.")


@history.command()
def path() -> None:
    """Print where the history is kept."""
    click.echo(History().location)


@history.command("list", params=[_TEXT, *_FILTERS, *_PAGING, _JSON])
def list_calls(json: bool, **flags: Any) -> None:
    """List the newest calls."""
    calls = History().list(**_chosen(**flags))
    if json:
        return click.echo(as_json(as_data(calls), indent=2))
    if not calls:
        return _nothing()
    rows = [
        [
            each.id[:_SHORT_ID],
            f"{each.started_at:%Y-%m-%d %H:%M}",
            each.model,
            _cut(each.prompt or each.name or f"({each.kind})"),
            f"-> {_cut(each.answer)}" if each.status == "ok" else _cut(f"({each.status}) {each.error or ''}"),
        ]
        for each in calls
    ]
    print_table(rows)


@history.command(params=[*_FILTERS, *_PAGING, _JSON])
@click.argument("words", nargs=-1, required=True)
@click.pass_context
def search(ctx: click.Context, /, words: Sequence[str], **flags: Any) -> None:
    """List the newest calls that hold all these words."""
    ctx.invoke(list_calls, text=" ".join(words), **flags)


@history.command(params=[_JSON])
@click.argument("id", required=False)
def show(id: str | None, json: bool) -> None:
    """Show one call whole, by default the newest. The start of an id is enough."""
    stored = History()
    if id is None and not (id := next((each.id for each in stored.list(limit=1)), None)):
        raise InputError("No call is stored. `modelhook history on` starts recording.")
    call = stored.show(id)
    if json:
        return click.echo(as_json(as_data(call), indent=2))
    click.secho(f"{call.id}  {call.started_at:%Y-%m-%d %H:%M:%S}", bold=True)
    for line in _steps(call):
        click.echo(line)
    for message in call.messages:
        click.secho(one_line(f"{message.role} {message.model_id or ''}").join(["\n", ":"]), bold=True)
        for text in _parts(message):
            click.echo("\n".join(f"  {line}" for line in escaped(text).splitlines()))


@history.command(params=[_TEXT, *_FILTERS, _JSON])
def usage(json: bool, **flags: Any) -> None:
    """Total the tokens and cost, by day and model."""
    days = History().usage(**_chosen(**flags))
    if json:
        return click.echo(as_json(as_data(days), indent=2))
    if not days:
        return _nothing()

    def figures(requests: int, spent: Usage, cost: Decimal | None) -> list[str]:
        about = "~" * spent.estimated
        return [
            f"{requests:,}",
            f"{about}{spent.input_tokens:,}",
            f"{about}{spent.output_tokens:,}",
            dollars(cost),
        ]

    costs = [each.cost for each in days if each.cost is not None]
    total = sum(costs, Decimal(0)) if len(costs) == len(days) else None
    rows = [
        ["day", "model", "requests", "input", "output", "cost"],
        *([str(each.day), each.model, *figures(each.requests, each.usage, each.cost)] for each in days),
        ["total", "", *figures(sum(d.requests for d in days), sum((d.usage for d in days), Usage()), total)],
    ]
    print_table(rows, text_columns=2)


@history.command(params=[_TEXT, *_FILTERS, _JSON])
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", is_flag=True, help="Every call.")
@click.option("--later/--keep-later", default=None, help="Whether later calls in their conversations go too.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def delete(ids: Sequence[str], json: bool, all: bool, later: bool | None, yes: bool, **flags: Any) -> None:
    """Remove calls for good: by id, by filters, or --all."""
    filters = _chosen(**flags)
    if not (ids or yes) and (all or any(each is not None for each in filters.values())):
        if not sys.stdin.isatty():
            raise InputError("Nothing was deleted. Pass --yes to delete calls without being asked.")
        click.confirm(f"Delete every call{'' if all else ' that matches'} for good?", abort=True, err=True)
    count = History().delete(*ids, all=all, later=later, **filters)
    click.echo(as_json({"deleted": count}) if json else f"Deleted {count:,} call{'s' * (count != 1)}.")


def _nothing() -> None:
    off = "" if NAME in settings.load().middleware else " History is off: `modelhook history on` turns it on."
    note(f"No calls were found.{off}")


def _cut(text: str, width: int = 36) -> str:
    text = one_line(text)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _steps(step: StepRecord, indent: str = "") -> Iterator[str]:
    facts: list[str | None] = []
    if isinstance(step, CallRecord | AttemptRecord):
        title = f"{step.kind} {step.model}" if isinstance(step, CallRecord) else f"request to {step.model}"
        extra = step.metadata if isinstance(step, CallRecord) else step.options
        tokens = (
            f"{step.usage.input_tokens:,} in, {step.usage.output_tokens:,} out, cost {dollars(step.cost)}"
        )
        facts = [title, getattr(step, "name", None), tokens, as_json(extra) if extra else None]
    elif isinstance(step, ToolRecord):
        facts = [f"tool {step.call.name}", step.refused]
    elif isinstance(step, RejectionRecord):
        facts = ["rejected output", step.problem]
    facts += [None if step.seconds is None else f"{step.seconds:.2f} s", step.error or step.status]
    yield indent + ", ".join(map(one_line, filter(None, facts)))
    for adjustment in getattr(step, "adjustments", ()):
        yield f"{indent}  note: {one_line(adjustment)}"
    for each in getattr(step, "steps", ()):
        yield from _steps(each, f"{indent}  ")


def _parts(message: Message) -> Iterator[str]:
    for part in message.parts:
        if isinstance(part, Text | Thinking):
            yield part.text if isinstance(part, Text) else f"(thinking) {part.text}"
        elif isinstance(part, Media):
            yield f"[{part.url or part.name or 'attachment'}, {part.mime_type}]"
        elif isinstance(part, ToolCall):
            yield f"{part.name}({as_json(part.arguments)})"
        elif isinstance(part, ToolResult):
            yield f"{part.name} -> {part.text}"
        else:
            yield f"[{type(part).__name__} {getattr(part, 'name', '')}".strip() + "]"
    for source in message.citations:
        yield f"Source: {source.url or source.title or source.id}"
