"""Both protocols on a real Ollama and a real llama.cpp."""

from typing import Annotated

import pytest
from ollama_server import CHAT, EMBEDDING
from pydantic import BaseModel, Field

import modelhook
import modelhook_openai
from modelhook import Capabilities, Retry
from modelhook.testing import ModelConformance

STEADY = {"temperature": 0, "max_output_tokens": 48}


def defined(root, api, name=CHAT, key=None, **capabilities):
    can = Capabilities(**{"media": False, "embed": False, "rerank": False, **capabilities})
    where = {"base_url": f"{root}/v1", "api_key": key, "api": api}
    return modelhook_openai.define_model(name, can, registry=modelhook.Registry(), **where)


class TestResponsesOnOllama(ModelConformance):
    config = STEADY

    @pytest.fixture
    def model(self, real_ollama):
        return defined(real_ollama, "responses", server_tools=False)

    def connect(self, url, key):
        return defined(url, "responses", key=key)


class TestChatOnLlamaCpp(ModelConformance):
    config = STEADY

    @pytest.fixture
    def model(self, real_llama_cpp):
        return defined(real_llama_cpp, "chat")

    def connect(self, url, key):
        return defined(url, "chat", key=key)


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return "Snow"


class Ticket(BaseModel):
    code: Annotated[str, Field(pattern=r"\w+", max_length=5000)]


@pytest.mark.parametrize(("server", "api"), [("real_ollama", "chat"), ("real_llama_cpp", "responses")])
def test_the_other_protocol_runs_a_tool_for_nothing(request, server, api):
    model = defined(request.getfixturevalue(server), api)
    tool = modelhook.tool(get_weather, name="weather.get")
    with modelhook.stream(model, "What is the weather in Oslo?", tools=[tool], config=STEADY) as stream:
        list(stream)
    reply = stream.response
    assert [(each.name, each.content) for each in reply.messages[2].tool_results] == [("weather.get", "Snow")]
    assert "snow" in reply.text.lower()
    assert reply.usage.input_tokens > 0 == reply.cost


@pytest.mark.parametrize("server", ["real_ollama", "real_llama_cpp"])
def test_what_a_local_engine_would_ignore_is_forced_or_refused(request, server):
    root = request.getfixturevalue(server)
    options = {"tools": [modelhook.Tool("now")], "tool_choice": "now", "config": STEADY}
    assert modelhook.generate(defined(root, "chat"), "Say hi", **options).tool_calls[0].name == "now"
    with pytest.raises(modelhook.UnsupportedError, match="no built-in web_search"):
        modelhook.generate(
            defined(root, "responses"), "Hi", tools=["web_search"], config={"max_output_tokens": 1}
        )


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_llama_cpp_takes_an_output_with_a_pattern_and_says_where_it_stops(real_llama_cpp, api):
    model = defined(real_llama_cpp, api)
    assert modelhook.generate(model, "My ticket is AB12.", output=Ticket, config=STEADY).output.code
    assert (
        modelhook.generate(model, "Count to 20.", config={"max_output_tokens": 2}).finish_reason == "length"
    )
    with pytest.raises(modelhook.ContextLengthError):
        modelhook.generate(model, "word " * 3000, middleware=[Retry(1)])


def test_the_environment_leads_to_the_server_and_its_models(real_ollama, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{real_ollama}/v1")
    listed = modelhook.run_sync(modelhook.Registry().list_models("openai"))
    assert f"{CHAT}:latest" in [each.name for each in listed]
    vectors = modelhook.embed(f"openai/{EMBEDDING}", ["a", "b"], config={"dimensions": 16})
    assert list(map(len, vectors)) == [16, 16]
    assert vectors.usage.input_tokens > 0
    with pytest.raises(modelhook.NotFoundError, match="absent"):
        modelhook.generate("openai/absent", "Hi")
