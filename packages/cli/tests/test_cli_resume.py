"""Stops a command at every point where it can stop, runs it again, and counts what its tools did."""

import asyncio
import itertools
import json
import random
import signal
import threading
from collections import Counter
from pathlib import Path

import cli_plugin
import pytest
from cli_harness import cli, posix_only, site, started, wait_until  # noqa: F401

import modelhook
from modelhook_cli._batch.results import ResultFile
from modelhook_cli._talk.conversation import Conversation

TOOLS = "plain", "waiting", "guarded"
FLAGS = ["-m", "test/shop", "--approve", "guarded", *(f"--tool=test/{name}" for name in TOOLS)]
SAVED = Path("saved.jsonl")


class Shop:
    """Each prompt has a seeded plan of tool calls. The answer lists those that may not have run."""

    def __init__(self, monkeypatch):
        self.lock = threading.RLock()
        self.effects, self.begun = Counter(), set()
        self.at_point = lambda fallible: None

        def plain(step: str):
            return self.act(step)

        async def waiting(step: str):
            self.begun.add(step)
            await asyncio.sleep(0)
            return self.act(step)

        @modelhook.tool(confirm=True)
        def guarded(step: str):
            return self.act(step)

        can = modelhook.Capabilities(multiturn=True, tools=True)
        modelhook.define_model("test", "shop", self.answer, capabilities=can)
        for tool in plain, waiting, guarded:
            modelhook.default_registry.define_tool("test", tool)
        for owner, name in (ResultFile, "add"), (Conversation, "_save"):
            monkeypatch.setattr(owner, name, self.between_points(getattr(owner, name)))

    def between_points(self, save):
        def saving(*args):
            with self.lock:
                self.at_point(False)
                save(*args)
                self.at_point(False)

        return saving

    @staticmethod
    def plan(prompt):
        chance = random.Random(prompt)
        names = chance.sample(TOOLS, 3)
        calls = [modelhook.ToolCall(name, {"step": f"{prompt}-{name}"}) for name in names]
        cut = chance.randint(1, 2)
        return [calls[:cut], calls[cut:]]

    async def answer(self, request):
        with self.lock:
            self.at_point(True)
        turns = self.plan(request.messages[0].text)[sum(each.role == "model" for each in request.messages) :]
        steps = {call.id: call.arguments["step"] for each in request.messages for call in each.tool_calls}
        unsure = [
            steps[result.id] for each in request.messages for result in each.tool_results if result.is_error
        ]
        for event in turns[0] if turns else [json.dumps(unsure)]:
            yield event

    def act(self, step):
        with self.lock:
            self.begun.add(step)
            self.at_point(True)
            self.effects[step] += 1
            self.at_point(True)


def run_batch():
    Path("in.csv").write_text("prompt\na\nb\n")
    result = cli("batch", "in.csv", "-o", SAVED, *FLAGS)
    return result, lambda: [
        step for line in SAVED.read_text().splitlines() for step in json.loads(json.loads(line)["text"])
    ]


def conversation():
    return modelhook.load_messages(SAVED) if SAVED.exists() else []


def talking(ask):
    def run():
        messages = conversation()
        finished = messages and messages[-1].role == "model" and not messages[-1].tool_calls
        return None if finished else ask(bool(messages)), lambda: json.loads(conversation()[-1].text)

    return run


COMMANDS = {
    "batch": (run_batch, "ab"),
    "run": (talking(lambda again: cli("run", "--chat", SAVED, *FLAGS, *([] if again else ["c"]))), "c"),
    "chat": (
        talking(lambda again: cli("chat", "--chat", SAVED, *FLAGS, input="/retry" if again else "d")),
        "d",
    ),
}


def resume_and_check(shop, command, most_never_begun):
    run, prompts = COMMANDS[command]
    shop.at_point = lambda fallible: None
    result, read_unsure = run()
    assert result is None or result.exit_code == 0, result.stderr
    unsure = set(read_unsure())
    steps = {f"{prompt}-{name}" for prompt in prompts for name in TOOLS}
    with shop.lock:
        assert set(shop.effects.values()) <= {1}, "a tool ran twice"
        assert steps == shop.effects.keys() | unsure, "a tool call was lost"
        never_begun = Counter(step[0] for step in unsure - shop.begun)
    assert max(never_begun.values(), default=0) <= most_never_begun


@pytest.mark.parametrize("command", COMMANDS)
def test_after_a_kill_at_any_point_no_tool_runs_twice_and_none_is_lost(command, monkeypatch):
    """What a kill leaves is the file and the effects of that moment, and perhaps half a line."""
    shop, moments = Shop(monkeypatch), []

    def remember(_):
        moment = SAVED.read_bytes() if SAVED.exists() else b"", shop.effects.copy(), shop.begun.copy()
        if moments and command == "batch" and len(moment[0]) > len(moments[-1][0]):
            moments.append((moment[0][:-40], *moment[1:]))
        if moment not in moments:
            moments.append(moment)

    shop.at_point = remember
    COMMANDS[command][0]()
    assert len(moments) > 12
    for saved, effects, begun in moments:
        shop.effects, shop.begun = effects.copy(), begun.copy()
        SAVED.write_bytes(saved) if saved else SAVED.unlink(missing_ok=True)
        resume_and_check(shop, command, most_never_begun=2)


