"""Interrupts a conversation at each point where it can stop, resumes it, and counts the effects.

An `App` makes calls as an application would. Its tools write to a file, so that the count outlives a process.
"""

import asyncio
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import modelhook
from modelhook import ToolCall

KINDS = ("plain", "async", "sequential", "timed", "repeatable", "approved", "declined", "agent")
CORE = str(Path(modelhook.__file__).parent)
CAN = modelhook.Capabilities(multiturn=True, system_role=True, tools=True, tool_choice=True)


class Fault(Exception):
    pass


def plan(seed):
    """Two turns of calls, as (kind, key). Together, any eight seeds start with each kind."""
    chance = random.Random(seed)
    kinds = [KINDS[seed % len(KINDS)], *chance.choices(KINDS, k=4)]
    calls = [(kind, f"{kind}{number}") for number, kind in enumerate(kinds)]
    return [calls[:3], calls[3:]]


def plain(key: str, context: modelhook.ToolContext):
    context.value.note(key)
    context.value.point()
    return f"done {key}"


async def awaiting(key: str, context: modelhook.ToolContext):
    context.value.note(key)
    await context.value.async_point()
    await context.value.async_point()
    return f"done {key}"


async def model(request):
    """The agent's model reports what its tools gave."""
    app, task = modelhook.current_call().metadata["app"], request.messages[0].text
    turns = app.turns if task == "Go" else [[("async", f"{task}.async"), ("approved", f"{task}.approved")]]
    turn = sum(message.role == "model" for message in request.messages)
    await app.async_point()
    if turn < len(turns):
        for kind, key in turns[turn]:  # as from a provider that gives every call the same id
            yield ToolCall(kind, {"task" if kind == "agent" else "key": key}, "same")
    else:
        yield "Done."
        for call, result in () if task == "Go" else _pairs(request.messages):
            yield f"\n{call.arguments['key']}: {result.text}"
    await app.async_point()


MODEL = modelhook.Registry().define_model("app", "model", model, capabilities=CAN)
TOOLS = [
    plain,
    modelhook.tool(awaiting, name="async"),
    modelhook.tool(awaiting, name="sequential", sequential=True),
    modelhook.tool(plain, name="timed", timeout=600),
    modelhook.tool(awaiting, name="repeatable", repeatable=True),
    modelhook.tool(plain, name="approved", confirm=True),
    modelhook.tool(awaiting, name="declined", confirm=True),
]
TOOLS.append(modelhook.agent(MODEL, name="agent", description="Works.", tools=TOOLS))


class App:
    """`interrupt(app)` runs at the point numbered `at`: before or after the work of a model, tool or save."""

    def __init__(self, folder, seed, at=None, interrupt=None):
        self.turns = plan(seed)
        self.effects = folder / "effects"
        self.effects.touch()
        self.saved = folder / "saved.json"
        self.points = 0
        self.at, self.interrupt = at, interrupt
        self.shown = {}
        self.options = {"model": MODEL, "tools": TOOLS, "context": self, "metadata": {"app": self}}

    def point(self):
        self.points += 1
        if self.points == self.at:
            self.interrupt(self)

    async def async_point(self):
        self.point()
        await asyncio.sleep(0)

    def note(self, line):
        with self.effects.open("a") as file:
            print(line, file=file)

    def save(self, messages):
        self.point()
        (draft := self.saved.with_suffix(".new")).write_text(modelhook.dump_messages(messages))
        draft.replace(self.saved)
        self.point()

    async def save_slowly(self, messages):
        await self.async_point()
        self.save(messages)
        await self.async_point()

    def load(self):
        return modelhook.load_messages(self.saved.read_text()) if self.saved.exists() else []

    def show(self, pause):
        """A person answers. The answers are never cleared, as in a careless application."""
        for call in pause.calls:
            self.note(f"shown {call.arguments['key']}")
            self.shown[call.id] = call.name == "approved"

    def converse(self, chat, send):
        """Sends, and answers pauses, until the model is done."""
        while not (chat.messages and chat.messages[-1].text == "Done."):
            try:
                send(chat, None if chat.messages else "Go", approve=self.shown)
            except modelhook.ApprovalRequired as pause:
                self.show(pause)

    def check(self, messages, may_be_blamed=0):
        """No effect twice, none unapproved, none lost, and none reported as possible that never began."""
        told = {}
        for call, result in _pairs(messages):
            if call.name == "agent":
                told |= dict(line.split(": ", 1) for line in result.text.splitlines()[1:])
            else:
                told[call.arguments["key"]] = result.text
        keys = [key for turn in self.turns for _, key in turn]
        inside = [
            f"{key}.{kind}" for key in keys if key.startswith("agent") for kind in ("async", "approved")
        ]
        assert told.keys() == {*inside, *(key for key in keys if not key.startswith("agent"))}
        counts = self._counts([key for key in told if "may have" in told[key]], may_be_blamed)
        for key, text in told.items():
            if key.startswith("declined"):
                assert (counts[key], "declined" in text) == (0, True), key
            elif key.startswith("repeatable"):
                assert (counts[key] in (1, 2), text) == (True, f"done {key}"), key
            elif not counts[key]:
                assert "may have taken effect" in text, f"{key} was lost"
            else:
                assert counts[key] == 1, f"{key} ran twice"
                assert text == f"done {key}" or "may have taken effect" in text
            if "approved" in key and counts[key]:
                assert counts[f"shown {key}"], f"{key} ran unapproved"

    def _counts(self, possible, may_be_blamed):
        """A tool on a thread that was left behind may not have reached its effect yet."""
        for _ in range(1000):
            counts = Counter(self.effects.read_text().splitlines())
            if len(blamed := [key for key in possible if not counts[key]]) <= may_be_blamed:
                return counts
            time.sleep(0.01)
        raise AssertionError(f"{blamed} never began, and were reported as possible")


def _pairs(messages):
    calls = {call.id: call for message in messages for call in message.tool_calls}
    return [(calls[result.id], result) for message in messages for result in message.tool_results]


def raise_fault(app):
    raise Fault


def press_ctrl_c(app):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def kill(app):
    os.kill(os.getpid(), signal.SIGKILL)


def in_child(work):
    """Runs `work` in a forked process, and returns whether it was killed."""
    if not (pid := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


class CtrlCAtLine:
    """Presses Ctrl-C just before the core's line numbered `at`, and counts the lines that run."""

    def __init__(self, at=None):
        self.at, self.lines = at, 0

    def __enter__(self):
        self._before = sys.gettrace()
        sys.settrace(lambda frame, *_: self._line if frame.f_code.co_filename.startswith(CORE) else None)
        return self

    def __exit__(self, *_):
        sys.settrace(self._before)

    def _line(self, frame, event, _):
        self.lines += event == "line"
        if self.lines == self.at:
            sys.settrace(None)
            self.at = None
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)  # as Python does for a real signal
        return self._line
