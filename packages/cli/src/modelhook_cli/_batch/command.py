"""Plans a batch, and runs it."""

import asyncio
import hashlib
import json
import os
import pickle
import signal
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import IO, Any

import modelhook
from modelhook import AsyncBatch, InputError, ModelhookError, Options, Tool, ToolLike

from .._call.arguments import Pairs, call_options, find_model, start
from .._call.optional import prompt_file
from .._call.schemas import schema_of
from .._call.tools import approved_names
from .._files import claimed
from .._terminal import views
from .._terminal.text import note, tool_prints_aside
from . import export, progress
from .progress import Tally
from .prompts import RowPrompt
from .results import ResultFile, hides_its_calls, is_begun
from .rows import folder_rows, read_rows, refuse_other_formats
from .steps import Task
from .table import Row, Table

_MAY_HAVE_RUN = (
    "It failed under an earlier release, which kept no record of its tools, so they may have run. "
    "Check that, and delete its line in {} to start it again."
)


def run_batch(
    source: str,
    output: str,
    model: str | None,
    use: Sequence[str],
    template: str | None,
    file: str | None,
    variables: Pairs,
    files: str | None,
    attach: Sequence[str],
    schema: str | None,
    approve: Sequence[str],
    concurrency: int,
    rate: float | None,
    budget: float | None,
    budget_tokens: int | None,
    budget_requests: int | None,
    sheet: str | None,
    encoding: str,
    **flags: Any,
) -> None:
    async def tasks() -> AsyncIterator[Task]:
        for number, row, leave in _planned(plan):
            if not leave:
                task = Task(number, row, results)
                prepare = partial(_prepare, task, prompt)
                await asyncio.to_thread(prepare) if prompt.reads_files else prepare()
                if tally.doom:
                    return
                yield task

    refuse_other_formats(output, export.NOT_WRITTEN)
    folder = source if os.path.isdir(source) else None
    with ExitStack() as stack:
        path = stack.enter_context(claimed(output))
        _refuse_same(source, path, f"{path}.jsonl")
        stack.enter_context(tool_prints_aside())
        stored = start(use)
        stored_prompt = prompt_file(file, dict(variables))
        found = find_model(stored, model or (stored_prompt.model if stored_prompt else None))
        prompt = RowPrompt(template, attach, folder, stored_prompt, dict(variables), files)
        wanted = schema_of(schema) if schema or not stored_prompt else stored_prompt.output
        approving = partial(views.approve, approved=approved_names(approve, flags["tools"]))
        options = call_options(
            stored, found, stored_prompt, name="modelhook batch", approve=approving, **flags
        )
        if budget or budget_tokens or budget_requests:
            options["budget"] = modelhook.Budget(
                dollars=budget, tokens=budget_tokens, requests=budget_requests
            )
        calls = modelhook.abatch(
            found,
            tasks(),
            prompt=lambda _: None,
            options=lambda task: task.options(bool(options["tools"])),
            output=wanted,
            concurrency=concurrency,
            rate_limit=modelhook.RateLimit(rate) if rate else None,
            ordered=False,
            **options,
        )
        kept = export.results_path(path)
        if kept != path:
            stack.enter_context(claimed(str(kept)))
        job = _job(found.id, prompt, wanted, options, flags["toolsets"])
        results = stack.enter_context(closing(ResultFile(kept, job)))
        plan = stack.enter_context(tempfile.TemporaryFile())
        table = Table(prompt.columns, prompt.optional)
        # One file of many may be of a kind that the model does not take.
        tally = Tally((InputError, modelhook.UnsupportedError)) if prompt.reads_files else Tally()
        rows = folder_rows(folder, table, results) if folder else read_rows(source, table, encoding, sheet)
        _plan(rows, prompt, bool(options["tools"]), results, plan, tally)
        export.check_size(path, tally.rows)
        for doubt in table.notes():
            note(f"Note: {doubt}", fg="yellow")
        try:
            with progress.shown(tally) as advance:
                asyncio.run(_work(calls, Path(output), tally, advance))
        except SystemExit as stop:  # its status, which may be 0, must not become the command's
            tally.doom = f"A tool raised {stop!r}"
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # the output survives that as it does a kill
            if options["tools"]:
                note("Tools that are under way get to finish. Ctrl-C again ends them.")
            raise
        finally:
            note(tally)
            if kept != path:
                export.export(path, table, (each[:2] for each in _planned(plan)), results, wanted)
    for what, count in (+tally.notes).items():
        note(f"Note: {what}, in {count:,} of the rows. See their lines in {kept.name}.", fg="yellow")
    if tally.failed:
        cause = f"Stopped early. {tally.doom}" if tally.doom else tally.first_error
        raise ModelhookError(
            f"{cause.rstrip('.')}. The next run does only the rows that are left."
        ) from tally.sample


