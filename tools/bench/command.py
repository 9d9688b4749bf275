"""The command's CPU time and memory: its start beside llm's, and batches. The docs quote both.

Each program is installed alone, and asks a stand-in for OpenAI on the loopback address.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import jobs
import rig

PACKAGES = rig.HERE.parent.parent / "packages"
OURS = [path for name in ("core", "cli", "mock", "openai", "history") if (path := PACKAGES / name).exists()]
MODEL, PROMPT, REPEATS = "gpt-4o-mini", jobs.prompt("short", 1), 7


def installed(folder, name, packages):
    rig.uv("venv", "--python", sys.executable, folder / name)
    rig.uv("pip", "install", "--python", folder / name, "--compile-bytecode", *packages)
    return folder / name / "bin" / name


def starts(ours, llm, variables):
    def median(*commands):
        rounds = [
            [rig.command(each, variables, jobs.answer("short", 1)) for each in commands]
            for _ in range(REPEATS)
        ]
        mine, theirs = map(statistics.median, zip(*rounds, strict=True))
        return mine, theirs, theirs / mine

    rig.command([ours, "config", "set", "model", f"openai/{MODEL}"], variables)
    rows = [["History off", *median([ours, PROMPT], [llm, "-m", MODEL, "--no-log", PROMPT])]]
    if (PACKAGES / "history").exists():
        rig.command([ours, "history", "on"], variables)
        rows.append(["History on", *median([ours, PROMPT], [llm, "-m", MODEL, PROMPT])])
        rig.command([ours, "history", "off"], variables)
    rig.print_table("Start to first reply, CPU ms", ["", "modelhook", "llm", "Ratio"], rows)


def batches(ours, folder, variables):
    def run(source, output):
        arguments = [ours, "batch", "-m", "mock/echo", source, "-o", output]
        with subprocess.Popen(arguments, cwd=folder, env=variables, stderr=subprocess.DEVNULL) as process:
            _, status, used = os.wait4(process.pid, 0)
        assert status == 0
        return used.ru_maxrss / 1024, used.ru_utime + used.ru_stime

    rows = []
    for count in 1_000, 100_000:
        lines = (f"{n},The soup was cold and the staff were slow on visit {n}" for n in range(count))
        (folder / "in.csv").write_text("id,prompt\n" + "\n".join(lines))
        for source, output in ("in.csv", f"{count}.jsonl"), ("in.csv", f"{count}.xlsx"):
            rows.append([f"{count:,}", Path(output).suffix, *run(source, output), run(source, output)[1]])
    rig.print_table("Batches", ["Rows", "Output", "Peak MiB", "CPU s", "CPU s to run again"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, rig.server() as providers:
        folder = Path(name)
        variables = providers["chat"] | {
            "MODELHOOK_HOME": f"{name}/ours",
            "LLM_USER_PATH": f"{name}/theirs",
        }
        ours = installed(folder, "modelhook", OURS)
        starts(ours, installed(folder, "llm", ["llm"]), variables)
        if "--batches" in sys.argv:
            batches(ours, folder, variables)
