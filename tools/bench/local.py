"""Times FileSearch on many files of one passage each, by words and by meaning, and then ToolSearch.

The embedder is a stand-in that gives random vectors, so a query's time is without a model's.
"""

import argparse
import itertools
import random
import statistics
import string
import tempfile
import time
from pathlib import Path

import numpy as np

import modelhook
from modelhook_local import FileSearch, ToolSearch
from modelhook_mock import scripted

FORMS = {".txt": "{}", ".md": "# Notes\n\n{}", ".html": "<html><body><p>{}</p></body></html>"}


def report(job, work, inputs):
    times = []
    for each in inputs:
        start, cpu = time.perf_counter(), time.process_time()
        work(each)
        times.append((time.perf_counter() - start, time.process_time() - cpu))
    wall, cpu = (1000 * statistics.median(column) for column in zip(*times, strict=True))
    print(f"{job:34} median {wall:8.1f} ms, fastest {1000 * min(times)[0]:8.1f} ms, own CPU {cpu:8.1f} ms")


def random_embedder(dimensions):
    chance = np.random.default_rng(0)

    async def embed(request):
        return chance.standard_normal((len(request.texts), dimensions)).tolist()

    can = modelhook.Capabilities(embed=True)
    return modelhook.define_model("bench", "random", embedder=modelhook.Embedder(embed), capabilities=can)


def time_files(folder, file, text, **options):
    def edit_and_query(query):
        file.write_text(query)
        search.search(query)

    def through_a_call(query):
        model = scripted(modelhook.ToolCall("file_search", {"query": query}), "Done.")
        modelhook.generate(model, query, tools=[search])

    search = FileSearch(folder, **options)
    report("Build the index", FileSearch.refresh, [search])
    search = FileSearch(folder, **options)
    report("Reopen the index", FileSearch.refresh, [search])
    report("Look at every file", FileSearch.refresh, [search] * 3)
    report("Query", search.search, [text(6) for _ in range(50)])
    report("Edit, then query", edit_and_query, [text(6) for _ in range(50)])
    report("A call with one search", through_a_call, [text(6) for _ in range(20)])


def time_tools(count, text):
    def schema():
        return {"type": "object", "properties": {text(1): {"description": text(8)} for _ in range(4)}}

    def call(prompt):
        modelhook.generate(scripted("Done."), prompt, tools=[search])

    search = ToolSearch([modelhook.Tool(f"tool_{number}", text(20), schema()) for number in range(count)])
    report(f"First call over {count:,} tools", call, [text(15)])
    report("A later call", call, [text(15) for _ in range(20)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--dimensions", type=int, default=384)
    options = parser.parse_args()
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(30_000)]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length):
        return " ".join(chance.choices(words, cum_weights=zipf, k=length))

    with tempfile.TemporaryDirectory() as scratch:
        folder, saved = Path(scratch, "files"), Path(scratch, "index.db")
        for number, (suffix, form) in zip(range(options.files), itertools.cycle(FORMS.items())):
            file = folder / str(number // 100) / f"{number}{suffix}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(form.format(text(120)))

        print(f"{options.files:,} files, by words")
        time_files(folder, file, text, index=saved)
        print(f"The same index, also by meaning in {options.dimensions} dimensions")
        time_files(folder, file, text, index=saved, embedder=random_embedder(options.dimensions))
    print("ToolSearch")
    for count in 200, 2000:
        time_tools(count, text)


if __name__ == "__main__":
    main()