def _refuse_same(source: str, *outputs: str | Path) -> None:
    for each in outputs:
        if os.path.exists(source) and os.path.exists(each) and os.path.samefile(source, each):
            raise InputError(f"{each} is the input. Name another file for the output.")


def _job(model: str, prompt: RowPrompt, schema: Any, options: Options, toolsets: Pairs) -> dict[str, str]:
    """What decides the answers. A tool counts as the model sees it, so that its code can be mended."""

    def declared(given: ToolLike) -> str:
        tool = given if isinstance(given, str) else modelhook.as_tool(given)
        if isinstance(tool, Tool):
            return json.dumps([tool.name, tool.description, tool.parameters])
        return tool if isinstance(tool, str) else getattr(tool, "name", type(tool).__name__)

    servers = sorted(text for _, text in toolsets)
    deciding = {
        "prompt": [prompt.text, options["system"], *prompt.deciding],
        "config": options["config"],
        "schema": schema,
        "toolset": [sorted(map(declared, options["tools"] or ())), servers, options["tool_choice"]],
    }
    return {"model": model} | {
        name: hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]
        for name, value in deciding.items()
    }


def _plan(
    rows: Iterator[Row | None],
    prompt: RowPrompt,
    has_tools: bool,
    results: ResultFile,
    plan: IO[bytes],
    tally: Tally,
) -> None:
    """Checks the whole input before anything is asked, and notes on disk which rows to leave."""
    number, replaced = 0, []
    for number, row in enumerate(rows, 1):
        if row is None:
            results.forget(number)
            continue
        line = results.earlier(number, row)
        if line and "files" in line and prompt.files(row) not in ([], line["files"]):
            if line.get("tool_calls") and is_begun(line):
                raise InputError(
                    f"Row {number} ran tools, and its file has changed since. Put the old file back or, "
                    f"to run them again, delete the row's line in {results.path}."
                )
            replaced.append(number)
            line = None
        done = line is not None and line["error"] is None
        held = line is not None and has_tools and hides_its_calls(line)
        if held:
            tally.fail(number, InputError(_MAY_HAVE_RUN.format(results.path.name)), None)
        tally.rows += 1
        tally.done_before += done
        pickle.dump((number, row, done or held), plan)
    results.end_at(number)
    for number in replaced:
        results.forget(number)
    if replaced:
        note(
            f"Note: a file has changed in {len(replaced):,} of the rows, so they are asked again.",
            fg="yellow",
        )


def _planned(plan: IO[bytes]) -> Iterator[tuple[int, Row, bool]]:
    end = plan.seek(0, os.SEEK_END)
    plan.seek(0)
    while plan.tell() < end:
        yield pickle.load(plan)


def _prepare(task: Task, prompt: RowPrompt) -> None:
    files = prompt.files(task.input)  # first, so that a change meanwhile is seen by the next run
    try:
        task.opening, task.files = prompt.make(task.input), files
    except ModelhookError as error:
        task.opening = error


async def _work(
    calls: AsyncBatch[Any, Task], output: Path, tally: Tally, advance: Callable[[], None]
) -> None:
    media_folder = output.with_name(f"{output.stem}-media")
    async with calls:
        async for result in calls:
            task = result.input
            if reply := result.reply:
                task.finish(reply, media_folder)
                tally.succeed(reply)
                tally.spend(reply.spent)
            elif error := result.error:
                task.fail(error)
                tally.fail(task.row, error, task.earlier_error)
                tally.spend(error.spent)
            advance()
