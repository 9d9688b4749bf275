import subprocess

import pytest

import modelhook
from modelhook_mock import scripted


@pytest.fixture
def use():
    """Has a scripted model make one call. Returns the tool's result and the reply."""

    def use(tool, name, arguments, prompt="Go.", call=modelhook.generate, **options):
        reply = call(scripted(modelhook.ToolCall(name, arguments), "Done."), prompt, tools=[tool], **options)
        made, result = reply.parts[:2]
        assert made == modelhook.ServerToolCall(name, arguments, result.id)
        assert isinstance(result, modelhook.ServerToolResult)
        return result, reply

    return use


@pytest.fixture
def processes(monkeypatch):
    """The processes that the test starts."""
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


@pytest.fixture
def watched(monkeypatch):
    """Has even one file watched, as a thousand are."""
    monkeypatch.setattr("modelhook_local._files.scan._WORTH_WATCHING", 1)
