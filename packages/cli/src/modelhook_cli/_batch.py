"""`modelhook batch`."""

import asyncio
import hashlib
import io
import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from modelhook._api.batch import AsyncBatch, BatchResult, abatch
from modelhook._api.generate import Options
from modelhook._base.errors import (
    AuthError,
    BlockedError,
    ConfigError,
    ContextLengthError,
    InputError,
    ModelhookError,
    NotFoundError,
    UnsupportedError,
)
from modelhook._engine.middleware import RateLimit
from modelhook._engine.toolbox import ToolLike
from modelhook._tools.binding import as_tool
from modelhook._tools.errors import ApprovalRequired
from modelhook._tools.kinds import Tool

from . import _views
from ._arguments import approved_names, call_options, find_model, schema_of
from ._errors import explained
from ._files import claimed, save_media
from ._results import Results
from ._rows import Row, Template, read_rows
from ._text import note, stderr, tool_prints_aside

_DOOMS_EVERY_ROW = (ApprovalRequired, AuthError, ConfigError, NotFoundError, UnsupportedError)
_MOST_FAILURES_IN_A_ROW = 20
_LOG_SECONDS = 10


class _Task(NamedTuple):
    row: int
    input: Row
    earlier_error: str | None


@dataclass
class _Tally:
    rows: int = 0
    done_before: int = 0
    done: int = 0
    failed: int = 0
    streak: int = 0
    first_error: str = ""
    sample: Exception | None = None
    """The first error, for its traceback."""
    doom: str = ""
    """Why no more rows are started."""
    notes: Counter[str] = field(default_factory=Counter)

    def add(self, result: BatchResult[Any, _Task]) -> None:
        if reply := result.reply:
            self.done += 1
            self.streak = 0
            self.notes.update({each.kind.replace("_", " ") for each in reply.adjustments})
            self.notes["cut at the length limit"] += reply.finish_reason == "length"
        elif error := result.error:
            self.failed += 1
            self.first_error = self.first_error or f"Row {result.input.row}: {explained(error)}"
            self.sample = self.sample or error
            # Until a row has succeeded, it may be the template or system prompt that is blocked or too long.
            its_own = isinstance(error, InputError) or (
                isinstance(error, BlockedError | ContextLengthError) and self.done + self.done_before
            )
            # A row that fails as it did before says nothing of the rest, and must not block them for ever.
            if not its_own and type(error).__name__ != result.input.earlier_error:
                self.streak += 1
                if isinstance(error, _DOOMS_EVERY_ROW) or self.streak >= _MOST_FAILURES_IN_A_ROW:
                    self.doom = self.doom or explained(error)

    def __str__(self) -> str:
        before = f" ({self.done_before:,} earlier)" if self.done_before else ""
        return f"{self.done_before + self.done:,} of {self.rows:,} rows done{before}, {self.failed:,} failed."


def run_batch(
    source: str,
    output: str,
    model: str | None,
    template: str | None,
    schema: str | None,
    approve: Sequence[str],
    concurrency: int,
    rate: float | None,
    encoding: str,
    **flags: Any,
) -> None:
    found, prompt, wanted = find_model(model), Template(template or "{prompt}"), schema_of(schema)
    if os.path.exists(source) and os.path.exists(output) and os.path.samefile(source, output):
        raise InputError(f"{output} is the input. Name another file for the output.")
    tally = _Tally()

    def tasks() -> Iterator[_Task]:
        to_do.seek(0)
        while not tally.doom and (line := to_do.readline()):
            yield _Task(*json.loads(line))

    with tool_prints_aside(), tempfile.TemporaryFile() as to_do:
        approving = partial(_views.approve, approved=approved_names(approve, flags["tools"]))
        options = call_options(found, approve=approving, **flags)
        calls = abatch(
            found,
            tasks(),
            prompt=lambda task: prompt.fill(task.input),
            output=wanted,
            concurrency=concurrency,
            rate_limit=RateLimit(rate) if rate else None,
            ordered=False,
            **options,
        )
        job = _job(found.id, prompt, wanted, options, flags["mcp"])
        with (
            _opened(source, encoding) as file,
            claimed(output) as path,
            closing(Results(path, job)) as results,
        ):
            _plan(read_rows(file, source, prompt.columns), results, to_do, tally)
            try:
                with _progress(tally) as advance:
                    asyncio.run(_work(calls, results, Path(output), tally, advance))
            except KeyboardInterrupt:
                signal.signal(signal.SIGINT, signal.SIG_DFL)  # the output survives that as it does a kill
                if options["tools"]:
                    note("Tools that are under way get to finish. Ctrl-C again ends them.")
                raise
            finally:
                note(tally)
    for what, rows in (+tally.notes).items():
        note(f"Note: {what}, in {rows:,} of the rows. See their lines in {output}.", fg="yellow")
    if tally.failed:
        cause = f"Stopped early. {tally.doom}" if tally.doom else tally.first_error
        raise ModelhookError(
            f"{cause.rstrip('.')}. Run it again to do only the rows that are left."
        ) from tally.sample


