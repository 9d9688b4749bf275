"""Keeps Ctrl-C out of the core's own bookkeeping."""

import asyncio
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

_OURS = {"modelhook", "abc", "asyncio", "dataclasses", "inspect", "json", "pydantic"}  # and what it calls on


class CtrlC:
    """Inside `with`, Ctrl-C stops the loop and is raised by the next `check`, or on leaving.

    It is raised on the spot in the user's blocking code, and at a second press. A handler that the user has
    set is left in charge.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._usual: Any = None
        self._pressed = self._held = False

    def __enter__(self) -> None:
        self._pressed = self._held = False
        self._usual = None
        if threading.current_thread() is threading.main_thread():
            usual = signal.getsignal(signal.SIGINT)
            if usual is signal.default_int_handler or isinstance(usual, CtrlC):  # a call inside a call
                self._usual = usual
                signal.signal(signal.SIGINT, self)

    def __exit__(self, *_: object) -> None:
        if self._usual and (newer := signal.signal(signal.SIGINT, self._usual)) is not self:
            signal.signal(signal.SIGINT, newer)
        self.check()

    def check(self) -> None:
        if self._held:
            self._held = False
            raise KeyboardInterrupt

    def __call__(self, _signal: int, frame: FrameType | None) -> None:
        again, self._pressed = self._pressed, True
        if again or _is_the_users(frame):
            self._held = False
            raise KeyboardInterrupt
        self._held = True
        self._loop.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)  # to wake it


def interruptibly(function: Callable[[], T]) -> T:
    """Marks the stack: code of others that `function` calls may be interrupted on the spot."""
    return function()


def _is_the_users(frame: FrameType | None) -> bool:
    is_foreign = False
    while frame is not None and frame.f_code is not interruptibly.__code__:
        name = frame.f_globals.get("__name__", "")
        if name == "modelhook._base.sync":  # a driver's own work, also if it is inside an outer call's tool
            return False
        is_foreign = is_foreign or name.partition(".")[0] not in _OURS
        frame = frame.f_back
    return frame is not None and is_foreign
