"""What the suites share."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

import pytest

from .._api.generate import agenerate, astream
from .._base.errors import (
    AuthError,
    ConfigError,
    InputError,
    MalformedReplyError,
    ModelhookError,
    NetworkError,
    UnknownNameError,
    UnsupportedError,
)
from .._models.model import Model

P = ParamSpec("P")

PER_LOOP = "Keep no client, lock or task from one call to the next, unless there is one for each loop."
RELEASE = "Release what a call holds in `finally` or `async with`, and cancel the tasks that it started."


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


def check(fix: str, *about: type[ModelhookError]) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Makes a test fail with what it saw, and with what the plugin's author should change.

    `fix` is the advice for a `Fault`, and for the errors that the check is `about`.
    """

    def decorate(test: Callable[P, None]) -> Callable[P, None]:
        @wraps(test)
        def run(*args: P.args, **kwargs: P.kwargs) -> None:
            try:
                return test(*args, **kwargs)
            except Fault as fault:
                seen, advice, cause = str(fault), fix, None
            except ModelhookError as error:
                seen, cause = f"{type(error).__name__}: {error}", error.__cause__
                advice = fix if isinstance(error, about) else _advice(error)
            text = f"{seen}\nFix: {advice}" if advice else seen
            raise pytest.fail.Exception(text, pytrace=cause is not None) from cause

        return run

    return decorate


def _advice(error: ModelhookError) -> str:
    """For an error that is not what a check looks for. One that names its own fix gets none."""
    if isinstance(error, MalformedReplyError) and "empty reply" in str(error):
        return "Yield the answer. Where none is right, as for silence, yield Finish(allow_empty=True)."
    if isinstance(error, UnknownNameError):
        return "Install the package, and check that its entry point has this prefix as its name."
    if isinstance(error, AuthError | NetworkError):
        return "Give the tests a server that is running, or a stand-in for it, and a key that it takes."
    if isinstance(error, ConfigError):
        return "Check the settings of your suite, and those of the plugin."
    if isinstance(error, UnsupportedError | InputError):
        return (
            "Declare only what the plugin takes, or set inputs that suit it in your suite. "
            "A model that works only on an attachment declares needs_media=True."
        )
    return "Correct the exception that is shown above." if error.__cause__ else ""


def on_two_loops(call: Callable[[], Coroutine[Any, Any, object]]) -> None:
    asyncio.run(call())
    try:
        asyncio.run(call())
    except ModelhookError as error:
        raise Fault(f"The second call failed: {error}") from None


async def leave_early(model: Model, prompt: Any, **options: Any) -> None:
    async with astream(model, prompt, **options) as chunks:
        async for _ in chunks:
            break
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        _, running = await asyncio.wait(tasks, timeout=1)
        require(not running, f"Tasks outlived a stream that was left early: {running}.")
    await agenerate(model, prompt, **options)
