"""The `timeout` of a call."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from .arguments import check_amount
from .errors import DeadlineError

T = TypeVar("T")


class Deadline:
    """A call inside another ends no later than the `outer` one."""

    def __init__(self, timeout: float | None, outer: Deadline | None = None) -> None:
        if timeout is not None:
            check_amount("timeout", timeout)
        self._timeout = timeout
        self._outer = outer
        self._timer: asyncio.Timeout | None = None
        self.at: float | None = None
        """On the clock of `time.monotonic`, once the work has started."""

    async def enforce(self, work: Coroutine[Any, Any, T], subject: str) -> T:
        outer, now = self._outer, time.monotonic()
        self.at = None if self._timeout is None else now + self._timeout
        if outer and outer.at is not None and (self.at is None or outer.at < self.at):
            self.at, self._timeout = outer.at, outer._timeout
        if self.at is None:
            return await work
        try:
            async with asyncio.timeout(self.at - now) as timer:
                self._timer = timer
                return await work
        except TimeoutError:
            if not timer.expired():
                raise
            raise self._error(subject) from None

    def extend(self, seconds: float) -> None:
        """Gives work that is under way this much longer."""
        if self._timer is not None and self.at is not None and not self._timer.expired():
            self.at += seconds
            self._timer.reschedule((self._timer.when() or 0) + seconds)

    def check(self, subject: str) -> None:
        """Ends work that has blocked the loop, or swallowed its cancellation."""
        if self.at is not None and time.monotonic() >= self.at:
            raise self._error(subject)

    def _error(self, subject: str) -> DeadlineError:
        return DeadlineError(f"{subject} did not finish within the timeout of {self._timeout:g} s.")
