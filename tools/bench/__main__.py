"""Measures the client's CPU time against a loopback server, and prints Markdown. See docs/performance.md."""

import argparse
import subprocess
import sys

import compare
import rig
import wide

if sys.argv[1:2] in (["live"], ["local"], ["anthropic"], ["openai"]):
    sys.exit(subprocess.call([sys.executable, rig.HERE.parent / f"bench_{sys.argv[1]}.py", *sys.argv[2:]]))

parser = argparse.ArgumentParser("tools/dev bench", description=__doc__)
suites = parser.add_subparsers(dest="suite")
wide_parser = suites.add_parser("wide", help="modelhook alone, at the usual size and at ten times it")
suites.add_parser("live", help="live audio")
suites.add_parser("local", help="file search")
suites.add_parser("anthropic", help="the Messages API, beside its SDK")
suites.add_parser("openai", help="Responses and chat completions, beside OpenAI's SDK")


def add_options(parser, repeats, **lists):
    for name, choices in {**lists, "providers": ["gemini", "ollama"]}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--repeats", type=int, default=repeats, help=f"default: {repeats}")


add_options(parser, 5, contenders=compare.CONTENDERS, jobs=[*compare.JOBS, "footprint"])
add_options(wide_parser, 3, styles=wide.STYLES, jobs=wide.JOBS)
given = parser.parse_args()
if given.repeats < 1:
    parser.error("--repeats must be at least 1")
if given.suite == "wide":
    wide.main(given.styles, given.jobs, given.providers, given.repeats)
else:
    compare.main(given.contenders, given.jobs, given.providers, given.repeats)
