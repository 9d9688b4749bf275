"""Makes many calls against a loopback server that fails some, and checks that replies and resources hold."""

import argparse
import asyncio
import multiprocessing
import os
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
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


def job(number):
    prompt = f"Call number {number}"
    model = list(WIRES.values())[number % len(WIRES)].model
    return model, prompt, {"middleware": [modelhook.Retry(delay=0.01)], "timeout": 60}


async def async_call(number):
    model, prompt, options = job(number)
    if number // len(WIRES) % 2:
        return (await modelhook.agenerate(model, prompt, **options)).text == prompt
    async with modelhook.astream(model, prompt, **options) as stream:
        return "".join([chunk.text async for chunk in stream]) == prompt


def sync_call(number):
    model, prompt, options = job(number)
    if number // len(WIRES) % 2:
        return modelhook.generate(model, prompt, **options).text == prompt
    return "".join(chunk.text for chunk in modelhook.stream(model, prompt, **options)) == prompt


class Soak:
    def __init__(self, calls):
        self.outcomes = Counter()
        self._numbers = iter(range(calls))
        self._every = max(1, calls // 10)
        self._counting = threading.Lock()

    async def on_tasks(self, count):
        async def work():
            for number in self._numbers:
                try:
                    self._note("right" if await async_call(number) else "WRONG")
                except modelhook.ModelhookError as error:
                    self._note(type(error).__name__)

        await asyncio.gather(*(work() for _ in range(count)))

    def on_threads(self, count):
        def work(_):
            for number in self._numbers:
                try:
                    self._note("right" if sync_call(number) else "WRONG")
                except modelhook.ModelhookError as error:
                    self._note(type(error).__name__)

        with ThreadPoolExecutor(count) as pool:
            list(pool.map(work, range(count)))

    def _note(self, outcome):
        with self._counting:
            self.outcomes[outcome] += 1
            if (done := self.outcomes.total()) % self._every == 0:
                process = psutil.Process()
                memory, sockets = process.memory_info().rss / 1e6, len(process.net_connections())
                print(f"| {done:,} | {memory:.1f} | {process.num_threads()} | {sockets} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="tools/dev soak", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--concurrency", type=int, default=200)
    parser.add_argument("--faults", type=float, default=0.05, help="the share of requests that fail")
    parser.add_argument(
        "--sync", action="store_true", help="call from threads; fewer than 8 use httpx's own transport"
    )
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
    soak = Soak(options.calls)
    print("| Calls | Memory, MB | Threads | Sockets |\n|---|---|---|---|")
    if options.sync:
        soak.on_threads(options.concurrency)
    else:
        asyncio.run(soak.on_tasks(options.concurrency))
    print(f"{dict(soak.outcomes)} in {time.monotonic() - started:.0f} s")
    return bool(soak.outcomes["WRONG"])


if __name__ == "__main__":
    sys.exit(main())
