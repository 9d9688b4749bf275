"""Measures modelhook beside its peers."""

import json
import sys
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

import rig

FRAMEWORKS = {
    "genkit": "Genkit",
    "pydantic_ai": "Pydantic AI",
    "langchain": "LangChain",
    "litellm": "LiteLLM",
}
SDKS = {"sdk": "SDK", "sdk_aiohttp": "SDK on aiohttp"}
RUST = {"liter_llm": "liter-llm", "aimux": "aimux"}
CONTENDERS = {
    "modelhook": "modelhook",
    "sync": "modelhook, sync",
    **FRAMEWORKS,
    **SDKS,
    "httpx": "httpx",
    **RUST,
}
PROTOCOLS = {
    "gemini": ("Gemini", [*FRAMEWORKS, *SDKS, "httpx"]),
    "ollama": ("Ollama", [*FRAMEWORKS, "sdk", "httpx"]),
    "chat": ("OpenAI chat completions", ["pydantic_ai", *SDKS, *RUST]),
    "responses": ("OpenAI Responses", ["pydantic_ai", *SDKS]),
    "anthropic": ("Anthropic", ["pydantic_ai", *SDKS]),
}
JOBS = {
    "start": (1, "Start to first reply"),
    "start_tools": (1, "The same, with a tool"),
    "start_async": (1, "Start to first reply, async"),
    "short": (1, "One short call"),
    "history": (200, "A call with 200 messages"),
    "tools": (20, "20 tools, 3 rounds of calls"),
    "typed": (3, "Typed output"),
    "stream": (1000, "A stream of 1,000 chunks"),
    "many": (500, "500 calls, 100 at a time"),
    "paced": (25, "500 paced streams at once"),
}
TURNS = dict.fromkeys(("short", "history", "tools", "typed"), 4) | {"start": 2, "stream": 2}
ENOUGH_MILLISECONDS = 4000  # a cell whose samples add up to this gets no more
ONLY_ASYNC, ONLY_SYNC = {"genkit", "liter_llm"}, {"sync", "aimux"}


def environment(contender):
    return "modelhook" if contender == "sync" else contender


def add_repeat(samples, names, jobs, variables):
    """Adds to the samples by job and contender. The contenders are new processes, and take turns."""

    def worker(name, wants_sync):
        blocks = name in ONLY_SYNC or (wants_sync and name not in ONLY_ASYNC)
        return rig.worker(environment(name), variables, "sync" if blocks else "async")

    with ExitStack() as stack:
        warm = {}
        for job in jobs:
            for name in names * TURNS.get(job, 1):
                if job in ("start", "start_tools"):
                    if name not in ("sync", "sdk_aiohttp"):  # they would repeat their neighbours
                        with worker(name, wants_sync=True) as run:
                            milliseconds, megabytes = run(job, 1)
                        samples[job][name].append(milliseconds)
                        if job == "start":
                            samples["memory"][name].append(megabytes)
                elif job != "start_async" or name not in ONLY_SYNC:
                    if name not in warm:
                        warm[name] = stack.enter_context(worker(name, wants_sync=False))
                    taken, seconds = samples[job][name], rig.SECONDS / TURNS.get(job, 1)
                    if sum(taken) < ENOUGH_MILLISECONDS:
                        taken.append(warm[name](job.removesuffix("_async"), JOBS[job][0], seconds)[0])


def measure(contenders, jobs, protocols, repeats):
    """Medians by protocol, job and contender. A whole table is also kept for `latest`."""
    entered = {
        protocol: [name for name in contenders if name in ("modelhook", "sync", *PROTOCOLS[protocol][1])]
        for protocol in protocols
    }
    for name in {environment(name) for names in entered.values() for name in names}:
        rig.install(name)
    results = {}
    with rig.server() as variables:
        for protocol, names in entered.items():
            samples = defaultdict(lambda: defaultdict(list))
            for repeat in range(repeats):
                print(f"{protocol}: repeat {repeat + 1} of {repeats}", file=sys.stderr)
                order = names[:: -1 if repeat % 2 else 1]
                add_repeat(samples, order, [job for job in JOBS if job in jobs], variables[protocol])
            results[protocol] = {
                job: {name: median(each) for name, each in row.items()} for job, row in samples.items()
            }
            if set(contenders) == set(CONTENDERS) and set(jobs) == set(JOBS):
                (rig.HOME / f"{protocol}.json").write_text(json.dumps(results[protocol]))
    return results


def latest():
    try:
        return {protocol: json.loads((rig.HOME / f"{protocol}.json").read_text()) for protocol in PROTOCOLS}
    except FileNotFoundError:
        sys.exit("Run tools/dev bench first.")
