"""Vertex AI's names, service tiers, caches and what is billed."""

import json
import pickle
from datetime import UTC, datetime, timedelta

import pytest
from gemini_standin import Raw, Turn, server_tool
from gemini_standin import call as asks
from google.oauth2.credentials import Credentials

import modelhook
import modelhook_gemini
from modelhook_gemini import AsyncCaches, Caches, Config

MODEL = "gemini/gemini-3.8-flash"
HOME = "projects/p/locations/europe-west4"


def registry_of(config):
    registry = modelhook.Registry()
    modelhook_gemini.init(config, registry=registry)
    return registry


@pytest.fixture
def vertex(gemini):
    gemini.default = "Hi"
    signed_in = Credentials(gemini.key)
    return registry_of(
        Config(project="p", location="europe-west4", credentials=signed_in, base_url=gemini.url)
    )


@pytest.fixture(params=["developer", "vertex"])
def registry(request, gemini):
    gemini.default = "Hi"
    return request.getfixturevalue("vertex") if request.param == "vertex" else modelhook.Registry()


def stock(item: str) -> int:
    """Count an item."""
    return 12


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("models/gemini-3.8-flash", f"{HOME}/publishers/google/models/gemini-3.8-flash"),
        ("google/gemini-3.8-flash", f"{HOME}/publishers/google/models/gemini-3.8-flash"),
        (
            "publishers/google/models/gemini-3.8-flash@001",
            f"{HOME}/publishers/google/models/gemini-3.8-flash@001",
        ),
        ("endpoints/123", f"{HOME}/endpoints/123"),
        ("projects/a.com:q/locations/us/endpoints/123", "projects/a.com:q/locations/us/endpoints/123"),
        (
            "projects/7/locations/global/publishers/google/models/m",
            "projects/7/locations/global/publishers/google/models/m",
        ),
    ],
)
def test_every_form_of_a_vertex_name_reaches_its_model(gemini, vertex, name, path):
    assert modelhook.generate(f"gemini/{name}", "Hi", registry=vertex).text == "Hi"
    assert modelhook_gemini.count_tokens(f"gemini/{name}", "Hi", registry=vertex) == 1
    assert [each.path for each in gemini.requests] == [
        f"/v1beta1/{path}:{action}" for action in ("generateContent", "countTokens")
    ]


def test_a_full_name_brings_its_region_and_its_traits():
    registry = registry_of(Config(project="p", location="europe-west4"))
    model = modelhook_gemini.model(
        "projects/q/locations/us-east1/publishers/google/models/gemini-2.5-flash", registry=registry
    )
    assert model.server(registry) == "https://us-east1-aiplatform.googleapis.com"
    assert not model.capabilities.tools_with_output


@pytest.mark.parametrize("name", ["projects/p/endpoints/1", "endpoints/../x", "a/b?c=d", "a/b/c"])
def test_a_malformed_name_is_refused(gemini, registry, name):
    with pytest.raises(modelhook.ConfigError):
        modelhook.generate(f"gemini/{name}", "Hi", registry=registry)
    assert not gemini.requests


def test_a_vertex_name_on_the_developer_api_says_what_to_set(gemini):
    with pytest.raises(modelhook.ConfigError, match="vertex=True"):
        modelhook.generate(f"gemini/{HOME}/endpoints/1", "Hi")


@pytest.mark.parametrize(
    ("name", "on_developer", "on_vertex"),
    [
        ("gemini-3.1-flash-lite", "temperature topP topK", "temperature topP topK"),
        ("gemini-3.5-flash", "", "temperature topP"),
        ("gemini-3.5-flash-lite", "", "temperature topP"),
        ("gemini-3.6-flash", "", ""),
    ],
)
def test_sampling_is_sent_wherever_it_is_honoured(gemini, vertex, name, on_developer, on_vertex):
    for registry, sent in (None, on_developer.split()), (vertex, on_vertex.split()):
        config = {"temperature": 0, "top_p": 0.5, "top_k": 3}
        reply = modelhook.generate(f"gemini/{name}", "Hi", config=config, registry=registry)
        assert list(gemini.requests[-1].body.get("generationConfig", {})) == sent
        assert len(reply.adjustments) == 3 - len(sent)


@pytest.mark.parametrize(
    ("asked", "served"), [("flex", "flex"), ("PRIORITY", "priority"), ("standard", None)]
)
def test_a_service_tier_is_asked_for_and_reported(registry, asked, served):
    assert (
        modelhook.generate(MODEL, "Hi", config={"service_tier": asked}, registry=registry).usage.tier
        == served
    )


