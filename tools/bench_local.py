"""Times FileSearch on many small files: building the index, then queries, each of which checks every file."""

import argparse
import itertools
import random
import statistics
import string
import tempfile
import time
from pathlib import Path

from modelhook_local import FileSearch

FORMS = {".txt": "{}", ".md": "# Notes\n\n{}", ".html": "<html><body><p>{}</p></body></html>"}


def report(job, work, inputs):
    times = []
    for each in inputs:
        start, cpu = time.perf_counter(), time.process_time()
        work(each)
        times.append((time.perf_counter() - start, time.process_time() - cpu))
    wall, cpu = (1000 * statistics.median(column) for column in zip(*times, strict=True))
    print(f"{job:20} median {wall:8.1f} ms, fastest {1000 * min(times)[0]:8.1f} ms, own CPU {cpu:8.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    count = parser.parse_args().files
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(30_000)]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length):
        return " ".join(chance.choices(words, cum_weights=zipf, k=length))

    with tempfile.TemporaryDirectory() as scratch:
        folder, saved = Path(scratch, "files"), Path(scratch, "index.db")
        for number, (suffix, form) in zip(range(count), itertools.cycle(FORMS.items())):
            file = folder / str(number // 100) / f"{number}{suffix}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(form.format(text(120)))

        def edit_and_query(query):
            file.write_text(query)
            search.search(query)

        search = FileSearch(folder, index=saved)
        report(f"Index {count:,} files", FileSearch.refresh, [search])
        report("Reopen the index", FileSearch.refresh, [FileSearch(folder, index=saved)])
        report("Check every file", FileSearch.refresh, [search] * 50)
        report("Query", search.search, [text(6) for _ in range(50)])
        report("Edit, then query", edit_and_query, [text(6) for _ in range(50)])


if __name__ == "__main__":
    main()
