"""The real llm-ollama, and llm's own OpenAI plugin, on the real Ollama."""

import gc
import json
from typing import Literal

import llm
import ollama_server
import pytest
from pydantic import BaseModel

import modelhook
from modelhook.testing import ModelConformance

# Both plugins make an HTTP client for each request, and leave it open.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

MODEL = f"llm/ollama/{ollama_server.CHAT}"


@pytest.fixture(autouse=True)
def _server(real_ollama):
    yield
    gc.collect()


class Order(BaseModel):
    status: Literal["lost", "shipped"]


def get_order_status(order_id: str) -> str:
    """Look up the status of an order."""
    return "shipped"


@pytest.fixture
def compatible(real_ollama, tmp_path, monkeypatch):
    monkeypatch.setenv("LLM_USER_PATH", str(tmp_path))
    entry = {"model_id": "near", "model_name": ollama_server.CHAT, "api_base": f"{real_ollama}/v1"}
    entry |= {"supports_tools": True, "supports_schema": True}
    (llm.user_dir() / "extra-openai-models.yaml").write_text(json.dumps([entry]))


@pytest.mark.usefixtures("compatible")
@pytest.mark.parametrize("model", [MODEL, "llm/near"])
def test_a_tool_runs_and_the_answer_is_typed(model):
    config = {"temperature": 0, "max_output_tokens": 60}
    reply = modelhook.generate(
        model, "Where is order 17?", tools=[get_order_status], output=Order, config=config
    )
    assert reply.messages[1].tool_calls[0].arguments == {"order_id": "17"}
    assert (reply.output.status, reply.usage.input_tokens > 100) == ("shipped", True)


class TestChat(ModelConformance):
    model = MODEL
    config = {"temperature": 0, "max_output_tokens": 32}  # noqa: RUF012


def test_embeddings():
    vectors = modelhook.embed(f"llm/ollama/{ollama_server.EMBEDDING}", ["A cat.", "A dog."])
    assert list(map(len, vectors)) == [384, 384]
