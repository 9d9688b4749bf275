"""Measures the client's CPU time against a loopback server, and prints Markdown. See docs/performance.md."""

import argparse
import subprocess
import sys

import compare
import report
import rig
import wide

# Each is a program of its own in this folder.
PROGRAMS = {
    "cache": "the response cache, and prompt files",
    "history": "the stored history",
    "live": "live audio",
    "local": "file and tool search",
    "command": "the command, beside llm",
    "serve": "the server, beside LiteLLM's proxy",
    "page": "the web page, on a large history",
}
if sys.argv[1:] and sys.argv[1] in PROGRAMS:
    sys.exit(subprocess.call([sys.executable, rig.HERE / f"{sys.argv[1]}.py", *sys.argv[2:]]))

parser = argparse.ArgumentParser("tools/dev bench", description=__doc__)
suites = parser.add_subparsers(dest="suite")
wide_parser = suites.add_parser("wide", help="modelhook alone, at the usual size and at ten times it")
suites.add_parser("report", help="prints the latest comparison again, and draws docs/performance.svg")
for name, subject in PROGRAMS.items():
    suites.add_parser(name, help=subject)


def add_options(parser, **lists):
    for name, choices in lists.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--repeats", type=int, default=3, help="default: 3")


add_options(parser, contenders=compare.CONTENDERS, jobs=compare.JOBS, protocols=compare.PROTOCOLS)
add_options(wide_parser, styles=wide.STYLES, jobs=wide.JOBS)
wide_parser.add_argument("--protocol", choices=["ollama", "gemini"], default="ollama")
given = parser.parse_args()
if given.repeats < 1:
    parser.error("--repeats must be at least 1")
if given.suite == "wide":
    wide.main(given.styles, given.jobs, given.protocol, given.repeats)
elif given.suite == "report":
    report.publish(compare.latest())
else:
    report.print_results(compare.measure(given.contenders, given.jobs, given.protocols, given.repeats))
