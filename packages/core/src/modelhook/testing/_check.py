"""What the suites share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec

import pytest

from .._base.errors import ModelhookError, PluginError

P = ParamSpec("P")


class Fault(Exception):
    """What a check saw."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Fault(fault)


@contextmanager
def in_one_line() -> Iterator[None]:
    """For a fault that stops every check, and whose traceback would be shown for each."""
    try:
        yield
    except ModelhookError as error:
        raise pytest.fail.Exception(f"{type(error).__name__}: {error}", pytrace=False) from None


def check(fix: str) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Makes a test fail with what it saw, and with what the plugin's author should change."""

    def decorate(test: Callable[P, None]) -> Callable[P, None]:
        @wraps(test)
        def run(*args: P.args, **kwargs: P.kwargs) -> None:
            try:
                return test(*args, **kwargs)
            except Fault as fault:
                text, cause = f"{fault}\nFix: {fix}", None
            except ModelhookError as error:
                text, cause = f"{type(error).__name__}: {error}", error.__cause__
                if cause or not isinstance(error, PluginError):  # a broken contract names its own fix
                    text += f"\nFix: {fix}"
            raise pytest.fail.Exception(text, pytrace=cause is not None) from cause

        return run

    return decorate
