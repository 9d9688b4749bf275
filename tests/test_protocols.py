"""What must hold across providers: a bare name means the same, and a number keeps its digits."""

import json
from decimal import Decimal

import httpx2
import pytest
from anthropic_standin import SOURCE, StandIn, events, message, tool_use
from gemini_standin import Turn, server_tool

import modelhook
import modelhook_anthropic
import modelhook_gemini
import modelhook_ollama
import modelhook_openai
from modelhook import ServerToolCall, ServerToolResult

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


AMOUNT, MARK = "1.234567890123456789", 987654321


def chat_call(arguments):
    asked = {"tool_calls": [{"id": "c1", "function": {"name": "pay", "arguments": arguments}}]}
    ending = {"finish_reason": "tool_calls"}
    return {"choices": [{"message": asked, **ending}]}, [{"choices": [{"delta": asked, **ending}]}]


def calls_to_pay():
    """For each protocol and dialect, a whole reply and a stream whose amount is `MARK`."""
    arguments = {"amount": MARK}
    item = {"type": "function_call", "call_id": "c1", "name": "pay", "arguments": json.dumps(arguments)}
    response = {"status": "completed", "output": [item]}
    used = message(tool_use("pay", **arguments))
    part = {"functionCall": {"name": "pay", "args": arguments}}
    candidates = {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}
    line = {"message": {"tool_calls": [{"function": {"name": "pay", "arguments": arguments}}]}, "done": True}
    return {
        "chat": chat_call(json.dumps(arguments)),
        "chat with an object": chat_call(arguments),
        "chat encoded twice": chat_call(json.dumps(json.dumps(arguments))),
        "responses": (response, [{"type": "response.completed", "response": response}]),
        "anthropic": (used, events(used, size=100)),
        "gemini": (candidates, [candidates]),
        "ollama": (line, None),
    }


@pytest.mark.parametrize("protocol", calls_to_pay())
def test_a_tool_that_takes_a_decimal_gets_every_digit(protocol, call):
    whole, stream = calls_to_pay()[protocol]
    paid, registry = [], modelhook.Registry()

    def pay(amount: Decimal) -> None:
        paid.append(amount)

    def answer(request):
        if request.url.path == "/api/show":
            return httpx2.Response(200, json={"capabilities": ["completion", "tools"]})
        if paid:
            return httpx2.Response(401, json={"error": "That will do."})
        text = json.dumps(whole) + "\n"
        if stream and (json.loads(request.content).get("stream") or "sse" in str(request.url)):
            text = "".join(f"data: {json.dumps(each)}\n\n" for each in stream)
        return httpx2.Response(200, text=text.replace(str(MARK), AMOUNT))

    name = protocol.split()[0]
    plugin = {"anthropic": modelhook_anthropic, "gemini": modelhook_gemini, "ollama": modelhook_ollama}.get(
        name
    )
    client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    settings = {"http_client": client} | ({} if name == "ollama" else {"api_key": "key"})
    if plugin is None:
        plugin, settings["api"] = modelhook_openai, name
    plugin.init(plugin.Config(**settings), registry=registry)
    with pytest.raises(modelhook.AuthError):
        call(plugin.model("test", registry=registry), "Pay.", tools=[pay])
    assert paid == [Decimal(AMOUNT)]
