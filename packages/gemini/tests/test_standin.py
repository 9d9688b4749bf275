"""The stand-in is faithful: the official SDK works against it, and it refuses what Google refuses."""

import io
import json
import os
from pathlib import Path

import httpx2
import pytest
from gemini_standin import Indexing, Raw, StandIn, Turn, call, embedding, server_tool
from google import genai
from google.genai import errors, types

MODEL = "gemini-3.8-flash"
ASK = {"role": "user", "parts": [{"text": "Hi"}]}
FUNCTIONS = {"functionDeclarations": [{"name": "f"}]}
SEARCH = {"googleSearch": {}}
COMPUTER = {"computerUse": {"environment": "ENVIRONMENT_BROWSER"}}
FLAG = {"includeServerSideToolInvocations": True}
COMBINED = {"tools": [SEARCH, FUNCTIONS], "toolConfig": FLAG}
VERTEX = "/v1beta1/projects/p/locations/global/publishers/google"


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


@pytest.fixture
def sdk(server):
    options = {"base_url": server.url, "api_version": "v1beta"}
    with genai.Client(vertexai=False, api_key=server.key, http_options=options) as client:
        yield client


@pytest.fixture
def post(server):
    def post(model=MODEL, prefix="/v1beta", key=server.key, **body):
        url = f"{server.url}{prefix}/models/{model}:generateContent"
        return http.post(url, json={"contents": [ASK]} | body, headers={"x-goog-api-key": key}).json()

    server.default = "Done."
    with httpx2.Client(trust_env=False) as http:
        yield post


def answer(turn, **response):
    calls = [part["functionCall"] for part in turn["parts"] if "functionCall" in part]
    results = [{"id": each["id"], "name": each["name"], "response": response} for each in calls]
    return {"role": "user", "parts": [{"functionResponse": result} for result in results]}


def test_sdk_generates_and_streams(server, sdk):
    server.default = Turn("Héllo there", groundingMetadata={"webSearchQueries": ["q"]})
    whole = sdk.models.generate_content(model=MODEL, contents="Hi")
    chunks = list(sdk.models.generate_content_stream(model=MODEL, contents="Hi"))
    assert whole.text == "Héllo there"
    assert [chunk.parts[0].text for chunk in chunks] == ["Héllo ", "there", ""]
    for last in (whole, chunks[-1]):
        assert last.parts[0].thought_signature
        assert last.candidates[0].grounding_metadata.web_search_queries == ["q"]
    assert server.connections == 1


@pytest.mark.parametrize("stream", [False, True])
def test_sdk_calls_functions_beside_search(server, sdk, stream):
    def double(n: int) -> int:
        return 2 * n

    server.queue([*server_tool("GOOGLE_SEARCH_WEB"), call("double", n=1), call("double", n=2)], "Done.")
    chat = sdk.chats.create(
        model=MODEL, config={"tools": [types.Tool(**SEARCH), double], "tool_config": FLAG}
    )
    list(chat.send_message_stream("Hi")) if stream else chat.send_message("Hi")
    results = server.requests[-1].body["contents"][-1]["parts"]
    assert [part["functionResponse"]["response"]["result"] for part in results] == [2, 4]


def test_sdk_continues(server, sdk):
    server.queue(Turn("One ", finish="CONTINUATION"), "two")
    assert sdk.models.generate_content(model="gemini-4-neon", contents="Hi").text == "One two"


def test_sdk_sees_an_error_in_mid_stream(server, sdk):
    server.queue(Turn("One two", error=Raw.error(503)))
    stream = sdk.models.generate_content_stream(model=MODEL, contents="Hi")
    assert next(stream).text == "One "
    with pytest.raises(errors.ServerError):
        list(stream)


def test_sdk_manages_stores(server, sdk):
    server.page_size, server.indexing = 2, Indexing(polls=2)
    stores, data = sdk.file_search_stores, b"x" * (9 * 2**20)
    names = [stores.create(config={"display_name": "Docs"}).name for _ in range(3)]
    assert [store.name for store in stores.list()] == names
    config = {"mime_type": "text/plain", "custom_metadata": [{"key": "k", "string_value": "v"}]}
    job = stores.upload_to_file_search_store(
        file_search_store_name=names[0], file=io.BytesIO(data), config=config
    )
    assert [sdk.operations.get(job).done for _ in range(2)] == [None, True]
    [document] = stores.documents.list(parent=names[0])
    assert server.storage.data[document.name] == data
    assert stores.get(name=names[0]).active_documents_count == 1
    with pytest.raises(errors.ClientError, match="non-empty"):
        stores.delete(name=names[0])
    stores.delete(name=names[0], config={"force": True})
    assert not server.storage.documents


