import pytest

from modelhook_llm import _provider


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(_provider, "_entries", {})
