"""modelhook beside its peers, and the targets."""

import sys
from collections import defaultdict
from contextlib import ExitStack
from importlib.metadata import distributions
from statistics import geometric_mean, median

import rig
from rig import SECONDS, figure, print_table

PEERS = {"genkit": "Genkit", "pydantic_ai": "Pydantic AI", "langchain": "LangChain", "litellm": "LiteLLM"}
CONTENDERS = {"modelhook": "modelhook", "sync": "modelhook, sync", **PEERS, "sdk": "SDK", "httpx": "httpx"}
JOBS = {
    "start": (1, "Process start to first reply"),
    "short": (1, "One short call"),
    "history": (200, "A call with 200 messages"),
    "tools": (20, "20 tools, 3 rounds of calls"),
    "typed": (3, "Typed output"),
    "stream": (1000, "A stream of 1,000 chunks"),
    "many": (500, "500 calls, 100 at a time"),
}
TURNS = dict.fromkeys(("short", "history", "tools", "typed"), 4)  # brief jobs give more, shorter samples
LABELS = {job: label for job, (_, label) in JOBS.items()} | {
    "memory": "Peak memory at first reply, MB",
    "start_tools": "Process start to first reply, with a tool",
    "memory_tools": "Peak memory with a tool, MB",
}
SIZES = {"modelhook-ollama": ("Core and Ollama", 35), "modelhook": ("Core, Ollama and Gemini", 86)}


def environment(contender):
    return "modelhook" if contender == "sync" else contender


def measure(contenders, jobs, providers, repeats):
    """Medians by provider and job, then by contender. In each repeat, new processes take turns at a job."""
    samples = defaultdict(lambda: defaultdict(list))

    def start(name, provider):
        return rig.worker(
            environment(name), provider, variables[provider], name if name == "sync" else "async"
        )

    with rig.server() as variables:
        for provider in providers:
            for name in contenders:  # fills the file cache
                with start(name, provider) as run:
                    run("start", 1)
            for repeat in range(repeats):
                print(f"{provider}: repeat {repeat + 1} of {repeats}", file=sys.stderr)
                order = contenders[:: -1 if repeat % 2 else 1]
                for name in order if "start" in jobs else ():
                    with start(name, provider) as run:
                        milliseconds, megabytes = run("start_tools", 1)
                    samples[provider, "start_tools"][name].append(milliseconds)
                    samples[provider, "memory_tools"][name].append(megabytes)
                with ExitStack() as stack:
                    workers = {}
                    turns = [(job, name) for job in jobs for name in order * TURNS.get(job, 1)]
                    for job, name in turns:
                        if name not in workers:
                            workers[name] = stack.enter_context(start(name, provider))
                        milliseconds, megabytes = workers[name](
                            job, JOBS[job][0], SECONDS / TURNS.get(job, 1)
                        )
                        samples[provider, job][name].append(milliseconds)
                        if job == "start":
                            samples[provider, "memory"][name].append(megabytes)
    return {cell: {name: median(each) for name, each in row.items()} for cell, row in samples.items()}


def ratio(row, others):
    """The best of the others over modelhook, or None if either side was not run."""
    figures = [row[name] for name in others if name in row]
    return min(figures) / row["modelhook"] if figures and "modelhook" in row else None


def print_results(results, contenders, provider):
    rows = []
    for job, label in LABELS.items():
        if row := results.get((provider, job)):
            ratios = [f"{each:.1f}x" if each else "" for each in (ratio(row, PEERS), ratio(row, ["sdk"]))]
            rows.append([label, *(row[name] for name in contenders), *ratios])
    head = ["Job", *map(CONTENDERS.get, contenders), "Best peer / modelhook", "SDK / modelhook"]
    print_table(f"{provider.title()}: client CPU in ms", head, rows)


def speed_targets(results):
    def ratios(others, jobs=JOBS):
        found = {cell: ratio(row, others) for cell, row in results.items() if cell[1] in jobs}
        return {f"{provider.title()} {job}": each for (provider, job), each in found.items() if each}

    def each_cell(target, cells, passes):
        if cells:
            missed = ", ".join(f"{cell} {each:.2f}x" for cell, each in cells.items() if not passes(each))
            yield target, f"{min(cells.values()):.2f}x to {max(cells.values()):.2f}x", not missed, missed

    yield from each_cell("Every job at least 2x better than the best peer", ratios(PEERS), lambda x: x >= 2)
    if ratios(PEERS):
        mean = geometric_mean(ratios(PEERS).values())
        yield "5x better as a geometric mean", f"{mean:.2f}x", mean >= 5, ""
    yield from each_cell("No job slower than the vendor's SDK", ratios(["sdk"]), lambda x: x >= 1)
    yield from each_cell("Peak memory under half the best peer's", ratios(PEERS, ["memory"]), lambda x: x > 2)
    yield from each_cell("Sync costs at most 1.2x async", ratios(["sync"]), lambda x: x <= 1.2)


def footprint_targets(repeats):
    ours = [rig.program("modelhook", "modelhook"), "--help"]
    click = [rig.program("modelhook"), "-c", "import click"]
    pairs = [
        (rig.command(ours, rig.VARIABLES, "Usage"), rig.command(click, rig.VARIABLES))
        for _ in range(3 * repeats)
    ]
    ours, click = map(median, zip(*pairs, strict=True))
    measured = f"{ours / click:.2f}x: {figure(ours)} ms against {figure(click)}"
    yield "`modelhook --help` under 2x `import click`", measured, ours < 2 * click, ""
    rig.install("modelhook-ollama")
    for name, (label, limit) in SIZES.items():
        size, compiled = rig.megabytes(name, bytecode=False), rig.megabytes(name, bytecode=True)
        yield f"{label} under {limit} MB", f"{size:.1f} MB ({compiled:.1f} with bytecode)", size < limit, ""


def print_environments(names):
    rows = []
    for name in names:
        wanted = {str(each).partition("[")[0] for each in rig.PACKAGES[name]} | {"modelhook"}
        found = distributions(path=[str(rig.libraries(name))])
        versions = sorted(f"{each.name} {each.version}" for each in found if each.name in wanted)
        sizes = [rig.megabytes(name, bytecode) for bytecode in (False, True)]
        rows.append([CONTENDERS[name], ", ".join(versions), *sizes])
    print_table("Environments, with both providers", ["Contender", "Versions", "MB", "With bytecode"], rows)


def main(contenders, jobs, providers, repeats):
    environments = dict.fromkeys(map(environment, contenders))
    for name in environments:
        rig.install(name)
    results = measure(contenders, [job for job in JOBS if job in jobs], providers, repeats)
    for provider in providers:
        print_results(results, contenders, provider)
    targets = list(speed_targets(results))
    if "footprint" in jobs and "modelhook" in environments:
        targets += footprint_targets(repeats)
        print_environments(environments)
    rows = [
        [target, measured, "met" if met else f"**missed** {where}".strip()]
        for target, measured, met, where in targets
    ]
    print_table("Targets", ["Target", "Measured", "Result"], rows)