@pytest.mark.parametrize(
    ("indexing", "done", "failed"),
    [(Indexing(omit_done=True), None, False), (Indexing(error="no"), True, True)],
)
def test_sdk_uploads_and_imports_files(server, sdk, indexing, done, failed):
    file = sdk.files.upload(file=io.BytesIO(b"abc"), config={"mime_type": "text/plain"})
    assert [(each.size_bytes, each.state) for each in sdk.files.list()] == [(3, "ACTIVE")]
    server.indexing = indexing
    store = sdk.file_search_stores.create()
    job = sdk.file_search_stores.import_file(file_search_store_name=store.name, file_name=file.name)
    assert (job.done, bool(job.error), bool(job.response)) == (done, failed, not failed)
    sdk.files.delete(name=file.name)
    with pytest.raises(errors.ClientError, match="not found"):
        sdk.models.generate_content(model=MODEL, contents=[file])


def test_sdk_embeds_counts_and_lists(server, sdk):
    model = "gemini-embedding-001"
    result = sdk.models.embed_content(model=model, contents=["a", "b"], config={"output_dimensionality": 4})
    assert [each.values for each in result.embeddings] == [embedding("a", 4), embedding("b", 4)]
    with pytest.raises(errors.ClientError, match="at most 100"):
        sdk.models.embed_content(model=model, contents=["a"] * 101)
    assert sdk.models.count_tokens(model=MODEL, contents="one two").total_tokens == 2
    assert [each.name for each in sdk.models.list()] == [f"models/{name}" for name in server.models]


def thinking(**config):
    return {"generationConfig": {"thinkingConfig": config}}


BAD_REQUESTS = {
    "API key not valid": {"key": "wrong"},
    "unregistered callers": {"key": ""},
    "authentication credentials": {"key": "wrong", "prefix": VERTEX},
    'Unknown name "colour"': {"generationConfig": {"colour": 1}},
    'Unknown name "excludeDomains"': {"tools": [{"googleSearch": {"excludeDomains": ["a"]}}]},
    'Unknown name "hologram"': {"contents": [{"parts": [{"hologram": {}}]}]},
    "contents is not specified": {"contents": []},
    "valid role": {"contents": [ASK | {"role": "tool"}]},
    "must not be empty": {"contents": [{"parts": []}]},
    "ending with a model turn": {"contents": [ASK, ASK | {"role": "model"}]},
    "call turn comes immediately": {"contents": [{"role": "model", "parts": [call("f")]}, ASK]},
    "Please enable": {"tools": [SEARCH, FUNCTIONS]},
    "circulation is not enabled": COMBINED | {"model": "gemini-2.5-pro"},
    "Function Calling cannot be combined": {"model": "gemini-2.5-pro", "tools": [SEARCH, FUNCTIONS]},
    "AUTO": COMBINED | {"toolConfig": FLAG | {"functionCallingConfig": {"mode": "AUTO"}}},
    "googleSearch cannot be combined": {"tools": [SEARCH, {"fileSearch": {}}]},
    "without function_declarations": {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}},
    "Invalid function name": {"tools": [{"functionDeclarations": [{"name": "a/b"}]}]},
    "Duplicate": {"tools": [FUNCTIONS, FUNCTIONS]},
    "Function calling is not enabled": {"model": "gemini-3-pro-image", "tools": [FUNCTIONS]},
    "predefined function": {"tools": [COMPUTER, {"functionDeclarations": [{"name": "click"}]}]},
    "Computer Use is not enabled": {"model": "gemini-2.5-pro", "tools": [COMPUTER]},
    "level MINIMAL": thinking(thinking_level="minimal"),
    "level LOW": thinking(thinkingLevel="LOW") | {"model": "gemini-2.5-pro"},
    "only set one": thinking(thinkingLevel="LOW", thinkingBudget=1),
    "budget 0": thinking(thinkingBudget=0) | {"model": "gemini-2.5-pro"},
    "Penalty": {"generationConfig": {"presencePenalty": 1}},
    "Multiple candidates": {"generationConfig": {"candidateCount": 2}},
    "text/plain": {"generationConfig": {"responseJsonSchema": {}}},
    "CachedContent": {"cachedContent": "cachedContents/c", "tools": [SEARCH]},
    "continuation token": {"continuationToken": "abcd"},
}


