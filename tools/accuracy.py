"""Scores tool calls on a real Ollama, beside the plain `ollama` client on the same model.

Each line of CASES has a `prompt`, its `tools` and the `expected` call, or null where no call is right.
"""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ollama
import ollama_server

import modelhook
import modelhook_ollama

Case = dict[str, Any]
Calls = list[tuple[str, dict[str, Any]]]

MOST_TOKENS = 120
KINDS = ("One tool", "Several tools", "No call is right")


def plain(client: ollama.Client, model: str, case: Case) -> Calls:
    reply = client.chat(
        model,
        [{"role": "user", "content": case["prompt"]}],
        tools=[{"type": "function", "function": tool} for tool in case["tools"]],
        options={"temperature": 0, "num_predict": MOST_TOKENS},
    )
    return [(call.function.name, dict(call.function.arguments)) for call in reply.message.tool_calls or ()]


def ours(choice: str, model: modelhook.Model, case: Case) -> Calls:
    reply = modelhook.generate(
        model,
        case["prompt"],
        tools=[modelhook.Tool(**tool) for tool in case["tools"]],
        tool_choice=choice,
        run_tools=False,
        config={"temperature": 0, "max_output_tokens": MOST_TOKENS},
    )
    return [(call.name, call.arguments) for call in reply.tool_calls]


def is_right(calls: Calls, expected: Case | None) -> bool:
    """Exactly one call with the right name and no wrong or extra argument, or none where none is expected."""
    if expected is None:
        return not calls
    return [name for name, _ in calls] == [expected["name"]] and _matches(calls[0][1], expected["arguments"])


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):  # the accepted values of each key, where "" lets it be left out
        accepted = {key: each if isinstance(each, list) else [each] for key, each in wanted.items()}
        return (
            isinstance(value, dict)
            and all(key in value or "" in each for key, each in accepted.items())
            and all(any(_matches(value[key], each) for each in accepted.get(key, ())) for key in value)
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_matches, value, wanted))
    return isinstance(value, bool) == isinstance(wanted, bool) and bool(_loose(value) == _loose(wanted))


def _loose(value: Any) -> Any:
    return re.sub(r"[ ,./\-_*^]", "", value).lower() if isinstance(value, str) else value


def kind_of(case: Case) -> str:
    return KINDS[2 if case["expected"] is None else len(case["tools"]) > 1]


def score(methods: dict[str, Callable[[Case], Calls]], cases: list[Case]) -> str:
    """A Markdown table. Each result also goes to standard error, as a line of JSON. An error is wrong."""
    asked: Counter[tuple[str, str]] = Counter()
    right: Counter[tuple[str, str]] = Counter()
    for case in cases:
        for name, method in methods.items():
            if name == "required" and case["expected"] is None:
                continue
            result: dict[str, Any] = {"id": case["id"], "method": name, "right": False}
            try:
                result["calls"] = method(case)
                result["right"] = is_right(result["calls"], case["expected"])
            except (modelhook.ReplyError, ollama.ResponseError) as error:
                result["error"] = str(error)
            print(json.dumps(result), file=sys.stderr, flush=True)
            asked[name, kind_of(case)] += 1
            right[name, kind_of(case)] += result["right"]
    rows = [["Method", *KINDS], ["---"] * 4]
    for name in methods:
        counts = [(right[name, kind], asked[name, kind]) for kind in KINDS]
        rows.append([name, *(f"{good} of {total}" if total else "" for good, total in counts)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev accuracy", description=__doc__)
    parser.add_argument("--cases", type=Path, required=True, help="a JSON Lines file")
    parser.add_argument("--model", default=ollama_server.CHAT)
    parser.add_argument("--host", default=ollama_server.URL, help="default: that of `tools/dev ollama`")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="score only every Nth case")
    parser.add_argument("--methods", nargs="+", choices=["plain", "auto", "required"])
    options = parser.parse_args()
    config = modelhook_ollama.Config(options.host)
    registry = modelhook.Registry()
    modelhook_ollama.init(config, registry=registry)
    model = modelhook_ollama.model(options.model, registry=registry)
    try:
        lines = options.cases.read_text(encoding="utf-8-sig").splitlines()
        cases = [json.loads(line) for line in lines if line.strip()][:: options.every]
        with ollama.Client(config.host, trust_env=False) as client:
            methods: dict[str, Callable[[Case], Calls]] = {
                "plain": partial(plain, client, options.model),
                "auto": partial(ours, "auto", model),
                "required": partial(ours, "required", model),
            }
            print(score({name: methods[name] for name in options.methods or methods}, cases))
    except (OSError, ValueError, modelhook.ModelhookError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
