"""Runs in a contender's environment. For each line "JOB SIZE SECONDS" it prints CPU time and peak memory.

A job is set up once, and returns a coroutine function to time and the result that it must give.
asyncio is imported on first use, so that a contender whose sync API needs none does not pay for it.
"""

import resource
import socket
import sys
import time
from contextlib import nullcontext
from functools import cache
from importlib import import_module

import jobs

AT_A_TIME = 100
PACED_STREAMS = 500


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
def threads(count):
    return import_module("concurrent.futures").ThreadPoolExecutor(count)


async def together(run, count, at_a_time):
    """In tasks, or on threads for a sync API."""
    if jobs.BLOCKING:
        return list(threads(at_a_time).map(lambda _: without_loop(run()), range(count)))
    import asyncio

    places = asyncio.Semaphore(at_a_time)

    async def one():
        async with places:
            return await run()

    return await asyncio.gather(*(one() for _ in range(count)))


@cache
def set_up(job, size):
    prompt, shape, answer = jobs.prompt(job, size), jobs.shape(job, size), jobs.answer(job, size)
    if job == "many" and jobs.BLOCKING and hasattr(client, "batch"):
        return lambda: client.batch([prompt] * size, AT_A_TIME), [answer] * size
    if job in ("many", "threads"):
        return lambda: together(lambda: client.ask(prompt, []), size, AT_A_TIME), [answer] * size
    if job == "paced":
        read, expected = stream(prompt, shape, answer)
        return lambda: together(read, PACED_STREAMS, PACED_STREAMS), [expected] * PACED_STREAMS
    common = {"start": short, "short": short, "history": short, "typed": typed, "stream": stream}
    if prepare := (common | dict.fromkeys(("tools", "start_tools", "loop"), tools)).get(job):
        return prepare(prompt, shape, answer)
    if prepare := getattr(import_module("wide_jobs"), job, None):
        return prepare(prompt, size, answer)
    return getattr(import_module("core_jobs"), job)(size)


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
    await repeat(*{"many": ("many", AT_A_TIME), "paced": ("stream", size)}.get(job, (job, size)), 0)
    return time.process_time() if job.startswith("start") else await repeat(job, size, seconds)


if __name__ == "__main__":
    socket.getaddrinfo = loopback_only
    client = import_module(f"clients.{sys.argv[1]}")
    with nullcontext() if jobs.BLOCKING else import_module("asyncio").Runner() as runner:
        for line in sys.stdin:
            job, size, least = line.split()
            seconds = (runner.run if runner else without_loop)(measure(job, int(size), float(least)))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(
                "result", seconds * 1000, peak * (1 if sys.platform == "darwin" else 1024) / 10**6, flush=True
            )
