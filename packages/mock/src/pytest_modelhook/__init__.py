"""The `modelhook_recording` fixture. Every pytest run loads this, so it imports modelhook only on use."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("modelhook").addoption(
        "--modelhook-record", action="store_true", help="call the real models, and replace their recordings"
    )


@pytest.fixture
def modelhook_recording(request: pytest.FixtureRequest) -> Iterator[Path]:
    """Records the test's model calls the first time that it passes, and replays them from then on."""
    from modelhook_mock._record import Recorder

    path = request.path.parent / "recordings" / request.path.stem / _file_name(request.node.nodeid)
    recorder = Recorder(path, again=request.config.getoption("--modelhook-record"))
    outcome = _Outcome()
    request.config.pluginmanager.register(outcome)
    with recorder.intercepting():
        yield path
    request.config.pluginmanager.unregister(outcome)
    if outcome.passed:
        recorder.finish()


class _Outcome:
    passed = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed = report.when == "call" and report.passed


def _file_name(node_id: str) -> str:
    name = node_id.partition("::")[2].replace("::", ".")
    safe = re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:80]
    if safe != name:  # parameters may differ only in letter case, or in what was replaced
        safe = f"{safe.rstrip('-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return f"{safe}.json"
