"""modelhook alone, in each calling style, at a usual size and at ten times it."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import jobs
import rig

LIBRARY = ["async", "sync", "astream", "stream"]
STYLES = [*LIBRARY, "cli"]
JOBS = {
    "history": (200, "Messages", STYLES),
    "tools": (20, "Tools", STYLES),
    "stream": (10_000, "Chunks", ["astream", "stream", "cli"]),
    "partial": (1000, "Items in a streamed object", ["astream", "stream"]),
    "media": (5, "MB of media", STYLES),
    "loop": (10, "Rounds of tool calls", STYLES),
    "embed": (1000, "Embeddings", ["async", "sync", "cli"]),
    "many": (500, "Calls in tasks, or in a batch", ["async", "sync"]),
    "threads": (500, "Calls on 100 threads", ["sync"]),
    "start": (5, "Installed plugins, from process start", ["async", "sync", "cli"]),
    "calls": (1000, "Tool calls in one turn", LIBRARY),
    "on_change": (1000, "The same, with `on_change`", LIBRARY),
    "approvals": (100, "Calls paused, approved and resumed", LIBRARY),
    "agents": (100, "Agents in one turn, each with a tool", LIBRARY),
    "budget": (20, "Turns under a `Budget`", LIBRARY),
    "chat": (1000, "Messages before a `Chat` turn", ["async", "sync"]),
    "compact": (1000, "Messages under `Compact`, summarised before", LIBRARY),
    "save": (1000, "Messages saved and loaded", ["sync"]),
}


def add_plugins(folder, count):
    """Installs plugins that fail if they are imported, since nothing asks for them."""
    for n in range(count):
        (info := folder / f"plugin{n}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: plugin{n}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[modelhook]\nplugin{n} = plugin{n}\n")
        (folder / f"plugin{n}.py").write_text("import os\nos._exit(1)\n")


def run_cli(job, size, protocol, variables, folder):
    from clients import modelhook as client

    program, shape = rig.program("modelhook", "modelhook"), jobs.shape(job, size)
    if job == "embed":
        arguments = [program, "embed", "--lines", "-m", jobs.EMBEDDERS[protocol]]
        return rig.command(arguments, variables, json.dumps(jobs.VECTOR[-1]), "\n".join(jobs.texts(size)))
    arguments = [program, "run", "-m", jobs.MODELS[protocol], "--max-turns", "101", jobs.prompt(job, size)]
    if shape.messages:
        (folder / "chat.json").write_text(client.modelhook.dump_messages(jobs.conversation(client, size)))
        arguments += ["--chat", folder / "chat.json"]
    if shape.media_bytes:
        (folder / "image.png").write_bytes(jobs.image(size))
        arguments += ["--attach", folder / "image.png"]
    if shape.tools:
        (folder / "tools.py").write_text(
            f"import jobs\ntools = {{each.__name__: each for each in jobs.functions({shape.tools})}}\n"
            "globals().update(tools, __all__=list(tools))\n"
        )
        arguments += ["--tool", folder / "tools.py"]
        variables = variables | {"PYTHONPATH": str(rig.HERE), "BENCH_STYLE": "sync"}
    return rig.command(arguments, variables, jobs.answer(job, size))


def measure(job, size, style, protocol, variables):
    with tempfile.TemporaryDirectory() as folder:
        if job == "start":
            add_plugins(Path(folder), size)
            variables = variables | {"PYTHONPATH": folder}
        if style == "cli":
            return run_cli(job, size, protocol, variables, Path(folder))
        with rig.worker("modelhook", variables, style) as run:
            return run(job, size)[0]


def main(styles, chosen, protocol, repeats):
    def cell(job, style):
        size, _, applies = JOBS[job]
        if style not in applies:
            return ""
        pairs = [
            [measure(job, each, style, protocol, variables[protocol]) for each in (size, 10 * size)]
            for _ in range(repeats)
        ]
        usual, large = map(median, zip(*pairs, strict=True))
        return f"{rig.figure(usual)} → {rig.figure(large)} ({large / usual:.1f}x)"

    rig.install("modelhook")
    with rig.server() as variables:
        rows = []
        for job in chosen:
            print(job, file=sys.stderr)
            size, label, _ = JOBS[job]
            rows.append([f"{label}: {size:,} → {10 * size:,}", *(cell(job, each) for each in styles)])
        rig.print_table("CPU ms, and its growth", ["Job", *styles], rows)
        with rig.worker("modelhook", variables[protocol]) as run:
            pairs = [(run("observing", 1000)[0], run("short", 1)[0] * 1000) for _ in range(repeats)]
        idle, call = map(median, zip(*pairs, strict=True))
        print(f"\nWith no observer, their machinery takes {idle:.1f} µs: {idle / call:.1%} of a short call.")
