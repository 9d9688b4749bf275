"""Has Gemini do a task on one web site, and asks you before each action that it flags.

python examples/computer_use.py https://en.wikipedia.org "Find the year in which Ada Lovelace was born."
"""

import argparse
from urllib.parse import urlsplit

import modelhook
from modelhook_browser import Browser
from modelhook_gemini import ComputerUse, safety_explanation


def ask(call: modelhook.ToolCall) -> bool:
    answer = input(f"{safety_explanation(call)!r} Allow this {call.name}? [y/N] ")
    return answer.strip().lower() in ("y", "yes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the first page; the browser stays on its host")
    parser.add_argument("task")
    parser.add_argument("--model", default="gemini/gemini-3.8-flash")
    parser.add_argument("--private", action="store_true", help="the site is on this machine or network")
    parser.add_argument("--show", action="store_true", help="show the browser's window")
    options = parser.parse_args()

    private = [urlsplit(options.url).netloc] if options.private else []
    with Browser(options.url, allow_private=private, headless=not options.show) as browser:
        tools = [ComputerUse(browser)]
        reply = modelhook.generate(options.model, options.task, tools=tools, approve=ask, max_turns=100)
    print("".join(each for each in reply.text if each.isprintable() or each in "\n\t"))  # pages can sway it


if __name__ == "__main__":
    main()
