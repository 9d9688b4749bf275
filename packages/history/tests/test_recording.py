import asyncio
import logging
import os
import pickle
import sqlite3
import stat
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import InputError, Media, Message, ToolCall, Usage, generate
from modelhook_history import AttemptRecord, History, HistoryError, RejectionRecord, ToolRecord, as_data
from modelhook_mock import scripted, scripted_live

KEY = "sk-0123456789abcdefSECRET"
CAN = modelhook.Capabilities(multiturn=True, system_role=True, tools=True)


def model_of(function, name="model", **options):
    return modelhook.Registry().define_model("test", name, function, capabilities=CAN, **options)


async def priced(request):
    yield "Fine."
    yield Usage(10, 2, cost=Decimal("0.000000125"))


def test_a_call_is_stored_whole(recording, call):
    def weather(city: str) -> str:
        """Look it up."""
        return "drizzle"

    busy = modelhook.RateLimitError("Busy.", retry_after=0)
    model = scripted(busy, ToolCall("weather", {"city": "Oslo"}), "no JSON", '{"degrees": 4}')
    picture = Media("image/png", b"\x89PNG pixels", name="sky.png")
    options = {"config": {"seed": 7}, "name": "forecast", "metadata": {"user": 7}, "system": "Be brief."}
    reply = call(model, ["How cold?", picture], tools=[weather], output=dict[str, int], **options)

    [line] = recording.list()
    assert (line.prompt, line.answer, line.status, line.name) == ("How cold?", reply.text, "ok", "forecast")
    stored = recording.show(line.id[:8])
    assert modelhook.dump_messages(stored.messages) == modelhook.dump_messages(reply.messages)
    assert (stored.given, stored.metadata, stored.usage) == (reply.messages[:2], {"user": 7}, reply.usage)
    kinds = [AttemptRecord, AttemptRecord, ToolRecord, AttemptRecord, RejectionRecord, AttemptRecord]
    assert list(map(type, stored.steps)) == kinds
    failed, first, tool, *_, last = stored.steps
    assert (failed.status, failed.error) == ("error", "RateLimitError: Busy.")
    assert (first.options, first.tools[0]["description"]) == ({"seed": 7}, "Look it up.")
    assert (tool.call.arguments, tool.result.content) == ({"city": "Oslo"}, "drizzle")
    assert last.output_schema
    assert "not valid" in last.sent[-1].text
    assert modelhook.parse_json(modelhook.dump_json(as_data(stored)))["steps"][2]["step"] == "tool"
    assert recording.search("DRIZZLE oslo") == [line]


def test_errors_pauses_and_embeddings_are_stored(recording):
    with pytest.raises(modelhook.AuthError):
        generate(scripted(modelhook.AuthError("Who are you?")), "Hi")
    with pytest.raises(modelhook.ApprovalRequired):
        generate(
            scripted(ToolCall("pay")), "Pay", tools=[modelhook.tool(lambda: 1, name="pay", confirm=True)]
        )
    modelhook.embed("mock/echo", ["one"])
    assert [(each.kind, each.status) for each in recording.list()] == [
        ("embed", "ok"),
        ("generate", "paused"),
        ("generate", "error"),
    ]
    assert recording.list(status="error")[0].error == "AuthError: Who are you?"


async def test_a_cancelled_call_is_stored(recording):
    started = asyncio.Event()

    async def slow(request):
        yield "Once upon"
        started.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(modelhook.agenerate(model_of(slow), "Tell", middleware=[recording]))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    [line] = await recording.alist()
    assert (line.status, (await recording.ashow(line.id)).steps[0].message.text) == ("cancelled", "Once upon")


def test_inner_calls_are_counted_once(recording):
    helper = modelhook.agent(model_of(priced, "inner"), name="helper", description="Helps.")
    reply = generate(scripted(ToolCall("helper", {"task": "Count sheep"}), "Done."), "Go", tools=[helper])
    [line] = recording.list()
    assert recording.show(line.id).steps[1].steps[0].answer == "Fine."
    days = recording.usage()
    assert sum((each.usage for each in days), Usage()) == reply.usage == line.usage
    inner = days[-1]
    assert (inner.day, inner.model, inner.requests) == (date.today(), "test/inner", 1)
    assert inner.cost == Decimal("0.000000125")