def test_a_cache_is_made_used_renewed_and_deleted(gemini, registry):
    caches = Caches(registry)
    cache = caches.create(MODEL, "one two three", system="Be brief.", ttl=60, display_name="Book #1")
    assert (cache.model, cache.display_name, cache.tokens) == (MODEL, "Book #1", 5)
    others = [caches.create(MODEL, "more") for _ in range(2)]
    assert caches.list() == [cache, *others]
    for named in cache, cache.name, cache.name.rpartition("/")[2]:
        reply = modelhook.generate(cache.model, "Why?", config={"cached_content": named}, registry=registry)
        assert (reply.usage.input_tokens, reply.usage.cached_tokens) == (6, 5)
    assert caches.renew(cache, timedelta(days=1)).expires > datetime.now(UTC) + timedelta(hours=23)
    caches.delete(cache)
    with pytest.raises(modelhook.NotFoundError, match="may have expired"):
        modelhook.generate(MODEL, "Why?", config={"cached_content": cache}, registry=registry)


async def test_the_functions_in_a_cache_run(gemini):
    held = {"system": "Be brief.", "tools": [stock, "web_search"]}
    made = await AsyncCaches().create(MODEL, "A catalogue.", **held)
    config = pickle.loads(pickle.dumps({"cached_content": await AsyncCaches().get(made.name)}))
    gemini.queue(asks("stock", item="tea"), "Twelve.")
    reply = await modelhook.agenerate(MODEL, "How much tea?", config=config, **held)
    assert (reply.messages[-2].tool_results[0].content, reply.text) == (12, "Twelve.")
    for other in {"system": "Be long."}, {"tools": [stock]}, {"tool_choice": "required"}:
        with pytest.raises(modelhook.UnsupportedError, match="differs from its cache"):
            await modelhook.agenerate(MODEL, "How much tea?", config=config, **held | other)


def test_a_cache_is_not_made_twice_after_an_unclear_failure(gemini):
    gemini.intercept("cachedContents", Raw.error(500))
    with pytest.raises(modelhook.ProviderError):
        Caches().create(MODEL, "A book.")
    assert len(gemini.requests) == 1


@pytest.mark.parametrize(
    "bad",
    [
        lambda: Caches().create("gemini/gemini-4-hydrogen", "A book."),
        lambda: Caches().create(MODEL),
        lambda: Caches().create(MODEL, "A book.", ttl="1h"),
        lambda: Caches().delete("../files/a"),
    ],
)
def test_a_bad_cache_is_refused_unsent(gemini, bad):
    with pytest.raises(modelhook.ModelhookError):
        bad()
    assert not gemini.requests


def test_usage_tells_audio_and_images_from_text(gemini, call):
    def split(**counts):
        return [{"modality": name, "tokenCount": count} for name, count in counts.items()]

    usage = {
        **{"promptTokenCount": 30, "promptTokensDetails": split(TEXT=10, AUDIO=20)},
        **{"cachedContentTokenCount": 5, "cacheTokensDetails": split(AUDIO=5)},
        **{"candidatesTokenCount": 9, "candidatesTokensDetails": split(IMAGE=9)},
    }
    gemini.queue(Turn("Hi", usage=usage))
    usage = call(MODEL, "Hi").usage
    assert usage.details == {"input_audio_tokens": 20, "cached_audio_tokens": 5, "output_image_tokens": 9}
    assert (usage.model, usage.server.partition(":")[0]) == (MODEL, "127.0.0.1")


@pytest.mark.parametrize(("name", "billed"), [("gemini-3.8-flash", 2), ("gemini-2.5-flash", 1)])
def test_searches_are_counted_as_google_bills_them(gemini, call, name, billed):
    found = {"webSearchQueries": ["a", "b", "a", ""], "groundingChunks": [{"web": {"uri": "https://a.test"}}]}
    gemini.queue(
        Turn(server_tool("GOOGLE_SEARCH_WEB", {"queries": ["a", "b"]}), "Hi", groundingMetadata=found)
    )
    reply = call(f"gemini/{name}", "Hi", tools=["web_search"])
    assert reply.usage.details == {"web_searches": billed}
    assert [(each.kind, each.url) for each in reply.citations] == [("web", "https://a.test")]


