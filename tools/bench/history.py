"""What a history costs, in SQLite and in the PostgreSQL of `tools/postgres`. See docs/history.md."""

import argparse
import asyncio
import itertools
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import partial

import rig

import modelhook
from modelhook import Message, ToolCall
from modelhook_history import History

chance = random.Random(1)
WORDS = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 9))) for _ in range(30_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))  # as in real text
CAN = modelhook.Capabilities(multiturn=True, system_role=True, tools=True, free=True)
WRITERS = 8


def text(words):
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=words))


async def answer(request):
    yield ToolCall("step") if request.tools and request.messages[-1].role == "user" else text(60)
    yield modelhook.Usage(30, 80)


MODEL = modelhook.define_model("bench", "model", answer, capabilities=CAN)


def median_ms(work, repeats, clock=time.perf_counter):
    """By default on the wall clock, since a database makes its caller wait."""
    times = []
    for _ in range(repeats + 1):
        start = clock()
        work()
        times.append(clock() - start)
    return 1000 * statistics.median(times[1:])


def recording(history):
    def stream(*args, **options):
        list(modelhook.stream(*args, **options))

    with asyncio.Runner() as runner:
        styles = {
            "generate": modelhook.generate,
            "stream": stream,
            "agenerate": lambda *args, **options: runner.run(modelhook.agenerate(*args, **options)),
        }
        clocks = {"": time.perf_counter, ", CPU": time.process_time}
        for (name, call), (unit, clock) in itertools.product(styles.items(), clocks.items()):
            off, on = (
                median_ms(lambda call=call, used=used: call(MODEL, text(20), middleware=used), 200, clock)
                for used in ([], [history])
            )
            yield f"Recording adds to {name}{unit}", on - off


def saving(history):
    """The chat's own `on_change` comes just before a save, and the call's just after."""
    for length in 10, 10_000:
        marks = []

        def mark(_, marks=marks):
            marks.append(time.process_time())

        messages = [Message(role, text(20)) for _ in range(length // 2) for role in ("user", "model")]
        options = {"messages": messages, "tools": [modelhook.tool(lambda: 1, name="step")]}
        chat = history.chat(f"long-{length}", MODEL, **options, on_change=mark)
        whole = median_ms(partial(chat.send, "Next", on_change=mark), 15, time.process_time)
        steps = [end - start for start, end in zip(marks[::2], marks[1::2], strict=True)]
        yield f"Saving a step at message {length:,}, CPU", 1000 * statistics.median(steps)
        yield "  the whole call, of four steps", whole
        plain = modelhook.Chat(MODEL, **options)
        yield "  the same call on a plain Chat", median_ms(partial(plain.send, "Next"), 15, time.process_time)


def write(where, writer, count):
    chance.seed(writer)
    with History(where) as history:
        for number in range(count):
            modelhook.generate(MODEL, text(20), middleware=[history], name="load", metadata={"user": number})


def reading(history, where, calls):
    with multiprocessing.get_context("spawn").Pool(WRITERS) as pool:
        pool.starmap(write, [(where, writer, calls // WRITERS) for writer in range(WRITERS)])
    stored = sum(each.requests for each in history.usage(name="load"))
    yield f"Calls lost of {calls:,}, by {WRITERS} processes", calls // WRITERS * WRITERS - stored
    newest = history.list()[0].id
    for name, work in {
        "Search for the commonest word": partial(history.search, WORDS[0]),
        "Search for three common words": partial(history.search, " ".join(WORDS[:3])),
        "Search for a rare word": partial(history.search, WORDS[-1]),
        "Search for two words that seldom meet": partial(history.search, f"{WORDS[300]} {WORDS[900]}"),
        "Search for a word that no call holds": partial(history.search, "nowhere0"),
        "The commonest word, with a filter that nothing passes": partial(
            history.search, WORDS[0], model="a/b"
        ),
        "List a page": partial(history.list, before=newest),
        "List with a filter that nothing passes": partial(history.list, status="error"),
        "Show a call": partial(history.show, newest),
        "Usage by day": history.usage,
    }.items():
        yield name, median_ms(work, 5)
    start = time.perf_counter()
    history.delete(newest)
    yield "Delete a call", 1000 * (time.perf_counter() - start)


@contextmanager
def in_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/history.db"


@contextmanager
def in_postgres():
    import psycopg

    url, schema = os.environ["MODELHOOK_TEST_POSTGRES"], f"bench_{os.getpid()}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield f"{url}&options=-csearch_path%3D{schema}"
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("tools/dev bench history", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    calls = parser.parse_args().calls
    places = {"SQLite": in_sqlite} | (
        {"PostgreSQL": in_postgres} if "MODELHOOK_TEST_POSTGRES" in os.environ else {}
    )
    columns = []
    for place in places.values():
        with place() as where, History(where) as history:
            columns.append([*recording(history), *saving(history), *reading(history, where, calls)])
    rows = [[cells[0][0], *(value for _, value in cells)] for cells in zip(*columns, strict=True)]
    rig.print_table("History, median ms", ["", *places], rows)
