"""The conformance kit on the real Ollama's /v1."""

import pytest

import modelhook
import modelhook_openai
from modelhook import Capabilities
from modelhook.testing import ModelConformance


def defined(name, url, key=None, **capabilities):
    can = Capabilities(**capabilities)
    return modelhook_openai.define_model(name, can, base_url=url, api_key=key, registry=modelhook.Registry())


class TestChat(ModelConformance):
    config = {"temperature": 0, "max_output_tokens": 48}  # noqa: RUF012
    # The tiny model garbles most unforced calls, and Ollama cannot force one.
    tool_prompt = "The city is Paris. Give the name and arguments of the function to call."

    @pytest.fixture
    def model(self, real_ollama):
        return defined("smol360", f"{real_ollama}/v1", media=False, tool_choice=False)

    def connect(self, url, key):
        return defined("any", url, key)

    def test_embeddings(self, real_ollama):
        self._model = defined("all-minilm", f"{real_ollama}/v1")
        super().test_embeddings()


def test_the_environment_leads_to_the_server_and_its_models(real_ollama, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{real_ollama}/v1")
    assert "smol360:latest" in [
        each.name for each in modelhook.run_sync(modelhook.Registry().list_models("openai"))
    ]
    vectors = modelhook.embed("openai/all-minilm", ["a", "b"], config={"dimensions": 16})
    assert list(map(len, vectors)) == [16, 16]


def test_an_output_that_is_no_object(real_ollama):
    model = defined("smol360", f"{real_ollama}/v1")
    assert (
        type(modelhook.generate(model, "Is ice cold?", output=bool, config={"temperature": 0}).output) is bool
    )


def test_a_missing_model_is_not_found(real_ollama):
    with pytest.raises(modelhook.NotFoundError, match="absent"):
        modelhook.generate(defined("absent", f"{real_ollama}/v1"), "Hi")
