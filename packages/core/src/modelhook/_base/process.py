"""What a fork and gevent ask of code that keeps event loops."""

import asyncio
import importlib
import os
import sys
import threading
import time
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

_IMPORT_SECONDS = 10

_hubs = WeakSet[Any]()


def keep_for_parent(*inherited: object) -> None:
    """In a forked child, keeps these from ever being finalised, which would end the parent's connections."""
    if inherited:
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _wait_for_imports() -> None:
    """A first call imports its plugin. A child forked meanwhile would wait for that thread for ever."""
    locks = getattr(importlib._bootstrap, "_module_locks", {})
    harmless = None, threading.get_ident()
    give_up = time.monotonic() + _IMPORT_SECONDS
    while time.monotonic() < give_up:
        if all(getattr(lock(), "owner", None) in harmless for lock in list(locks.values())):
            return
        time.sleep(0.005)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_imports)


def allow_for_gevent() -> None:
    """Lets each greenlet run a loop of its own, as each thread can.

    asyncio keeps its running loop and task for a whole thread. They are put aside while a greenlet waits.
    """
    monkey = sys.modules.get("gevent.monkey")
    if not (monkey and monkey.is_anything_patched()) or (hub := sys.modules["gevent"].get_hub()) in _hubs:
        return
    _hubs.add(hub)
    waiting = WeakKeyDictionary[Any, Any]()

    def on_switch(event: str, greenlets: Any) -> None:
        origin, target = greenlets
        if target is hub and (loop := asyncio._get_running_loop()):
            if task := asyncio.current_task():
                asyncio._leave_task(loop, task)
            waiting[origin] = loop, task, sys.get_asyncgen_hooks()
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(None, None)
        elif origin is hub and target in waiting:
            loop, task, hooks = waiting.pop(target)
            asyncio._set_running_loop(loop)
            sys.set_asyncgen_hooks(*hooks)
            if task:
                asyncio._enter_task(loop, task)
        if earlier:
            earlier(event, greenlets)

    earlier = sys.modules["greenlet"].settrace(on_switch)