@pytest.mark.parametrize("message", BAD_REQUESTS)
def test_refuses_a_bad_request(post, message):
    assert message in post(**BAD_REQUESTS[message])["error"]["message"]


def result(results):
    return results[0]["functionResponse"]


# Each takes the parts of the model's turn (search, its result, two calls) and the parts of the answer.
DAMAGE = {
    "missing or out of order": lambda parts, results: parts[2].pop("thoughtSignature"),
    "out of order": lambda parts, results: parts.insert(0, parts.pop(1)),
    "Corrupted": lambda parts, results: parts[2].update(thoughtSignature="abcd"),
    "Base64": lambda parts, results: parts[2].update(thoughtSignature="b'abcd'"),
    "moved": lambda parts, results: parts[3].update(thoughtSignature=parts[2].pop("thoughtSignature")),
    "changed": lambda parts, results: parts[2]["functionCall"].pop("id"),
    "Unknown server-side": lambda parts, results: parts.append({"toolCall": {"id": "invented"}}),
    "number of function response": lambda parts, results: results.pop(),
    "does not match function call": lambda parts, results: results.reverse(),
    "expected an object": lambda parts, results: result(results).update(response=1),
    "referenced name": lambda parts, results: result(results).update(response={"a": [{"$ref": "#"}]}),
    "MIME": lambda parts, results: result(results).update(parts=[{"inlineData": {"mimeType": "audio/wav"}}]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_refuses_damaged_history(server, post, message):
    server.queue([*server_tool("GOOGLE_SEARCH_WEB"), call("f", n=1), call("f", n=2)])
    turn = post(**COMBINED)["candidates"][0]["content"]
    contents = [ASK, turn, answer(turn)]
    assert "error" not in post(contents=contents, **COMBINED)
    DAMAGE[message](turn["parts"], contents[2]["parts"])
    assert message in post(contents=contents, **COMBINED)["error"]["message"]


def test_only_the_current_turn_needs_a_signature_and_a_placeholder_will_do(post):
    turn = {"role": "model", "parts": [{"functionCall": {"id": "mine", "name": "f"}}]}
    contents = [ASK, turn, answer(turn)]
    assert "missing a thought_signature" in post(contents=contents)["error"]["message"]
    assert "error" not in post(contents=[*contents, ASK | {"role": "model"}, ASK])
    for placeholder in ("skip_thought_signature_validator", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="):
        turn["parts"][0]["thoughtSignature"] = placeholder
        assert "error" not in post(contents=contents)


def test_vertex_needs_no_flag_and_its_signatures_are_its_own(post):
    turn = post(prefix=VERTEX, tools=[SEARCH, FUNCTIONS])["candidates"][0]["content"]
    assert "error" not in post(prefix=VERTEX, contents=[ASK, turn, ASK])
    assert "another backend" in post(contents=[ASK, turn, ASK])["error"]["message"]


def test_takes_back_its_own_unknown_parts(server, post):
    server.queue({"hologram": {"depth_cm": 3}})
    assert "error" not in post(contents=[ASK, post()["candidates"][0]["content"], ASK])


def test_a_safety_decision_must_be_acknowledged(server, post):
    server.queue(call("click", x=1, y=2, safety_decision={"decision": "require_confirmation"}))
    turn = post(tools=[COMPUTER])["candidates"][0]["content"]
    assert "acknowledged" in post(tools=[COMPUTER], contents=[ASK, turn, answer(turn)])["error"]["message"]
    assert "error" not in post(
        tools=[COMPUTER], contents=[ASK, turn, answer(turn, safety_acknowledgement=False)]
    )


def test_accepts_the_requests_that_google_accepted(server):
    if not (data := os.environ.get("MODELHOOK_DATA")):
        pytest.skip("MODELHOOK_DATA is not set, so there are no recordings")
    with httpx2.Client(base_url=server.url, headers={"x-goog-api-key": server.key}, trust_env=False) as http:
        for path in sorted(Path(data, "gemini-recordings").glob("*.json")):
            for exchange in json.loads(path.read_bytes()).get("exchanges", []):
                request, response = exchange.get("request"), exchange["response"]
                if request and request["path"].endswith("/cachedContents"):
                    made = http.post(request["path"], json=request["body"]).json()["name"]
                    server.caches.stored[response["body"]["name"]] = server.caches.stored[made]
                if request and "generatecontent" in request["path"].lower() and response["status"] == 200:
                    server.default = Raw.recorded(response)
                    http.post(request["path"], json=request["body"])
    assert len(server.requests) > 400
    assert server.refusals == []