async def test_a_call_that_outlives_its_caller_is_counted_once(recording):
    spent, go_on, tasks = asyncio.Event(), asyncio.Event(), []

    async def slow(request):
        yield Usage(10, 2)
        spent.set()
        await go_on.wait()
        yield "Late."

    async def start():
        tasks.append(asyncio.create_task(modelhook.agenerate(model_of(slow), "Later")))
        await spent.wait()

    await modelhook.agenerate(scripted(ToolCall("start"), "Started."), "Go", tools=[start])
    go_on.set()
    await tasks[0]
    assert [each.answer for each in recording.list()] == ["Late.", "Started."]
    assert (recording.usage()[-1].usage, recording.usage()[-1].cost) == (Usage(10, 2), None)


def test_filters_and_pages(recording):
    for number in range(5):
        generate("mock/echo", f"Refunds {number}", name=f"n{number % 2}", metadata={"user": number})
    generate("mock/echo", "Crème brûlée, 東京の天気, naïve_user")

    def found(**filters):
        return [each.prompt[-1] for each in recording.list(**filters)]

    first = recording.search("refund", limit=2)
    assert found(text="refund", before=first[-1].id, limit=2) == ["2", "1"]
    assert found(name="n1") == ["3", "1"]
    assert found(metadata={"user": "4"}, text="refunds", model="mock/echo") == ["4"]
    assert len(found(since=date.today(), until=date.today())) == 6
    assert found(since=datetime.now() + timedelta(hours=1)) == found(model="no/such") == []
    for text in ("CREME brulee", "東京", "天気", "user naive", '"crème" (brûlée*'):
        assert found(text=text) == ["r"], text
    for text in ("京東", "crème refunds", "", "*", "' OR 1=1 --", "NOT", "\0"):
        assert found(text=text) == [], text
    assert recording.usage(name="n1")[0].requests == 2
    bad = {"modle": "x", "status": "fine", "since": "today", "limit": 0, "before": "x", "metadata": "user"}
    for name, value in bad.items():
        with pytest.raises(InputError):
            recording.list(**{name: value})


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text(st.characters(), min_size=1))
def test_any_text_comes_back(recording, text):
    reply = generate(scripted("Yes."), text, name=text, metadata={text: text})
    stored = recording.show(recording.list(limit=1, metadata={text: text})[0].id)
    assert (stored.messages, stored.metadata) == (reply.messages, {text: text})
    recording.search(text)


def test_attachments_and_earlier_messages_are_stored_once(recording, raw):
    picture, chat = Media("image/png", os.urandom(400_000)), modelhook.Chat(scripted(*["Yes."] * 30))
    for number in range(30):
        chat.send([f"Look {number}", picture])
    recording.delete(name="none")
    assert len(raw()) < 1_200_000
    assert recording.show(recording.list()[0].id).messages == chat.messages


def test_a_long_chat_is_recorded_after_its_start_was_deleted(recording):
    chat = modelhook.Chat("mock/echo", messages=[Message.user("a"), Message.model("b")] * 20)
    chat.send("One")
    recording.delete(all=True)
    chat.send("Two")
    assert recording.show(recording.list()[0].id).messages == chat.messages


def test_a_long_conversation_that_is_edited_in_place_is_recorded_as_sent(recording):
    messages = generate("mock/echo", "One", messages=[Message.user("a"), Message.model("b")] * 20).messages
    messages[5] = Message.model("Edited")
    reply = generate("mock/echo", "Two", messages=messages)
    assert recording.show(recording.list()[0].id).messages == reply.messages


@pytest.mark.parametrize("source", ["environment", "settings", "header", "url", "options"])
def test_no_key_is_stored(history, raw, source, monkeypatch):
    @dataclass
    class Settings:
        api_key: str = ""
        base_url: str = ""
        headers: dict | None = None

    class Config(modelhook.GenerationConfig):
        extra: dict | None = None

    async def leaky(request):
        yield f"Your key is {KEY}."
        raise modelhook.AuthError(f"{KEY} was refused at https://me:hunter2@host/v1?key=AIzaOther&x=1")

    model, extra = model_of(leaky, config_type=Config), {"headers": {"x-other": "Unknown9"}, "max_tokens": 5}
    if source == "environment":
        monkeypatch.setenv("TEST_API_KEY", KEY)
    elif source == "options":
        extra["api_key"] = KEY
    else:
        held = {
            "settings": Settings(api_key=KEY),
            "header": Settings(headers={"Authorization": f"Bearer {KEY}"}),
            "url": Settings(base_url=f"https://me:{KEY}@host"),
        }
        model.registry.configure("test", held[source])
    prompt = [f"Is {KEY} right?", Media("text/plain", f"KEY={KEY}".encode())]
    with pytest.raises(modelhook.AuthError):
        generate(model, prompt, config={"extra": extra}, metadata={"password": "Tr0ub"}, middleware=[history])
    generate(scripted("A cat."), Media.from_url("https://host/a.png?sig=Signed1"), middleware=[history])

    stored = history.show(history.list()[1].id)
    assert stored.error == "AuthError: [key] was refused at https://me:[key]@host/v1?key=[key]&x=1"
    assert stored.steps[0].options["extra"]["max_tokens"] == 5
    everything = raw().lower() + modelhook.dump_json(as_data(stored)).lower().encode()
    for secret in ("0123456789abcdefsecret", "hunter2", "aizaother", "unknown9", "tr0ub", "signed1"):
        assert secret.encode() not in everything


