import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "dask_batch.py"

pytestmark = pytest.mark.skipif(not find_spec("distributed"), reason="Dask is not installed.")


def test_the_example_brings_replies_and_errors_back_from_two_worker_processes():
    reviews = ['{"sentiment": "positive"}', "not JSON", '{"sentiment": "mixed"}'] * 4
    done = subprocess.run(
        [sys.executable, EXAMPLE, "mock/echo", *reviews],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    answers = [line.split(" -> ") for line in done.stdout.splitlines()]
    assert [review for review, _ in answers] == reviews
    assert [answer.split(" (")[0] for _, answer in answers] == [
        "positive",
        "mock/echo gave no valid output",
        "mixed",
    ] * 4
