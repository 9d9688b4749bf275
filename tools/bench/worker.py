"""Runs in a contender's environment. For each line "JOB SIZE SECONDS" it prints CPU time and peak memory.

A job is set up once, and returns a coroutine function to time and the result that it must give.
"""

import asyncio
import concurrent.futures
import resource
import socket
import sys
import time
from functools import cache
from importlib import import_module

import jobs

AT_A_TIME = 100


def loopback_only(host, *args, resolve=socket.getaddrinfo, **options):
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print(f"tried to reach {host}", flush=True)  # fails the run, even if the error is swallowed
        raise OSError(f"The benchmark does not reach {host}.")
    return resolve(host, *args, **options)


def without_loop(work):
    """Runs a coroutine that never waits. Sync calls sit in these, so that each job is written once."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value


def short(prompt, shape, answer):
    earlier = jobs.conversation(client, shape.messages)
    return lambda: client.ask(prompt, earlier), answer


def tools(prompt, shape, answer):
    ask = client.with_tools(jobs.functions(shape.tools))
    return lambda: ask(prompt), answer


def typed(prompt, shape, answer):
    order = jobs.order_type()
    ask = client.with_output(order)
    return lambda: ask(prompt), order.model_validate_json(answer)


def stream(prompt, shape, answer):
    async def read():
        chunks = [text for text in await client.stream(prompt) if text]
        return len(chunks), "".join(chunks)

    return read, (len(answer.split()), answer)


@cache
def threads():
    return concurrent.futures.ThreadPoolExecutor(AT_A_TIME)


def many(prompt, count, answer):
    async def in_tasks():
        places = asyncio.Semaphore(AT_A_TIME)

        async def one():
            async with places:
                return await client.ask(prompt, [])

        return await asyncio.gather(*(one() for _ in range(count)))

    async def in_a_batch():
        return client.batch([prompt] * count, AT_A_TIME)

    return in_a_batch if jobs.BLOCKING else in_tasks, [answer] * count


def in_threads(prompt, count, answer):
    async def ask_all():
        return list(threads().map(lambda _: without_loop(client.ask(prompt, [])), range(count)))

    return ask_all, [answer] * count


@cache
def set_up(job, size):
    prompt, shape, answer = jobs.prompt(job, size), jobs.shape(job, size), jobs.answer(job, size)
    if prepare := {"many": many, "threads": in_threads}.get(job):
        return prepare(prompt, size, answer)
    common = {"start": short, "short": short, "history": short, "typed": typed, "stream": stream}
    if prepare := (common | dict.fromkeys(("tools", "start_tools", "loop"), tools)).get(job):
        return prepare(prompt, shape, answer)
    return getattr(import_module("wide_jobs"), job)(prompt, size, answer)


async def repeat(job, size, seconds):
    run, expected = set_up(job, size)
    began, count = time.process_time(), 0
    while not count or time.process_time() - began < seconds:
        if (result := await run()) != expected:
            raise SystemExit(f"The job {job} gave a wrong result: {result!r:.300}")
        count += 1
    return (time.process_time() - began) / count


async def measure(job, size, seconds):
    # An untimed run pays for imports, schemas and connections. One wave of tasks opens all of theirs.
    await repeat(job, AT_A_TIME if job == "many" else size, 0)
    return time.process_time() if job.startswith("start") else await repeat(job, size, seconds)


if __name__ == "__main__":
    socket.getaddrinfo = loopback_only
    client = import_module(f"clients.{sys.argv[1]}")
    with asyncio.Runner() as runner:
        for line in sys.stdin:
            job, size, least = line.split()
            seconds = (without_loop if jobs.BLOCKING else runner.run)(measure(job, int(size), float(least)))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
                1 if sys.platform == "darwin" else 1024
            )
            print("result", seconds * 1000, peak / 10**6, flush=True)
