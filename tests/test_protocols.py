"""What must hold across providers: a conversation moves between them, and a bare name means the same."""

import json

import httpx2
import pytest
from anthropic_standin import SOURCE, StandIn
from gemini_standin import Turn, server_tool
from ollama_server import CHAT

import modelhook
import modelhook_anthropic
import modelhook_ollama
import modelhook_openai
from modelhook import ServerToolCall, ServerToolResult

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
                config={"temperature": 0, "max_output_tokens": 40},
            )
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


CLAIM = "it rains in Oslo."
ANSWER = f"Nå: {CLAIM}"


@pytest.fixture
def searching_gemini(gemini):
    segment = {"startIndex": len("Nå: ".encode()), "endIndex": len(ANSWER.encode()), "text": CLAIM}
    found = {
        "groundingChunks": [{"web": {"uri": SOURCE["url"], "title": SOURCE["title"]}}],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0]}],
        "webSearchQueries": ["Oslo weather"],
    }
    search = server_tool("GOOGLE_SEARCH_WEB", {"queries": ["Oslo weather"]})
    gemini.default = Turn(search, ANSWER, groundingMetadata=found)
    return "gemini/gemini-3.8-flash"


@pytest.fixture
def searching_claude(claude):
    return "anthropic/claude-sonnet-4-6"


class Responses(StandIn):
    def answer(self, path, body):
        assert (path, [each["type"] for each in body["tools"]]) == ("/v1/responses", ["web_search"])
        note = {
            "type": "url_citation",
            **SOURCE,
            "start_index": ANSWER.index(CLAIM),
            "end_index": len(ANSWER),
        }
        words = {"type": "output_text", "text": ANSWER, "annotations": [note]}
        action = {"type": "search", "query": "Oslo weather"}
        output = [
            {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action},
            {
                "type": "message",
                "id": "msg_1",
                "role": "assistant",
                "status": "completed",
                "content": [words],
            },
        ]
        counts = {"input_tokens": 2000, "output_tokens": 50}
        whole = {
            "id": "resp_1",
            "object": "response",
            "status": "completed",
            "output": output,
            "usage": counts,
        }
        if not body.get("stream"):
            return 200, whole
        place = {"item_id": "msg_1", "output_index": 1, "content_index": 0}
        return [
            {"type": "response.output_item.done", "output_index": 0, "item": output[0]},
            {"type": "response.output_item.added", "output_index": 1, "item": {**output[1], "content": []}},
            {"type": "response.output_text.delta", **place, "delta": ANSWER},
            {"type": "response.output_item.done", "output_index": 1, "item": output[1]},
            {"type": "response.completed", "response": whole},
        ]


@pytest.fixture
def searching_gpt():
    with Responses() as server:
        yield modelhook_openai.define_model(
            "gpt-5.4", base_url=f"{server.url}/v1", api="responses", registry=modelhook.Registry()
        )


@pytest.mark.parametrize("provider", ["searching_gemini", "searching_gpt", "searching_claude"])
def test_a_web_search_gives_citations_alike(request, provider, call):
    reply = call(request.getfixturevalue(provider), "What is the weather in Oslo?", tools=["web_search"])
    assert reply.text == ANSWER
    assert [
        (each.kind, each.title, each.url, reply.text[each.start : each.end]) for each in reply.citations
    ] == [("web", SOURCE["title"], SOURCE["url"], CLAIM)]
    asked, found = (each for each in reply.parts if isinstance(each, ServerToolCall | ServerToolResult))
    assert (asked.name, asked.arguments) == ("web_search", {"queries": ["Oslo weather"]})
    assert (found.name, found.id, found.is_error) == ("web_search", asked.id, False)
    assert reply.usage.details == {"web_searches": 1}
    assert reply.cost >= 0.01  # each maker's fee for one search is a cent or more
