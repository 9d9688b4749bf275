"""The one event loop on which every session lives, since the caller's loop differs from call to call."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_EXIT_SECONDS = 10

# By process id: a forked child starts its own, and leaves its parent's sessions alone.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
sessions: dict[asyncio.Task[None], asyncio.Event] = {}
"""Each session's task, with the event that ends it."""


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    pid = os.getpid()
    if pid not in _loops:
        new = asyncio.new_event_loop()
        if _loops.setdefault(pid, new) is new:
            threading.Thread(target=new.run_forever, name="modelhook-mcp", daemon=True).start()
        else:
            new.close()
    return asyncio.run_coroutine_threadsafe(work, _loops[pid])


@atexit.register
def _end_sessions() -> None:
    async def end() -> None:
        if ours := [task for task in sessions if task.get_loop() is asyncio.get_running_loop()]:
            for task in ours:
                sessions[task].set()
            await asyncio.wait(ours, timeout=_EXIT_SECONDS)

    if os.getpid() in _loops:
        submit(end()).result()
