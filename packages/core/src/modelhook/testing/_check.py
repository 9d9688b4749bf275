"""What the suites share."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import pytest

from .._errors import ModelhookError

P = ParamSpec("P")


class Fault(Exception):
    """What a check saw."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Fault(fault)


def check(fix: str) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Makes a test fail with what it saw, and with what the plugin's author should change."""

    def decorate(test: Callable[P, None]) -> Callable[P, None]:
        @wraps(test)
        def run(*args: P.args, **kwargs: P.kwargs) -> None:
            try:
                return test(*args, **kwargs)
            except Fault as fault:
                seen, cause = str(fault), None
            except ModelhookError as error:
                seen, cause = f"{type(error).__name__}: {error}", error.__cause__
            raise pytest.fail.Exception(f"{seen}\nFix: {fix}", pytrace=cause is not None) from cause

        return run

    return decorate