@posix_only
@pytest.mark.parametrize("how", ["error", "ctrl-c"])
@pytest.mark.parametrize("command", COMMANDS)
def test_after_an_interruption_at_any_point_no_tool_runs_twice_and_none_is_lost(command, how, monkeypatch):
    shop = Shop(monkeypatch)
    for stop_at in itertools.count():
        left = [stop_at]

        def interrupt(fallible, left=left):
            left[0] -= fallible or how == "ctrl-c"
            if left[0] == -1:
                left[0] = -2
                if how == "error":
                    raise modelhook.ProviderError("Down.")
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        SAVED.unlink(missing_ok=True)
        shop.effects, shop.begun, shop.at_point = Counter(), set(), interrupt
        result, _ = COMMANDS[command][0]()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if left[0] >= 0:
            break
        assert result.exit_code == (1 if how == "error" else 130), result.stderr
        resume_and_check(shop, command, most_never_begun=0)
    assert stop_at >= 9


REFUND = """
import os, time
def refund(order: int) -> str:
    with open("refunds", "a") as file:
        print(order, file=file)
    while order == 2 and os.path.exists("hang"):
        time.sleep(0.05)
    return "done"
"""


def refunds(*rows):
    Path("shop.py").write_text(REFUND)
    Path("in.jsonl").write_text("".join(json.dumps({"prompt": row}) + "\n" for row in rows))
    return ["batch", "-m", "stage/play", "in.jsonl", "-o", "out.jsonl", "-T", "shop.py"]


def test_a_failed_line_shows_its_calls_and_its_row_may_not_become_another():
    row = "[[ToolCall('refund', {'order': 1})], [ProviderError('Down.')]]"
    assert cli(*refunds(row)).exit_code == 1
    line = json.loads(Path("out.jsonl").read_text())
    assert line["tool_calls"] == [{"name": "refund", "arguments": {"order": 1}, "started": True}]
    assert "tool runs of a different input for row 1" in cli(*refunds("[['new']]", row)).stderr
    assert "tool runs of a different prompt" in cli(*refunds(row), "-t", " {prompt}").stderr
    assert "Down." in cli(*refunds(row)).stderr
    assert Path("refunds").read_text() == "1\n"


@posix_only
def test_after_a_real_kill_a_batch_resumes_each_row():
    args = refunds(*(f"[[ToolCall('refund', {{'order': {n}}})], ['Done.']]" for n in (1, 2, 3)))
    Path("hang").touch()
    with started(*args, "-j", "1"):
        wait_until(lambda: Path("refunds").exists() and "2" in Path("refunds").read_text())
    Path("hang").unlink()
    assert cli(*args).exit_code == 0
    assert Path("refunds").read_text().split() == ["1", "2", "3"]
    lines = [json.loads(each) for each in Path("out.jsonl").read_text().splitlines()]
    assert [(each["text"], len(each["tool_calls"])) for each in lines] == [("Done.", 1)] * 3


@pytest.mark.parametrize("ending", ["'Done.'", "ProviderError('Down.')"])
def test_a_replaced_file_does_not_run_its_rows_tools_again(ending):
    Path("1.txt").write_text("old")
    args = [*refunds(), "-a", "{id}.txt", "-t", "{prompt}", "-m", "test/play"]
    script = f"[[ToolCall('refund', {{'order': 1}})], [{ending}]]"
    can = modelhook.Capabilities(multiturn=True, tools=True, media=True)
    modelhook.define_model("test", "play", cli_plugin.play, capabilities=can)
    Path("in.jsonl").write_text(json.dumps({"id": 1, "prompt": script}))
    cli(*args)
    Path("1.txt").rename("away")
    cli(*args)
    Path("1.txt").write_text("new")
    assert "Row 1 ran tools, and its file has changed" in cli(*args).stderr
    assert Path("refunds").read_text() == "1\n"


def test_a_row_whose_tools_the_first_release_may_have_run_waits_for_its_line_to_be_deleted():
    rows = [f"[[ToolCall('refund', {{'order': {n}}})], ['Done.']]" for n in (1, 3)]
    failed = json.loads((Path(__file__).parent / "data" / "batch-v1.jsonl").read_bytes().splitlines()[1])
    cli(*refunds("[['x']]"))
    failed["job"] = json.loads(Path("out.jsonl").read_text())["job"]
    old = [
        failed | {"row": 1, "input": {"prompt": rows[0]}, "usage": {"input_tokens": 9}},
        failed | {"row": 2, "input": {"prompt": rows[1]}},
    ]
    Path("out.jsonl").write_text("".join(json.dumps(each) + "\n" for each in old))
    for _ in range(2):
        assert "Row 1: It failed under an earlier release" in cli(*refunds(*rows)).stderr
    assert Path("refunds").read_text() == "3\n"
    Path("out.jsonl").write_text(Path("out.jsonl").read_text().partition("\n")[2])
    assert cli(*refunds(*rows)).exit_code == 0
    assert Path("refunds").read_text() == "3\n1\n"