def test_delete_leaves_no_trace(recording, raw):
    shared = Media("text/plain", b"sharedfile")
    for number in range(40):
        generate(scripted("Kept."), [f"Filler {number}", shared])
        if number == 20:
            generate(scripted("zebrareply"), ["zebraprompt", shared, Media("text/plain", b"zebrafile")])
    assert b"zebraprompt" in raw()
    with pytest.raises(InputError, match="in one way"):
        recording.delete()
    assert recording.delete(recording.search("zebrafile")[0].id) == 1
    assert b"ebra" not in raw()
    assert recording.show(recording.list()[0].id).messages[0].media == [shared]
    assert recording.usage()[0].requests == 40
    assert recording.delete(all=True) == 40
    assert not any(word in raw().lower() for word in (b"filler", b"sharedfile"))


def test_a_writer_outwaits_a_long_delete(where, monkeypatch, caplog):
    from modelhook_history._store import connections, deleting, postgres, sqlite

    for module in connections, sqlite:
        monkeypatch.setattr(module, "WAIT_SECONDS", 0.5)
    monkeypatch.setattr(postgres, "_SETTINGS", "SET lock_timeout = 500")
    remove, is_locked, timed_out = deleting._remove, connections.Database.is_locked, threading.Event()

    def slowly(*args):
        writer.start()
        assert timed_out.wait(60)
        return remove(*args)

    monkeypatch.setattr(deleting, "_remove", slowly)
    monkeypatch.setattr(
        connections.Database, "is_locked", lambda *args: (is_locked(*args), timed_out.set())[0]
    )
    with History(where) as history:
        generate("mock/echo", "Old", middleware=[history])
        writer = threading.Thread(target=lambda: generate("mock/echo", "New", middleware=[history]))
        assert history.delete(all=True) == 1
        writer.join()
        assert [each.prompt for each in history.list()] == ["New"]


async def test_a_live_session_is_stored(recording):
    model = scripted_live(ToolCall("status"), "It has shipped.")
    async with modelhook.live(model, tools=[modelhook.tool(lambda: "shipped", name="status")]) as live:
        await live.send("Where is it?")
        [chunk async for chunk in live.turn()]
    [line] = await recording.asearch("shipped")
    assert (line.kind, line.status, line.prompt, line.answer) == (
        "live",
        "ok",
        "Where is it?",
        "It has shipped.",
    )
    assert (await recording.ashow(line.id)).messages == live.messages


def test_delete_asks_about_later_calls_that_hold_the_text(recording, raw):
    chat = modelhook.Chat(scripted("One.", "Two.", "Three."))
    for prompt in ("Hello", "zebra", "Bye"):
        chat.send(prompt)
    with pytest.raises(InputError, match="Later calls"):
        recording.delete(text="zebra")
    assert recording.delete(text="zebra", later=True) == 2
    assert b"zebra" not in raw()
    assert recording.show(recording.list()[0].id).messages == chat.messages[:2]


def test_delete_knows_later_calls_that_were_trimmed_or_sent_back_by_a_client(recording, raw):
    chat = modelhook.Chat(
        scripted("One.", [ToolCall("look")], "Two.", "Three."),
        keep=1,
        tools=[modelhook.tool(lambda: 1, name="look")],
    )
    for prompt in ("Hello", "zebra", "Bye"):
        chat.send(prompt)
    copied = [Message.user("Hello"), Message.model("One."), Message.user("zebra"), Message.model("Two.")]
    generate("mock/echo", "More", messages=copied, system="It is Monday.")
    assert recording.delete(text="zebra", later=True) == 3
    assert b"zebra" not in raw()


def test_the_same_words_in_another_conversation_make_no_later_call(recording):
    for order in "Cancel order 1", "Cancel order 2":
        chat = modelhook.Chat(scripted("Sure?", "Done.", "Bye."))
        for prompt in order, "Yes", "Thanks":
            chat.send(prompt)
    assert recording.delete(recording.search("yes")[-1].id, later=True) == 2


