"""What a fork and gevent ask of code that keeps event loops."""

import asyncio
import os
import sys
import time
from traceback import walk_stack
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

_FIRST_USE_SECONDS = 10
_FIRST_USES = {"_find_and_load", "model_rebuild", "_httpx_client", "_tls"}  # the functions that do them

_hubs = WeakSet[Any]()


def keep_for_parent(*inherited: object) -> None:
    """In a forked child, keeps these from ever being finalised, which would end the parent's connections."""
    if inherited:
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _wait_for_first_uses() -> None:
    """A first call imports, builds validators and sets up TLS, under locks that a child would never get."""
    here = _wait_for_first_uses.__code__
    give_up = time.monotonic() + _FIRST_USE_SECONDS
    while time.monotonic() < give_up:
        others = [top for top in sys._current_frames().values() if top.f_code is not here]
        if not any(map(_is_a_first_use, others)):
            return
        time.sleep(0.005)


def _is_a_first_use(top: FrameType) -> bool:
    stack = [frame for frame, _ in walk_stack(top)]
    is_ours = any(frame.f_globals.get("__name__", "").startswith("modelhook") for frame in stack)
    return is_ours and any(frame.f_code.co_name in _FIRST_USES for frame in stack)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_first_uses)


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
