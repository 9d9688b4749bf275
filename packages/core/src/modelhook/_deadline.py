"""The `timeout` of a call."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from ._errors import ConfigError, DeadlineError

T = TypeVar("T")


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and (
            type(timeout) is bool or not isinstance(timeout, int | float) or not timeout > 0
        ):
            raise ConfigError(f"timeout must be a number of seconds above 0, or None, not {timeout!r}.")
        self._timeout = timeout
        self.at: float | None = None
        """On the clock of `time.monotonic`, once the work has started."""

    async def enforce(self, work: Coroutine[Any, Any, T], subject: str) -> T:
        if self._timeout is None:
            return await work
        self.at = time.monotonic() + self._timeout
        try:
            async with asyncio.timeout(self._timeout) as timer:
                return await work
        except TimeoutError:
            if not timer.expired():
                raise
            raise DeadlineError(
                f"{subject} did not finish within the timeout of {self._timeout:g} s."
            ) from None
