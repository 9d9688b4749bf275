"""The tables of a comparison, and its targets."""

from importlib.metadata import distributions
from statistics import geometric_mean

import chart
import rig
from compare import CONTENDERS, FRAMEWORKS, JOBS, PROTOCOLS, RUST, SDKS

LABELS = {job: label for job, (_, label) in JOBS.items()} | {"memory": "Peak memory at first reply, MB"}
WARM = ["short", "history", "tools", "typed", "stream", "many"]
ALL_FRAMEWORKS, ONE_FRAMEWORK = ["gemini", "ollama"], ["chat", "responses", "anthropic"]
# What is promised, against whom, in which protocols and jobs, and the least ratio that keeps the promise.
TARGETS = [
    ("Warm async jobs: 2.5x the best framework", FRAMEWORKS, ALL_FRAMEWORKS, [*WARM, "paced"], 2.5),
    ("Warm async jobs, other protocols: 3x Pydantic AI", FRAMEWORKS, ONE_FRAMEWORK, [*WARM, "paced"], 3),
    ("Warm async jobs: no slower than the SDK", SDKS, PROTOCOLS, [*WARM, "paced"], 1),
    ("Start: 2.5x the best framework", FRAMEWORKS, PROTOCOLS, ["start"], 2.5),
    ("Start: at most 1.1 times the SDK's cost (0.91x)", SDKS, PROTOCOLS, ["start"], 1 / 1.1),
    ("Streams: ahead of both Rust clients", RUST, ["chat"], ["stream", "paced"], 1),
]


def ratio(row, others):
    """The best of the others over modelhook, or None if either side was not run."""
    figures = [row[name] for name in others if name in row]
    return min(figures) / row["modelhook"] if figures and "modelhook" in row else None


def ratios(results, others, protocols, jobs):
    return {
        f"{PROTOCOLS[protocol][0]}, {LABELS[job].lower()}": each
        for protocol in protocols
        for job in jobs
        if (each := ratio(results.get(protocol, {}).get(job, {}), others))
    }


def targets(results):
    for target, *cells, least in TARGETS:
        if found := ratios(results, *cells):
            missed = "; ".join(f"{cell}: {each:.2f}x" for cell, each in found.items() if each < least)
            measured = f"{min(found.values()):.2f}x to {max(found.values()):.2f}x"
            yield target, measured, f"**missed** on {missed}" if missed else "met"
    if found := ratios(results, FRAMEWORKS, ALL_FRAMEWORKS, ["start", *WARM]):
        mean = geometric_mean(found.values())
        target = f"6x the best framework, as a geometric mean of {len(found)} cells"
        yield target, f"{mean:.2f}x", "met" if mean >= 6 else "**missed**"


def print_results(results):
    for protocol, table in results.items():
        names = [name for name in CONTENDERS if any(name in row for row in table.values())]
        rows = []
        for job, label in LABELS.items():
            if row := table.get(job):
                leads = [
                    f"{each:.1f}x" if each else "" for each in (ratio(row, FRAMEWORKS), ratio(row, SDKS))
                ]
                rows.append([label, *(row.get(name, "") for name in names), *leads])
        head = ["CPU ms", *map(CONTENDERS.get, names), "Best framework / modelhook", "Best SDK / modelhook"]
        rig.print_table(PROTOCOLS[protocol][0], head, rows)
    rig.print_table("Targets", ["Target", "Measured", "Result"], targets(results))


def print_environments():
    rig.install("smallest")
    rows = []
    for name, label in (CONTENDERS | {"smallest": "modelhook, core and Ollama alone"}).items():
        if (rig.HOME / name).exists():
            wanted = {each.partition("[")[0] for each in rig.PEERS.get(name, ["modelhook"])}
            found = distributions(path=[str(rig.libraries(name))])
            versions = sorted(f"{each.name} {each.version}" for each in found if each.name in wanted)
            rows.append([label, ", ".join(versions), rig.megabytes(name)])
    rig.print_table("Environments", ["Contender", "Versions", "MB"], rows)


def publish(results):
    print_results(results)
    print_environments()
    panels = {
        PROTOCOLS[protocol][0]: {
            LABELS[job]: {CONTENDERS[name]: ratio(row, [name]) for name in [*FRAMEWORKS, "sdk"]}
            | {"SDK": ratio(row, SDKS)}
            for job, row in results[protocol].items()
            if job in ("start", *WARM, "paced")
        }
        for protocol in ALL_FRAMEWORKS
    }
    (rig.HERE.parent.parent / "docs" / "performance.svg").write_text(chart.draw(panels))