def _opened(source: str, encoding: str) -> io.TextIOWrapper:
    try:
        "".encode(encoding)
    except LookupError:
        raise ConfigError(f"{encoding!r} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
    return open(sys.stdin.fileno() if source == "-" else source, encoding=encoding, closefd=source != "-")


def _job(
    model: str, prompt: Template, schema: Any, options: Options, servers: Sequence[str]
) -> dict[str, str]:
    """What decides the answers. A tool counts as the model sees it, so that its code can be mended."""

    def declared(given: ToolLike) -> str:
        tool = given if isinstance(given, str) else as_tool(given)
        if isinstance(tool, Tool):
            return json.dumps([tool.name, tool.description, tool.parameters])
        return tool if isinstance(tool, str) else getattr(tool, "name", type(tool).__name__)

    deciding = {
        "prompt": [prompt.text, options["system"]],
        "config": options["config"],
        "schema": schema,
        "toolset": [sorted(map(declared, options["tools"] or ())), sorted(servers), options["tool_choice"]],
    }
    return {"model": model} | {
        name: hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
        for name, value in deciding.items()
    }


def _plan(rows: Iterator[Row], results: Results, to_do: IO[bytes], tally: _Tally) -> None:
    """Checks the whole input before anything is asked, and notes on disk which rows are still to do."""
    for tally.rows, row in enumerate(rows, 1):
        line = results.get(tally.rows)
        if line is None or line["error"] is not None:
            task = _Task(tally.rows, row, line["error"]["type"] if line else None)
            to_do.write(json.dumps(task).encode() + b"\n")
        elif line["input"] == row:
            tally.done_before += 1
        else:
            raise results.refusal(f"holds the result of a different input for row {tally.rows}")
    results.end_at(tally.rows)


async def _work(
    calls: AsyncBatch[Any, _Task], results: Results, output: Path, tally: _Tally, advance: Callable[[], None]
) -> None:
    media_dir = output.with_name(f"{output.stem}-media")
    async with calls:
        async for result in calls:
            task, reply, error = result.input, result.reply, result.error
            if reply is not None:
                fields = _views.record(reply, save_media(reply.parts, media_dir, f"row{task.row}"))
            else:
                fields = {
                    "text": None,
                    "output": None,
                    "usage": error and error.usage and _views.tokens_of(error.usage),
                }
            failure = error and {"type": type(error).__name__, "message": explained(error)}
            results.add(task.row, {"input": task.input, **fields, "error": failure})
            tally.add(result)
            advance()


@contextmanager
def _progress(tally: _Tally) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    if stderr().isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeRemainingColumn

        console = Console(file=stderr())
        with Progress(
            BarColumn(),
            "{task.description}",
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as progress:
            bar = progress.add_task(str(tally), total=tally.rows, completed=tally.done_before)
            yield lambda: progress.update(bar, advance=1, description=str(tally))
        return
    due = time.monotonic() + _LOG_SECONDS

    def log() -> None:
        nonlocal due
        if time.monotonic() > due:
            note(tally)
            due = time.monotonic() + _LOG_SECONDS

    yield log
