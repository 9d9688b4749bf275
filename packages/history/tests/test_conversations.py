import asyncio
import os
import random
import signal
import threading
import time
from contextlib import suppress
from decimal import Decimal

import pytest
from interruptions import KINDS, App, Fault, in_child, kill, press_ctrl_c, raise_fault

import modelhook
from modelhook import ApprovalRequired, Approve, Decline, Media, Message, ToolCall
from modelhook_history import ConversationConflict, History
from modelhook_mock import scripted

forking = pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork and signals.")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def send(chat, prompt, **options):
    return chat.send(prompt, **options)


def stream(chat, prompt, **options):
    list(chunks := chat.stream(prompt, **options))
    return chunks.response


def asend(chat, prompt, **options):
    return asyncio.run(chat.asend(prompt, **options))


def astream(chat, prompt, **options):
    async def read():
        async with chat.astream(prompt, **options) as chunks:
            [each async for each in chunks]
        return chunks.response

    return asyncio.run(read())


SENDINGS = [send, stream, asend, astream]


class Shop:
    def __init__(self, history, during=lambda: None):
        self.history, self.paid = history, []

        @modelhook.tool(confirm=True)
        def pay(amount: Decimal):
            self.paid.append(amount)
            during()
            return "paid"

        self.tools = [pay]

    def chat(self, *replies):
        return self.history.chat("order", scripted(*replies or ["Done."]), tools=self.tools)

    def pause(self, *amounts, sending=send):
        with pytest.raises(ApprovalRequired) as pause:
            sending(self.chat([ToolCall("pay", {"amount": each}) for each in amounts or [5]]), "Pay")
        return pause.value.calls


@pytest.mark.parametrize("sending", SENDINGS)
def test_a_pause_is_listed_and_answered_elsewhere(history, sending):
    shop = Shop(history)
    [call] = shop.pause(sending=sending)
    assert [(each.conversation, each.call) for each in history.pending()] == [("order", call)]
    assert history.conversation("order").status == "waiting"
    reply = sending(shop.chat(), None, approve={call.id: True})
    assert (shop.paid, history.pending(), history.conversation("order").status) == ([5], [], "done")
    assert history.messages("order") == shop.chat().messages == reply.messages


def test_stored_answers_are_used_once(history):
    shop, exact = Shop(history), Decimal("1.234567890123456789")
    first, second, third = shop.pause(1, 2, 3)
    history.answer("order", first.id, Approve({"amount": exact}))
    history.answer("order", second.id, Decline("Too much."))
    assert history.pending("order")[1].answer == Decline("Too much.")
    for _ in range(2):
        with pytest.raises(ApprovalRequired):
            shop.chat().send()
    assert (shop.paid, [each.call for each in history.pending()]) == ([exact], [third])
    with pytest.raises(ConversationConflict, match="No call"):
        history.answer("order", first.id, True)
    history.answer("order", third.id, False)
    assert shop.chat().send(approve=lambda call: True).text == "Done."
    assert shop.paid == [exact]


def test_a_refused_answer_leaves_the_call_waiting_and_a_new_prompt_drops_it(history):
    shop = Shop(history)
    [call] = shop.pause()
    with pytest.raises(modelhook.InputError):
        shop.chat().send(approve={call.id: Approve({"amount": "lots"})})
    assert len(history.pending()) == 1
    shop.chat().send("Never mind")
    assert (history.pending(), shop.paid) == ([], [])


def test_each_call_sees_what_others_have_added(history):
    one = history.chat("c", scripted("1", "3"), system="Be brief.")
    two = history.chat("c", scripted("2", "4"))
    picture = Media("image/png", b"pixels")
    one.send(["a", picture]), two.send("b"), one.send("c")
    assert [each.text for each in one.messages] == ["Be brief.", "a", "1", "b", "2", "c", "3"]
    assert history.messages("c")[1].media == [picture]
    two.messages.pop()
    with pytest.raises(ConversationConflict, match="both here and"):
        two.send("d")
    del two.messages[1:3]
    two.send("d")
    assert [each.text for each in history.messages("c")] == ["Be brief.", "b", "2", "c", "3", "d", "4"]


def test_conversations_are_listed_and_deleted(recording, raw):
    for id in ("one", "two", "three"):
        recording.chat(id, scripted("Yes.")).send([f"{id}secret", Media("text/plain", f"{id}file".encode())])
    with pytest.raises(modelhook.AuthError):
        recording.chat("failed", scripted(modelhook.AuthError("No."))).send("Hi")
    assert [each.id for each in recording.conversations(before="three")] == ["two", "one"]
    assert (recording.delete_conversation("two"), recording.delete_conversation("failed")) == (True, False)
    assert not any(word in raw() for word in (b"twosecret", b"twofile"))
    assert (len(recording.conversations()), len(recording.list())) == (2, 2)
    with pytest.raises(modelhook.InputError, match="id is a str"):
        recording.chat(7, "mock/echo")


def test_a_step_writes_only_what_is_new(history, monkeypatch):
    from modelhook_history._store import pieces

    chat = history.chat("long", "mock/echo", messages=[Message.user("a"), Message.model("b")] * 100)
    chat.send("First")
    packed = []
    monkeypatch.setattr(
        pieces, "dump_messages", lambda each: packed.extend(each) or modelhook.dump_messages(each)
    )
    chat.send("Second")
    assert packed == chat.messages[-2:]
    assert history.messages("long") == chat.messages


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)


