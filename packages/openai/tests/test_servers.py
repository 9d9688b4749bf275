"""Which server, key and protocol a call gets."""

import pickle

import pytest

import modelhook
import modelhook_openai as openai


@pytest.mark.parametrize(
    ("config", "own", "reached", "key"),
    [
        ({}, {}, "server", "environment-key"),
        ({"base_url": "server"}, {}, "server", "environment-key"),
        ({"api_key": "config-key"}, {}, "server", "config-key"),
        ({"api_key": "config-key"}, {"api_key": "own-key"}, "server", "own-key"),
        ({"base_url": "other"}, {}, "other", None),
        ({"base_url": "other", "api_key": "config-key"}, {}, "other", "config-key"),
        ({}, {"base_url": "other"}, "other", None),
        ({"api_key": "config-key", "http_client": object()}, {"base_url": "other"}, "other", None),
        ({"api_key": "config-key"}, {"base_url": "other", "api_key": "own-key"}, "other", "own-key"),
    ],
)
def test_a_key_goes_only_to_the_server_that_it_was_given_for(server, other, config, own, reached, key):
    servers = {"server": server, "other": other}

    def placed(given):
        return given | {name: f"{servers[given[name]].url}/v1" for name in given.keys() & {"base_url"}}

    registry = modelhook.Registry()
    openai.init(openai.Config(**placed(config)), registry=registry)
    modelhook.generate(openai.define_model("test", registry=registry, **placed(own)), "Hi")
    assert servers[reached].requests[0].headers["authorization"] == (key and f"Bearer {key}")


def test_without_a_key_or_a_server_the_error_says_what_to_set():
    with pytest.raises(modelhook.AuthError, match="OPENAI_API_KEY"):
        modelhook.generate(openai.model("test", registry=modelhook.Registry()), "Hi")


@pytest.mark.parametrize(
    "url", ["", "localhost:8000", "http://me:secret@host/v1", "http://host/v1?key=secret"]
)
def test_a_bad_base_url_is_refused_without_being_shown(url):
    with pytest.raises(modelhook.ConfigError, match="base URL") as error:
        openai.define_model("test", base_url=url, registry=modelhook.Registry())
    assert "secret" not in str(error.value)


def test_a_model_with_its_own_server_and_name_pickles(other):
    model = openai.define_model("near", base_url=other.url, served_as="far", registry=modelhook.Registry())
    assert modelhook.generate(pickle.loads(pickle.dumps(model)), "Hello").text == "Hello"
    assert other.requests[0].json["model"] == "far"


REFUSAL = (400, {"error": {"message": "No."}})
LOOKALIKE = "https://api.openai.com.example.test/v1"
AZURE = "https://mine.services.ai.azure.com"


@pytest.mark.parametrize(
    ("url", "options", "reached"),
    [
        ("https://api.openai.com/v1", {}, "/v1/responses"),
        ("https://eu.api.openai.com/v1", {}, "/v1/responses"),
        ("https://api.openai.com/v1", {"api": "chat"}, "/v1/chat/completions"),
        ("https://api.openai.com/v1", {"name": "gpt-4o-search-preview"}, "/v1/chat/completions"),
        (LOOKALIKE, {}, "/v1/chat/completions"),
        ("https://example.test/v1", {"api": "responses"}, "/v1/responses"),
        (AZURE, {}, "/openai/v1/responses"),
        ("https://mine.cognitiveservices.azure.com/openai/v1/", {}, "/openai/v1/responses"),
        (f"{AZURE}/openai?api-version=2025-04-01", {}, "/openai/responses?api-version=2025-04-01"),
        (
            f"{AZURE}?api-version=1",
            {"api": "chat", "name": "my bot"},
            "/openai/deployments/my%20bot/chat/completions?api-version=1",
        ),
        (
            f"{AZURE}/openai/deployments/d?api-version=1",
            {},
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_the_protocol_follows_from_the_server(canned, url, options, reached):
    made = canned(REFUSAL, url=url, **options)
    with pytest.raises(modelhook.ProviderError):
        modelhook.generate(made.model, "Hi", config={"max_output_tokens": 20})
    [request] = made.requests
    assert request.url.raw_path.decode() == reached
    assert request.headers.get("api-key") == ("secret-key" if "azure" in url else None)
    assert ("max_tokens" in made.bodies[0]) == (url == LOOKALIKE)


def test_the_protocol_is_set_by_the_model_then_the_settings_then_the_environment(server, monkeypatch):
    paths = []
    server.default = lambda handler: (paths.append(handler.path), handler.answer(400, b"{}"))
    monkeypatch.setenv("MODELHOOK_OPENAI_API", "responses")
    for config, own in (None, None), ("chat", None), ("chat", "responses"):
        registry = modelhook.Registry()
        openai.init(openai.Config(api=config), registry=registry)
        with pytest.raises(modelhook.ProviderError):
            modelhook.generate(openai.define_model("test", api=own, registry=registry), "Hi")
    assert paths == [
        "/v1/responses",
        "/v1/chat/completions",
        "/v1/responses",
    ]
    with pytest.raises(modelhook.ConfigError, match="'respones'"):
        openai.Config(api="respones")


def test_a_named_server_has_its_own_prefix_and_key(server, other):
    registry = modelhook.Registry()
    for key in "old-key", "groq-key":
        openai.define_server("groq", base_url=other.url, api_key=key, registry=registry)
    openai.define_server("same", base_url=f"{server.url}/v1", registry=registry)
    for name in "groq/meta/llama", "same/any":
        assert modelhook.generate(name, "Hello", registry=registry).text == "Hello"
    assert (other.requests[0].json["model"], other.requests[0].headers["authorization"]) == (
        "meta/llama",
        "Bearer groq-key",
    )
    assert server.requests[0].headers["authorization"] is None
    copy = pickle.loads(pickle.dumps(registry.lookup_model("groq/any")))
    assert modelhook.generate(copy, "Again").text == "Again"


def test_a_named_server_lists_its_models(canned):
    registry, client = modelhook.Registry(), canned({"data": [{"id": "a"}]}).client
    openai.define_server("mine", base_url="https://example.test", http_client=client, registry=registry)
    assert [each.id for each in modelhook.run_sync(registry.list_models("mine"))] == ["mine/a"]


def test_a_free_server_costs_nothing_and_takes_a_budget_in_dollars(other):
    registry = modelhook.Registry()
    options = {"registry": registry, "budget": modelhook.Budget(dollars=1)}
    openai.define_server("mine", base_url=other.url, free=True, registry=registry)
    assert modelhook.generate("mine/any", "Hi", **options).cost == 0
    openai.define_server("mine", base_url=other.url, registry=registry)
    with pytest.raises(modelhook.UnsupportedError, match="price"):
        modelhook.generate("mine/any", "Hi", **options)
