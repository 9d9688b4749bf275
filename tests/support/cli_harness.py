"""Runs the `modelhook` command: in this process, in another, or on a terminal."""

import os
import re
import select
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

import modelhook
from modelhook_cli import main

COMMAND = [sys.executable, "-m", "modelhook"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="Needs signals or a pseudo-terminal.")


def cli(*args, input=None):
    return CliRunner().invoke(main, list(map(str, args)), input=input, catch_exceptions=False)


def install(folder, name, entry_points):
    """Makes a package with these entry points visible to whoever has `folder` on the path."""
    info = folder / f"{name}-1.2.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(entry_points)


@pytest.fixture(autouse=True)
def site(tmp_path_factory, tmp_path, monkeypatch):
    """An empty working folder and registry, with the plugin `stage` installed."""
    folder = tmp_path_factory.mktemp("site")
    install(folder, "stage", "[modelhook]\nstage = cli_plugin\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), str(Path(__file__).parent)]))
    monkeypatch.setattr(modelhook.default_registry, "__dict__", vars(modelhook.Registry()))
    monkeypatch.setattr("gc.freeze", lambda: None)  # this process lives on
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):  # the command exports stored keys
        yield folder


@contextmanager
def started(*args, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *args], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 25
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)


class Terminal:
    def __init__(self, process, keyboard):
        self.process, self._keyboard, self._bytes, self._seen = process, keyboard, b"", 0

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        """All that was printed, without colours and cursor movements."""
        return re.sub(r"\x1b\[[?\d;]*[mhlKA]|\r", "", self.raw)

    def _read(self):
        with suppress(OSError):
            while select.select([self._keyboard], [], [], 0.02)[0] and (
                data := os.read(self._keyboard, 65536)
            ):
                self._bytes += data

    def expect(self, text):
        wait_until(lambda: self._read() or text in self.text[self._seen :])
        self._seen = self.text.index(text, self._seen) + len(text)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def finish(self):
        wait_until(lambda: self._read() or self.process.poll() is not None)
        self._read()
        return self.process.returncode


@contextmanager
def terminal(*args, **streams):
    import fcntl
    import termios

    keyboard, screen = os.openpty()
    options = {
        "env": os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "12", "PYTHONUTF8": "1"},
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
    }
    try:
        with started(
            *args, **dict.fromkeys(["stdin", "stdout", "stderr"], screen) | streams | options
        ) as run:
            yield Terminal(run, keyboard)
    finally:
        os.close(keyboard)
        os.close(screen)