@forking
def test_the_second_process_to_resume_disturbs_nothing(history, tmp_path):
    shop = Shop(history, lambda: ((tmp_path / "running").touch(), wait_for(tmp_path / "go")))
    [call] = shop.pause()
    late = shop.chat()
    if not (pid := os.fork()):
        try:
            shop.chat().send(approve={call.id: True})
        finally:
            os._exit(0)
    try:
        wait_for(tmp_path / "running")
        assert (history.conversation("order").status, history.pending()) == ("running", [])
        opened = shop.chat()
        assert opened.messages[-1].tool_calls == [call]
        for sending in SENDINGS:
            with pytest.raises(ConversationConflict, match="Another call is using"):
                sending(late, None, approve={call.id: True})
    finally:
        (tmp_path / "go").touch()
        os.waitpid(pid, 0)
    for chat in (late, opened):
        with pytest.raises(ConversationConflict, match="has finished"):
            chat.send(approve={call.id: True})
        assert (shop.paid, chat.messages[2].tool_results[0].content) == ([], "paid")


def test_threads_that_resume_at_once_run_the_tool_once(history):
    shop, outcomes, together = Shop(history), [], threading.Barrier(6)
    [call] = shop.pause()

    def resume(chat):
        together.wait()
        try:
            outcomes.append(chat.send(approve={call.id: True}).text)
        except ConversationConflict:
            outcomes.append("lost")

    threads = [threading.Thread(target=resume, args=[shop.chat()]) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert (shop.paid, sorted(outcomes)) == ([5], ["Done."] + ["lost"] * 5)


@forking
def test_a_killed_process_leaves_no_lock_even_if_its_child_lives(history, tmp_path):
    def fork_and_die():
        if not os.fork():
            (tmp_path / "forked").touch()
            wait_for(tmp_path / "end")
            os._exit(0)
        wait_for(tmp_path / "forked")
        os.kill(os.getpid(), signal.SIGKILL)

    [call] = Shop(history).pause()
    try:
        assert in_child(lambda: Shop(history, fork_and_die).chat().send(approve={call.id: True}))
        reply = once_free(lambda: Shop(history).chat().send(approve={call.id: True}))
    finally:
        (tmp_path / "end").touch()
    assert "may have taken effect" in reply.messages[2].tool_results[0].content


def once_free(work):
    """On a loaded machine, PostgreSQL may take a moment to notice that a client has died."""
    for _ in range(40):
        with suppress(ConversationConflict):
            return work()
    return work()


def test_a_call_that_lost_its_lock_starts_no_tool(real_postgres):
    import psycopg

    def meanwhile(call):
        with psycopg.connect(real_postgres, autocommit=True) as admin:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = %s",
                [name],
            )
        Shop(other).chat().send(approve={call.id: False})
        return True

    name = os.urandom(8).hex()
    with History(f"{real_postgres}&application_name={name}") as history, History(real_postgres) as other:
        shop = Shop(history)
        shop.pause()
        with pytest.raises(ConversationConflict, match="taken over"):
            (chat := shop.chat()).send(approve=meanwhile)
        assert shop.paid == []
        chat.send("Again")
        assert [each.text for each in chat.messages[-3:]] == ["Done.", "Again", "Done."]


async def test_a_stream_that_is_left_early_makes_way_for_the_next_call(history, monkeypatch):
    monkeypatch.setattr("modelhook_history._store.conversations.PROBE_SECONDS", 0)
    chat = await history.achat("c", "mock/echo")
    async for _ in chat.astream("One two three"):
        break
    assert (await chat.asend("Next")).text == "Next"
    assert await history.amessages("c") == chat.messages


async def test_cancelling_at_any_moment_frees_the_conversation(history):
    chat = await history.achat("c", "mock/echo")
    for ticks in range(12):
        task = asyncio.create_task(chat.asend("Hello"))
        await asyncio.sleep(ticks / 3000)
        task.cancel()
        await asyncio.wait([task])
        await asyncio.to_thread(once_free, lambda: chat.send("Again"))
    assert await history.amessages("c") == chat.messages


@forking
@pytest.mark.parametrize("how", ["exception", "timeout", "cancellation", "ctrl-c", "kill"])
def test_interruptions(history, how, tmp_path, monkeypatch):
    """Resumes from the database alone. MODELHOOK_EVERY_POINT=1 tries every point instead of a sample."""
    ahead, real, tasks = [0], time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(ahead))
    interrupt = {
        "exception": raise_fault,
        "timeout": lambda app: ahead.append(200),
        "cancellation": lambda app: tasks[-1].get_loop().call_soon_threadsafe(tasks[-1].cancel),
        "ctrl-c": press_ctrl_c,
        "kill": kill,
    }[how]

    def cancellable(chat, prompt, **options):
        async def run():
            tasks.append(asyncio.current_task())
            await chat.asend(prompt, **options)

        asyncio.run(run())

    def converse(seed, name, at=None):
        (folder := tmp_path / f"{seed}-{name}").mkdir(exist_ok=True)
        app = App(folder, seed, at, interrupt)
        sending = cancellable if how == "cancellation" else SENDINGS[seed % 4]

        def with_points(chat, prompt, **options):  # one before each save, and one after
            sending(chat, prompt, on_change=lambda _: app.point(), **options)

        chat = history.chat(folder.name, **app.options, timeout=100, on_change=lambda _: app.point())
        app.converse(chat, with_points)
        return app

    for seed in range(len(KINDS)):
        if os.environ.get("MODELHOOK_EVERY_POINT"):
            points = range(1, converse(seed, "count").points + 1)
        else:
            points = [random.Random(f"{how}{seed}").randint(1, 35)]
        for at in points:
            if how == "kill":
                in_child(lambda: converse(seed, at, at))  # noqa: B023
            else:
                with suppress(modelhook.ModelhookError, Fault, KeyboardInterrupt, asyncio.CancelledError):
                    converse(seed, at, at)
            app = once_free(lambda: converse(seed, at))  # noqa: B023
            app.check(history.messages(f"{seed}-{at}"), may_be_blamed=how == "kill")