def test_a_role_that_cannot_wipe_the_tables_is_told_so(real_postgres):
    import psycopg

    with History(real_postgres) as owner, psycopg.connect(real_postgres, autocommit=True) as connection:
        generate("mock/echo", "zebra", middleware=[owner])
        role = f"writer_{os.urandom(4).hex()}"
        connection.execute(f"CREATE ROLE {role} LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
        with History(f"{real_postgres}&user={role}") as other, pytest.raises(HistoryError, match="owns"):
            other.delete(all=True)


def test_an_unfinished_call_shows_the_tool_that_has_started(recording):
    seen = []

    def send_mail():
        seen.append(recording.show(recording.list()[0].id))

    generate(
        scripted(ToolCall("send_mail"), "Sent."), "Mail", tools=[send_mail], on_change=recording.on_change
    )
    assert (seen[0].status, seen[0].messages[-1].tool_results[0].is_error) == ("unfinished", True)
    assert [each.status for each in recording.search("mail")] == ["ok"]
    assert recording.usage()[0].requests == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_eight_processes_lose_nothing(recording):
    children = []
    for writer in range(8):
        if not (pid := os.fork()):
            try:
                for number in range(15):
                    generate("mock/echo", f"Call {number}", name=str(writer), system="Shared.")
                    if (writer, number) == (0, 7):
                        recording.delete(name="0")
            finally:
                os._exit(0)
        children.append(pid)
    for pid in children:
        os.waitpid(pid, 0)
    calls = recording.list(limit=1000)
    assert len(calls) == recording.usage()[0].requests == 8 * 15 - 8
    assert {len(recording.show(each.id).messages) for each in calls} == {3}


def test_the_journal_does_not_keep_growing(tmp_path, monkeypatch):
    monkeypatch.setattr("modelhook_history._store.sqlite._JOURNAL_BYTES", 200_000)
    with History(tmp_path / "h.db") as history:
        for number in range(30):
            generate("mock/echo", f"Call {number}", middleware=[history])
            assert (tmp_path / "h.db-wal").stat().st_size <= 200_000


async def test_a_busy_database_does_not_block_the_loop(tmp_path):
    with History(tmp_path / "h.db") as history:
        await history.shared.aput("make", "the file", 1)
        with closing(sqlite3.connect(tmp_path / "h.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            task = asyncio.create_task(modelhook.agenerate("mock/echo", "Hi", middleware=[history]))
            await asyncio.sleep(0.05)
            assert await history.alist() == []
        await task
        assert len(await history.alist()) == 1


@pytest.mark.parametrize("broken", ["garbage", "folder", "postgresql://me:hunter2@/db?host=/no/such/folder"])
def test_a_log_that_cannot_be_written_is_reported(broken, tmp_path, caplog):
    (tmp_path / "garbage").write_text("This is not a database. " * 100)
    (tmp_path / "folder").mkdir()
    history = History(broken if "://" in broken else tmp_path / broken)
    with caplog.at_level(logging.ERROR):
        assert generate("mock/echo", "Hello", middleware=[history]).text == "Hello"
    assert "This call was not recorded. The history in" in caplog.text
    assert "hunter2" not in caplog.text + history.location
    with pytest.raises(HistoryError):
        history.list()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes.")
def test_the_files_are_private_and_made_only_by_a_write(tmp_path):
    with History(tmp_path / "new" / "h.db") as history:
        assert history.list() == history.search("x") == history.usage() == history.pending() == []
        assert (history.delete(all=True), history.shared.get("x"), list(tmp_path.iterdir())) == (0, None, [])
        generate("mock/echo", "Hello", middleware=[pickle.loads(pickle.dumps(history))])
        modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in tmp_path.rglob("*")}
    assert {"h.db", "h.db-wal", "h.db-shm"} <= modes.keys()
    assert not any(mode & 0o077 for mode in modes.values())


def test_shared_records_expire_and_have_one_winner(history, monkeypatch):
    shared, wins = history.shared, []
    shared.put("a/1", "one\0\ud800", 100)
    shared.put("a/2", "two", 1000)
    shared.put("b", "other", 1000)
    threads = [
        threading.Thread(target=lambda: wins.append((shared.add("c", "mine", 100), shared.take("b"))))
        for _ in range(8)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert [sum(map(bool, each)) for each in zip(*wins, strict=True)] == [1, 1]
    assert shared.find("a/") == shared.get_many(["a/1", "a/2", "x"]) == {"a/1": "one\0\ud800", "a/2": "two"}
    later = datetime.now().timestamp() + 500
    monkeypatch.setattr("time.time", lambda: later)
    assert (shared.get("a/1"), shared.take("a/1"), shared.get("a/2")) == (None, None, "two")
    assert shared.add("c", "again", 1)
