"""How long the page takes to show a large history, in Chromium. See docs/page.md."""

import argparse
import itertools
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import rig
from playwright.sync_api import sync_playwright

import modelhook
from modelhook_history import History

chance = random.Random(1)
WORDS = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 9))) for _ in range(30_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))  # as in real text
DAYS = 90


def text(words):
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=words))


async def answer(request):
    yield text(60)
    yield modelhook.Usage(30, 80)


FREE = modelhook.Capabilities(free=True)
MODELS = [modelhook.define_model("bench", name, answer, capabilities=FREE) for name in ("a", "b", "c")]


class Backdating(modelhook.Observer):
    seconds = 0

    def started(self, step):
        step.started_at -= self.seconds


def fill(path, calls):
    backdating = Backdating()
    with History(path) as history:
        for number in range(calls):
            backdating.seconds = DAYS * 86400 * (1 - number / calls)
            modelhook.generate(chance.choice(MODELS), text(20), middleware=[backdating, history])


def timed(page, url, place, *signs):
    """The median milliseconds from following a link until each of `signs` is on the page."""
    times = []
    for _ in range(7):
        page.goto(f"{url}/#/")
        page.locator(".composer").wait_for()
        times.append(page.evaluate(WATCH, [place, signs]))
    return [statistics.median(each) for each in zip(*times, strict=True)]


WATCH = """([place, signs]) => {
  const start = performance.now();
  location.hash = place;
  return Promise.all(signs.map(async (sign) => {
    while (!document.querySelector(sign)) await new Promise(requestAnimationFrame);
    return performance.now() - start;
  }));
}"""


def measure(path):
    sys.path.append(str(rig.HERE.parents[1] / "tests/support"))
    from serving import KEY, serving

    with serving(MODELS, store=path, history_key=KEY) as site, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{site.url}/#key={KEY}")
        for name, query in {
            "All calls": "",
            "Search for a rare word": f"text={WORDS[-1]}",
            "Search for the commonest word": f"text={WORDS[0]}",
            "One model of three": "model=bench/a",
            "A filter that nothing passes": "status=error",
        }.items():
            signs = ".results[aria-busy=false]", ".usage[aria-busy=false]"
            yield name, *timed(page, site.url, f"/history?{query}", *signs)
        newest = History(path).list()[0].id
        yield "One call", *timed(page, site.url, f"/history/{newest}", ".timeline"), ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser("tools/dev bench page", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--file", type=Path, help="keeps the history here, for the next run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = given.file or Path(folder, "history.db")
        if not path.exists():
            fill(path, given.calls)
        stored, start = sum(each.requests for each in History(path).usage()), time.process_time()
        rig.print_table(f"The page at {stored:,} calls, median ms", ["", "Calls", "Chart"], [*measure(path)])
        print(f"This process, with the server, took {time.process_time() - start:.1f} s of CPU.")
