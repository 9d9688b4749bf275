"""Real clients, through the server, on the real Ollama."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from ollama_server import CHAT, EMBEDDING
from serving import KEY, serving

import modelhook
import modelhook_openai
from modelhook import Capabilities, Citation, Thinking, ToolCall
from modelhook.testing import ModelConformance
from modelhook_mock import scripted
from modelhook_serve import ServedModel

QUESTION = "What is the weather in Oslo?"


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return "Snow"


def granite(**options):
    return ServedModel(f"ollama/{CHAT}", config={"temperature": 0, "max_output_tokens": 40}, **options)


@pytest.fixture
def site(real_ollama):
    guarded = modelhook.tool(confirm=True)(get_weather)
    asking = ToolCall("get_weather", {"city": "Oslo"})
    helper = modelhook.agent(
        scripted(["Looking.", asking], "Snow."), name="helper", description="?", tools=[guarded]
    )
    source = Citation("web", "Weather", "https://weather.example")
    desk = scripted([Thinking("Hm."), ToolCall("helper", {"task": "Look."})], ["It snows.", source])
    models = {
        "plain": granite(),
        "weather": granite(tools=[get_weather]),
        "guarded": granite(tools=[guarded]),
        "vectors": f"ollama/{EMBEDDING}",
        "desk": ServedModel(desk, tools=[helper]),
        "scripted": scripted([Thinking("Hm."), "Looking.", asking], "Snow."),
    }
    with serving(models) as running:
        yield running


def test_openais_client(site):
    asked = {"model": "weather", "messages": [{"role": "user", "content": QUESTION}]}
    *chunks, last = site.openai.chat.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    assert "snow" in "".join(each.choices[0].delta.content or "" for each in chunks).lower()
    assert last.usage.completion_tokens > 5
    assert "snow" in site.openai.responses.create(model="weather", input=QUESTION).output_text.lower()
    assert len(site.openai.embeddings.create(model="vectors", input="Snow").data[0].embedding) == 384


@pytest.mark.parametrize("api", ["OpenAIChatModel", "OpenAIResponsesModel"])
async def test_pydantic_ai(site, api):
    from openai import AsyncOpenAI
    from pydantic_ai import Agent
    from pydantic_ai.models import openai
    from pydantic_ai.providers.openai import OpenAIProvider

    async with AsyncOpenAI(base_url=f"{site.url}/v1", api_key=KEY) as client:
        agent = Agent(
            getattr(openai, api)("plain", provider=OpenAIProvider(openai_client=client)), tools=[get_weather]
        )
        assert "snow" in (await agent.run(QUESTION)).output.lower()


def test_the_ai_sdk(site, absent):
    folder = os.environ.get("MODELHOOK_NODE_CLIENTS")
    if not folder or not shutil.which("node"):
        absent("MODELHOOK_NODE_CLIENTS does not name a folder with the npm packages. .ci/run makes one.")
    script = (Path(__file__).parent / "node" / "client.mjs").read_text()
    command = ["node", "--input-type=module", "-", site.url, KEY]
    done = subprocess.run(
        command, input=script, cwd=folder, capture_output=True, encoding="utf-8", timeout=280
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    for parts in seen["real"], seen["agent"]:
        assert [each["output"] for each in parts if each["type"] == "tool-get_weather"] == ["Snow"]
        assert "snow" in [each["text"] for each in parts if each["type"] == "text"][-1].lower()
    assert {"reasoning", "data-agent", "source-url"} <= {each["type"] for each in seen["agent"]}
    for loop in seen["chat"], seen["responses"], seen["referring"]:
        assert loop["results"] == ["Snow"]
        assert "snow" in loop["text"].lower()


def our_plugin(site, name, api):
    can = Capabilities(media=False, embed=False, rerank=False, server_tools=False)
    where = {"base_url": f"{site.url}/v1", "api_key": KEY, "api": api}
    return modelhook_openai.define_model(name, can, registry=modelhook.Registry(), **where)


def test_our_plugin_on_responses(site):
    with modelhook.stream(our_plugin(site, "scripted", "responses"), QUESTION, tools=[get_weather]) as stream:
        assert "".join(chunk.text for chunk in stream) == "Looking.Snow."
    assert (
        "paris"
        in modelhook.generate(our_plugin(site, "plain", "responses"), "Capital of France?").text.lower()
    )


class TestOurPluginOnChat(ModelConformance):
    config = {"temperature": 0, "max_output_tokens": 40}  # noqa: RUF012

    @pytest.fixture
    def model(self, site):
        return our_plugin(site, "plain", "chat")
