"""Scores ToolSearch beside offering every tool, on a real Ollama. It prints a Markdown table.

CASES is the file that `tools/dev accuracy` takes. Every other case that expects a call was used to choose
ToolSearch's settings, and is left out. The small pool holds the right tools of the first 40 cases left.
"""

import argparse
import json
import sys
from pathlib import Path

import ollama_server
from accuracy import MOST_TOKENS, Case, is_right

import modelhook
import modelhook_ollama
from modelhook_local import ToolSearch


def held_out(cases: list[Case]) -> list[Case]:
    return [case for case in cases if case["expected"]][1::2]


def right_tool(case: Case) -> modelhook.Tool:
    return next(modelhook.Tool(**tool) for tool in case["tools"] if tool["name"] == case["expected"]["name"])


def pools(cases: list[Case], size: int) -> tuple[list[Case], list[modelhook.Tool], list[modelhook.Tool]]:
    """The cases to ask, their own tools, and every tool. Of two tools with one name, theirs is kept."""
    asked: dict[str, Case] = {}
    for case in held_out(cases):
        if len(asked) < size:
            asked.setdefault(case["expected"]["name"], case)
    small = {name: right_tool(case) for name, case in asked.items()}
    every = {tool["name"]: modelhook.Tool(**tool) for case in cases for tool in case["tools"]}
    return list(asked.values()), list(small.values()), list((every | small).values())


def row(method: str, model: modelhook.Model, tools: list[modelhook.ToolLike], cases: list[Case]) -> str:
    """Each result also goes to standard error, as a line of JSON. An error is wrong."""
    right = named = tokens = searches = 0
    for case in cases:
        calls = []
        try:
            reply = modelhook.generate(
                model,
                case["prompt"],
                tools=tools,
                max_turns=4,
                config={"temperature": 0, "max_output_tokens": MOST_TOKENS, "num_ctx": 8192},
            )
            calls = [(call.name, call.arguments) for call in reply.tool_calls]
            searches += any(isinstance(part, modelhook.ServerToolCall) for part in reply.parts)
            spent = reply.usage.input_tokens
        except (modelhook.ReplyError, modelhook.TurnLimitError) as error:
            spent = sum(usage.input_tokens for usage in error.spent)
        tokens += spent
        right += (passed := is_right(calls, case["expected"]))
        named += [name for name, _ in calls] == [case["expected"]["name"]]
        result = {"id": case["id"], "method": method, "right": passed, "tokens": spent, "calls": calls}
        print(json.dumps(result), file=sys.stderr, flush=True)
    return f"| {method} | {right} of {len(cases)} | {named} | {tokens / len(cases):,.0f} | {searches} |"


async def recall(tools: list[modelhook.Tool], cases: list[Case]) -> str:
    """How often the right tool is offered on the first turn, which needs no model."""
    search = ToolSearch(tools)
    listed = await search.list_tools()
    offers = [await search.offer(listed, [modelhook.Message.user(case["prompt"])]) for case in cases]
    hits = sum(right_tool(case) in offer for case, offer in zip(cases, offers, strict=True))
    mean = sum(len(offer) - 1 for offer in offers) / len(cases)
    return (
        f"Of {len(tools)} tools, {mean:.1f} are offered, with the right one in {hits} of {len(cases)} cases."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, required=True, help="a JSON Lines file")
    parser.add_argument("--model", default=ollama_server.CHAT)
    parser.add_argument("--host", default=ollama_server.URL, help="default: that of `tools/dev ollama`")
    parser.add_argument("--pool", type=int, default=40, help="how many cases, and tools in the small pool")
    parser.add_argument("--methods", nargs="*", choices=["all", "search", "large"], help="none: only recall")
    options = parser.parse_args()
    lines = options.cases.read_text(encoding="utf-8-sig").splitlines()
    cases, small, every = pools([json.loads(line) for line in lines if line.strip()], options.pool)
    for pool in small, every:
        print(modelhook.run_sync(recall(pool, cases)))
    modelhook_ollama.init(modelhook_ollama.Config(options.host))
    model = modelhook_ollama.model(options.model)
    methods: dict[str, tuple[str, list[modelhook.ToolLike]]] = {
        "all": (f"All {len(small)} tools", [*small]),
        "search": (f"`ToolSearch` over {len(small)}", [ToolSearch(small)]),
        "large": (f"`ToolSearch` over {len(every)}", [ToolSearch(every)]),
    }
    print("\n| Offered | Right calls | Right tool | Prompt tokens a case | Cases with a search |")
    print("|---|---|---|---|---|")
    for name in methods if options.methods is None else options.methods:
        print(row(methods[name][0], model, methods[name][1], cases), flush=True)


if __name__ == "__main__":
    main()
