"""How far a batch has come, and whether it should go on."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import modelhook
from modelhook import BlockedError, ContextLengthError, InputError, ModelhookError, Reply

from .._call.record import worth_telling
from .._terminal.errors import explained
from .._terminal.text import dollars, note, stderr

_DOOMS_EVERY_ROW = (
    modelhook.ApprovalRequired,
    modelhook.AuthError,
    modelhook.ConfigError,
    modelhook.NotFoundError,
    modelhook.UnsupportedError,
)
_MOST_FAILURES_IN_A_ROW = 20
_LONGEST_WAIT = 60
_LOG_SECONDS = 10


@dataclass
class Tally:
    own_errors: tuple[type[Exception], ...] = (InputError,)
    """Errors that say nothing of the other rows."""
    rows: int = 0
    done_before: int = 0
    done: int = 0
    failed: int = 0
    streak: int = 0
    tokens: int = 0
    cost: Decimal | None = Decimal(0)
    first_error: str = ""
    sample: Exception | None = None
    """The first error, for its traceback."""
    doom: str = ""
    """Why no more rows are started."""
    notes: Counter[str] = field(default_factory=Counter)

    def spend(self, spent: Sequence[modelhook.Usage]) -> None:
        self.tokens += sum(each.total_tokens for each in spent)
        if self.cost is not None:
            self.cost = None if (cost := modelhook.cost_of(spent)) is None else self.cost + cost

    def succeed(self, reply: Reply[Any]) -> None:
        self.done += 1
        self.streak = 0
        self.notes.update({each.kind.replace("_", " ") for each in worth_telling(reply)})
        self.notes["cut at the length limit"] += reply.finish_reason == "length"

    def fail(self, row: int, error: ModelhookError, earlier_error: str | None) -> None:
        self.failed += 1
        self.first_error = self.first_error or f"Row {row}: {explained(error)}"
        self.sample = self.sample or error
        # Until a row has succeeded, it may be the template or system prompt that is blocked or too long.
        its_own = isinstance(error, self.own_errors) or (
            isinstance(error, BlockedError | ContextLengthError) and self.done + self.done_before
        )
        if isinstance(error, modelhook.BudgetError):
            self.doom = self.doom or explained(error)
        elif (error.retry_after or 0) > _LONGEST_WAIT:
            self.doom = self.doom or f"The server asks to wait {error.retry_after:,.0f} s. {error}"
        # A row that fails as it did before says nothing of the rest, and must not block them for ever.
        elif not its_own and type(error).__name__ != earlier_error:
            self.streak += 1
            if isinstance(error, _DOOMS_EVERY_ROW) or self.streak >= _MOST_FAILURES_IN_A_ROW:
                self.doom = self.doom or explained(error)

    def __str__(self) -> str:
        before = f" ({self.done_before:,} earlier)" if self.done_before else ""
        cost = "" if self.cost is None else f", {dollars(self.cost)}"
        spent = f" {self.tokens:,} tokens{cost}." if self.tokens or self.cost else ""
        done = self.done_before + self.done
        return f"{done:,} of {self.rows:,} rows done{before}, {self.failed:,} failed.{spent}"


@contextmanager
def shown(tally: Tally) -> Iterator[Callable[[], None]]:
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
