"""Whatever stops a conversation and wherever, resuming it repeats no effect and loses no call."""

import asyncio
import gc
import itertools
import os
import random
import time
from contextlib import suppress

import pytest
from interruptions import KINDS, App, CtrlCAtLine, Fault, in_child, kill, press_ctrl_c, raise_fault

import modelhook

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork and signals."),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:coroutine .* was never awaited"),
]
SEEDS = range(len(KINDS))
STOPS = (modelhook.ModelhookError, Fault, KeyboardInterrupt, asyncio.CancelledError)


def send(chat, prompt, **options):
    chat.send(prompt, **options)


def stream(chat, prompt, **options):
    with chat.stream(prompt, **options) as chunks:
        list(chunks)


class AsyncSend:
    """Sends from a task that can be cancelled, or timed out, from any thread."""

    def __init__(self, streaming):
        self.streaming = streaming

    def __call__(self, chat, prompt, **options):
        asyncio.run(self._send(chat, prompt, options))

    async def _send(self, chat, prompt, options):
        self.task = asyncio.current_task()
        if not self.streaming:
            return await chat.asend(prompt, **options)
        async with chat.astream(prompt, **options) as chunks:
            return [chunk async for chunk in chunks]

    def cancel(self, app):
        self.task.get_loop().call_soon_threadsafe(self.task.cancel)


class Clock:
    """The monotonic clock, which can jump past a call's timeout."""

    def __init__(self, monkeypatch):
        self.ahead, real = 0, time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: real() + self.ahead)

    def jump(self, app):
        self.ahead += 200


def interrupted_once(folder, seed, at, interrupt, sending):
    """Returns whether the conversation had that many points."""
    folder.mkdir()
    app = App(folder, seed, at, interrupt)
    chat = modelhook.Chat(**app.options, on_change=app.save_slowly if seed % 2 else app.save, timeout=100)
    with suppress(*STOPS):
        app.converse(chat, sending)
    app.at = None
    reached = app.points >= at
    app.converse(chat, sending)
    app.check(chat.messages)
    return reached


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("how", ["exception", "timeout", "cancellation", "ctrl-c"])
def test_an_interruption_at_every_point(how, seed, tmp_path, monkeypatch, record_property):
    sendings = [send, stream, AsyncSend(False), AsyncSend(True)]
    sending = sendings[seed // 2 % 4 if how != "cancellation" else 2 + seed // 2 % 2]
    interrupt = {
        "exception": raise_fault,
        "timeout": Clock(monkeypatch).jump,
        "cancellation": getattr(sending, "cancel", None),
        "ctrl-c": press_ctrl_c,
    }[how]
    for at in itertools.count(1):
        if not interrupted_once(tmp_path / str(at), seed, at, interrupt, sending):
            break
    assert at > 20
    record_property("schedules", at - 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_process_killed_at_every_point(seed, tmp_path, record_property):
    def converse(folder, at=None):
        app = App(folder, seed, at, kill)
        saving = app.save_slowly if seed % 2 else app.save
        chat = modelhook.Chat(**app.options, messages=app.load(), on_change=saving)
        app.converse(chat, AsyncSend(False) if seed // 2 % 2 else send)
        return app, chat

    for at in itertools.count(1):
        (folder := tmp_path / str(at)).mkdir()
        if not in_child(lambda: converse(folder, at)):  # noqa: B023
            break
        app, chat = converse(folder)
        app.check(chat.messages, may_be_blamed=1)
    assert at > 20
    record_property("schedules", at - 1)


@pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_ctrl_c_inside_the_core(seed, tmp_path, record_property):
    def converse(at):
        (folder := tmp_path / str(at)).mkdir()
        app = App(folder, seed)
        chat, sending = modelhook.Chat(**app.options), stream if seed % 2 else send
        with suppress(KeyboardInterrupt), CtrlCAtLine(at) as pressing:
            app.converse(chat, sending)
        app.converse(chat, sending)
        app.check(chat.messages)
        return pressing.lines

    converse("warm")
    lines = range(1, converse(None))
    chosen = lines if os.environ.get("MODELHOOK_EVERY_LINE") else random.Random(seed).sample(lines, 60)
    for at in chosen:
        converse(at)
    gc.collect()  # a press just after an event loop was made leaves it for Python to close
    record_property("schedules", len(chosen))
