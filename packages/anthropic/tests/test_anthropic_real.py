"""The conformance kit on the Messages API of a real Ollama and a real llama.cpp."""

import pytest
from ollama_server import CHAT

import modelhook
import modelhook_anthropic
from modelhook import Capabilities
from modelhook.testing import ModelConformance


def defined(name, url, key=None, **capabilities):
    can = Capabilities(**capabilities)
    return modelhook_anthropic.define_model(
        name, can, base_url=url, api_key=key, registry=modelhook.Registry()
    )


class TestOllama(ModelConformance):
    config = {"temperature": 0, "max_output_tokens": 48}  # noqa: RUF012

    @pytest.fixture
    def model(self, real_ollama):
        return defined(CHAT, real_ollama, media=False, tool_choice=False)  # Ollama cannot force a call

    def connect(self, url, key):
        return defined("claude-sonnet-4-6", url, key)


class TestLlamaCpp(ModelConformance):
    config = TestOllama.config

    @pytest.fixture
    def model(self, real_llama_cpp):
        return defined(CHAT, real_llama_cpp, media=False)


def test_ollama_lists_its_models_and_names_a_missing_one(real_ollama, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", real_ollama)
    served = modelhook.run_sync(modelhook.Registry().list_models("anthropic"))
    assert f"{CHAT}:latest" in [each.name for each in served]
    with pytest.raises(modelhook.NotFoundError, match="absent"):
        modelhook.generate("anthropic/absent", "Hi")


def test_llama_cpp_counts_tokens_costs_nothing_and_reports_an_overflow(real_llama_cpp):
    model = defined(CHAT, real_llama_cpp)
    reply = modelhook.generate(model, "Hi", config={"max_output_tokens": 2})
    assert (modelhook_anthropic.count_tokens(model, "Hi"), reply.cost) == (reply.usage.input_tokens, 0)
    with pytest.raises(modelhook.ContextLengthError):
        modelhook.generate(model, "word " * 40_000)
