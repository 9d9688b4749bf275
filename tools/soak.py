"""Makes many calls against a loopback server that fails some, and checks that replies and resources hold."""

import argparse
import asyncio
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

import modelhook

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))
import faulty
from wires import WIRES

FAULTS = [
    faulty.status(429, headers={"retry-after": "0.01"}),
    faulty.status(503),
    faulty.status(502, b"<html>Bad gateway</html>"),
    faulty.reset,
    faulty.half_then(faulty.reset),
]


def serve(address, share):
    chance = random.Random(0)
    server = faulty.FaultyServer()
    server.default = lambda handler: (chance.choice(FAULTS) if chance.random() < share else faulty.echo)(
        handler
    )
    address.put(server.url)
    server.serve_forever()


async def one_call(number):
    model = list(WIRES.values())[number % len(WIRES)].model
    prompt = f"Call number {number}"
    options = {"middleware": [modelhook.Retry(delay=0.01)], "timeout": 60}
    try:
        if number % 2:
            text = (await modelhook.agenerate(model, prompt, **options)).text
        else:
            async with modelhook.astream(model, prompt, **options) as stream:
                text = "".join([chunk.text async for chunk in stream])
    except modelhook.ModelhookError as error:
        return type(error).__name__
    return "right" if text == prompt else "WRONG"


async def soak(calls, concurrency):
    outcomes, numbers, process = Counter(), iter(range(calls)), psutil.Process()

    async def work():
        for number in numbers:
            outcome = await one_call(number)
            outcomes[outcome] += 1
            if outcomes.total() % max(1, calls // 10) == 0:
                memory, sockets = process.memory_info().rss / 1e6, len(process.net_connections())
                print(
                    f"| {outcomes.total():,} | {memory:.1f} | {process.num_threads()} | {sockets} |",
                    flush=True,
                )

    print("| Calls | Memory, MB | Threads | Sockets |\n|---|---|---|---|")
    await asyncio.gather(*(work() for _ in range(concurrency)))
    return outcomes


def main():
    parser = argparse.ArgumentParser(prog="tools/dev soak", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--concurrency", type=int, default=200)
    parser.add_argument("--faults", type=float, default=0.05, help="the share of requests that fail")
    options = parser.parse_args()
    address = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=(address, options.faults), daemon=True)
    server.start()
    url = address.get()
    for name in [
        name for name in os.environ if name.startswith(("GOOGLE_", "GEMINI_", "OLLAMA_", "OPENAI_"))
    ]:
        del os.environ[name]
    for wire in WIRES.values():
        os.environ.update(wire.environment(url))
    started = time.monotonic()
    outcomes = asyncio.run(soak(options.calls, options.concurrency))
    print(f"{dict(outcomes)} in {time.monotonic() - started:.0f} s")
    return bool(outcomes["WRONG"])


if __name__ == "__main__":
    sys.exit(main())