def test_a_stream_that_fails_keeps_its_tokens_and_searches(gemini):
    search = server_tool("GOOGLE_SEARCH_WEB", {"queries": ["a"]})
    gemini.queue(Turn(search, "Spain won", error=Raw.error(500)))
    with (
        pytest.raises(modelhook.ProviderError) as caught,
        modelhook.stream(MODEL, "Who won?", tools=["web_search"]) as stream,
    ):
        list(stream)
    usage = sum(caught.value.spent, modelhook.Usage())
    assert (usage.input_tokens, usage.output_tokens, usage.details) == (2, 2, {"web_searches": 1})


def test_a_turn_names_the_response_and_its_model(gemini, call):
    attempts = []

    class Watch(modelhook.Observer):
        def ended(self, step):
            attempts.extend([step] if isinstance(step, modelhook.Attempt) else [])

    gemini.queue("Hi")
    call(MODEL, "Hi", middleware=[Watch()])
    [attempt] = attempts
    assert (len(attempt.finish.response_id), attempt.finish.response_model) == (8, "gemini-3.8-flash")


def test_embeddings_take_media_where_the_model_does_and_report_usage(gemini):
    inputs = ["a cat", modelhook.Media("image/png", b"\x89PNG")]
    vectors = modelhook.embed("gemini/gemini-embedding-2", inputs, config={"task_type": "retrieval_query"})
    assert (len(vectors), vectors.usage.input_tokens) == (2, 8)
    assert [each["content"]["parts"] for each in gemini.requests[0].body["requests"]] == [
        [{"text": "task: search result | query: a cat"}],
        [{"inlineData": {"mimeType": "image/png", "data": "iVBORw=="}}],
    ]
    with pytest.raises(modelhook.UnsupportedError):
        modelhook.embed("gemini/gemini-embedding-001", inputs)


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        (
            "gemini-embedding-001",
            {"predictions": [{"embeddings": {"values": [1], "statistics": {"token_count": 4}}}]},
        ),
        ("gemini-embedding-2", {"embedding": {"values": [1]}, "usageMetadata": {"promptTokenCount": 4}}),
    ],
)
def test_embeddings_on_vertex_report_usage(gemini, vertex, name, reply):
    gemini.intercept(name, Raw(reply))
    vectors = modelhook.embed(f"gemini/publishers/google/models/{name}", ["a"], registry=vertex)
    assert (vectors, vectors.usage.input_tokens) == ([[1]], 4)
    assert gemini.requests[0].path.startswith(f"/v1beta1/{HOME}/publishers/google/models/{name}:")


@pytest.mark.parametrize(("name", "kind"), [("gemini-3.8-flash", "image"), ("gemini-3.8-flash-tts", "text")])
def test_what_a_model_cannot_give_is_refused(gemini, name, kind):
    with pytest.raises(modelhook.UnsupportedError, match=f"does not give {kind}"):
        modelhook.generate(f"gemini/{name}", "Hi", config={"response_modalities": [kind]})


def test_context_windows_agree_with_the_list_that_google_gave(data_folder):
    recording = data_folder / "gemini-recordings/llm-gemini--test_gemini--test_cli_gemini_models.json"
    listed = json.loads(recording.read_bytes())["exchanges"][0]["response"]["body"]["models"]
    windows = [(modelhook_gemini.model(each["name"]).capabilities.context_window, each) for each in listed]
    known = [(window, each["inputTokenLimit"]) for window, each in windows if window]
    assert len(known) > 25
    assert all(ours == theirs for ours, theirs in known)


def test_traces_tell_the_two_backends_apart(gemini, vertex):
    developer = modelhook.Registry()
    vendors = [
        modelhook_gemini.model("gemini-3.8-flash", registry=each).vendor(each) for each in (developer, vertex)
    ]
    assert vendors == ["gcp.gemini", "gcp.vertex_ai"]


def test_a_stream_that_breaks_off_before_its_counts_is_not_free(gemini):
    gemini.default = Raw.sse([{"candidates": [{"content": {"parts": [{"text": "word " * 200}]}}]}])
    once = [modelhook.Retry(1)]
    with (
        pytest.raises(modelhook.IncompleteReplyError) as caught,
        modelhook.stream(MODEL, "Hi", middleware=once) as stream,
    ):
        list(stream)
    assert caught.value.usage.estimated
    assert caught.value.usage.output_tokens > 100
