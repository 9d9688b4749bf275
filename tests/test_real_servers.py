"""OpenAI's and Anthropic's protocols on a real Ollama and a real llama.cpp.

The model makes about 20 tokens a second, so prompts and limits are short. The tests share one file, and so
one worker and one llama-server.
"""

import json
from typing import Annotated

import httpx2
import pytest
from ollama_server import CHAT, EMBEDDING
from pydantic import BaseModel, Field

import modelhook
import modelhook_anthropic
import modelhook_ollama
import modelhook_openai
from modelhook import Capabilities, Retry
from modelhook.testing import ModelConformance

ONE_CALL = {"temperature": 0, "max_output_tokens": 28}
ONE_TOKEN = {"max_output_tokens": 1}


def defined(root, api, key=None, **capabilities):
    can = Capabilities(media=False, embed=False, rerank=False, **capabilities)
    options = {"api_key": key, "registry": modelhook.Registry()}
    if api == "messages":
        return modelhook_anthropic.define_model(CHAT, can, base_url=root, **options)
    return modelhook_openai.define_model(CHAT, can, base_url=f"{root}/v1", api=api, **options)


class Kit(ModelConformance):
    __test__ = False
    tool_prompt = "What is the weather in Paris?"

    @pytest.fixture(autouse=True)
    def _limit(self, request):
        """Only a tool call and a JSON answer must come whole."""
        whole = request.node.name in ("test_tool_calls", "test_tool_choice", "test_output_schema")
        self.config = {"temperature": 0, "max_output_tokens": 48 if whole else 4}

    def connect(self, url, key):
        return defined(url, self.api, key)


class TestResponsesOnOllama(Kit):
    __test__, api = True, "responses"

    @pytest.fixture
    def model(self, real_ollama):
        return defined(real_ollama, self.api, server_tools=False)


class TestMessagesOnOllama(Kit):
    __test__, api = True, "messages"

    @pytest.fixture
    def model(self, real_ollama):
        return defined(real_ollama, self.api, tool_choice=False)  # Ollama cannot force a call


class TestChatOnLlamaCpp(Kit):
    __test__, api = True, "chat"

    @pytest.fixture
    def model(self, real_llama_cpp):
        return defined(real_llama_cpp, self.api)


class TestMessagesOnLlamaCpp(TestChatOnLlamaCpp):
    api = "messages"


WEATHER = {"Oslo": "Snow, -7 °C", "Rome": "Sunny, 31 °C", "Lima": "Fog, 14 °C", "Cairo": "Windy, 26 °C"}


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return WEATHER[city]


def strings(value):
    """Every string in a JSON value."""
    if isinstance(value, dict | list):
        return [
            each for item in (value.values() if isinstance(value, dict) else value) for each in strings(item)
        ]
    return [value] if isinstance(value, str) else []


@pytest.mark.timeout(900)  # eight requests, which may each wait behind those of other tests
async def test_one_conversation_with_a_tool_passes_through_four_protocols(real_ollama):
    sent = []

    async def note(request):
        sent.append((request.url.path, json.loads(await request.aread() or "{}")))

    async with httpx2.AsyncClient(event_hooks={"request": [note]}, timeout=None, trust_env=False) as client:

        def at(path=""):
            return {"base_url": real_ollama + path, "http_client": client, "registry": modelhook.Registry()}

        native = modelhook.Registry()
        modelhook_ollama.init(modelhook_ollama.Config(real_ollama, http_client=client), registry=native)
        models = {
            "/api/chat": modelhook_ollama.model(CHAT, registry=native),
            "/v1/messages": modelhook_anthropic.define_model(CHAT, **at()),
            "/v1/responses": modelhook_openai.define_model(CHAT, api="responses", **at("/v1")),
            "/v1/chat/completions": modelhook_openai.define_model(CHAT, api="chat", **at("/v1")),
        }
        history, read = [], 0
        for (path, model), city in zip(models.items(), WEATHER, strict=True):
            reply = await modelhook.agenerate(
                model,
                f"What is the weather in {city}?",
                messages=history,
                tools=[get_weather],
                config=ONE_CALL,
            )
            assert reply.cost == 0
            assert reply.messages[: len(history)] == history
            [result] = reply.messages[-2].tool_results
            assert result.content == WEATHER[city]
            assert reply.spent[0].input_tokens > read  # the server read all that came before
            read = reply.spent[-1].input_tokens

            last_path, body = sent[-1]
            on_the_wire = strings(body)
            assert last_path == path
            for message in reply.messages[:-1]:
                assert not message.text or message.text in on_the_wire
                for each in message.tool_results:
                    assert each.content in on_the_wire
                for call in message.tool_calls:
                    assert on_the_wire.count(call.id) == 2  # on the call and on its result
                    assert {call.arguments["city"], modelhook.dump_json(call.arguments)} & set(on_the_wire)
            history = modelhook.load_messages(modelhook.dump_messages(reply.messages))
            assert history == reply.messages

    assert [each.role for each in history] == ["user", "model", "tool", "model"] * 4


class Ticket(BaseModel):
    code: Annotated[str, Field(pattern=r"\w+", max_length=5000)]


def test_responses_on_llama_cpp_follow_a_schema_that_would_break_it(real_llama_cpp):
    reply = modelhook.generate(
        defined(real_llama_cpp, "responses"), "My ticket is AB12.", output=Ticket, config=ONE_CALL
    )
    assert (bool(reply.output.code), reply.cost) == (True, 0)


@pytest.mark.parametrize("server", ["real_ollama", "real_llama_cpp"])
def test_a_built_in_tool_that_the_server_would_ignore_is_refused(request, server):
    model = defined(request.getfixturevalue(server), "responses")
    with pytest.raises(modelhook.UnsupportedError, match="no built-in web_search"):
        modelhook.generate(model, "Hi", tools=["web_search"], config=ONE_TOKEN)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_llama_cpp_reports_an_overflow(real_llama_cpp, api):
    with pytest.raises(modelhook.ContextLengthError):  # before it reads any of it
        modelhook.generate(defined(real_llama_cpp, api), "word " * 3000, middleware=[Retry(1)])


def test_llama_cpp_counts_tokens_beforehand_and_costs_nothing(real_llama_cpp):
    model = defined(real_llama_cpp, "messages")
    reply = modelhook.generate(model, "Hi", config=ONE_TOKEN)
    assert (modelhook_anthropic.count_tokens(model, "Hi"), reply.cost) == (reply.usage.input_tokens, 0)


@pytest.mark.parametrize("prefix", ["openai", "anthropic"])
def test_the_environment_leads_to_the_server_and_its_models(real_ollama, monkeypatch, prefix):
    monkeypatch.setenv(f"{prefix.upper()}_BASE_URL", f"{real_ollama}/v1")
    listed = modelhook.run_sync(modelhook.Registry().list_models(prefix))
    assert f"{CHAT}:latest" in [each.name for each in listed]
    with pytest.raises(modelhook.NotFoundError, match="absent"):
        modelhook.generate(f"{prefix}/absent", "Hi")


def test_ollama_embeds_in_the_protocol_of_openai(real_ollama, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{real_ollama}/v1")
    vectors = modelhook.embed(f"openai/{EMBEDDING}", ["a", "b"], config={"dimensions": 16})
    assert list(map(len, vectors)) == [16, 16]
    assert vectors.usage.input_tokens > 0
