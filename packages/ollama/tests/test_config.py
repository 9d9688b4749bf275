import pickle
import socket

import httpx
import pytest

import modelhook
import modelhook_ollama
from modelhook_ollama import Config

KEY = "planted-key"


def generate(config):
    registry = modelhook.Registry()
    modelhook_ollama.init(config, registry=registry)
    model = modelhook_ollama.model("test", registry=registry)
    return modelhook.generate(model, "Hi", middleware=[modelhook.Retry(attempts=1)])


@pytest.mark.parametrize(
    ("spelling", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("0.0.0.0:8080", "http://127.0.0.1:8080"),
        ("http://0.0.0.0:11434/", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("::", "http://[::1]:11434"),
        ("[::]:8080", "http://[::1]:8080"),
        ("fd00::1", "http://[fd00::1]:11434"),
        (' "localhost" \n', "http://localhost:11434"),
        ("gpu.example/ollama/", "http://gpu.example:11434/ollama"),
        ("HTTP://GPU.example", "http://gpu.example:80"),
        ("https://gpu.example/ollama", "https://gpu.example:443/ollama"),
        ("gpu.example:443", "https://gpu.example:443"),
        ("ollama.com", "https://ollama.com:443"),
    ],
)
def test_host_spellings(monkeypatch, spelling, url):
    monkeypatch.setenv("OLLAMA_HOST", spelling)
    assert Config().host == Config(url).host == url


@pytest.mark.parametrize("spelling", ["ftp://a", "a:b", "a:99999", "a:0", "[::1", "a b", f"a?key={KEY}"])
def test_a_bad_host_is_refused_without_being_repeated(spelling):
    with pytest.raises(modelhook.ConfigError, match="OLLAMA_HOST") as caught:
        Config(spelling)
    assert KEY not in str(caught.value)


def test_the_listen_address_reaches_the_server_past_a_proxy(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"{server.url}/not-a-proxy")
    assert generate(Config(f"0.0.0.0:{server.server_port}")).text == "Hello"


def test_a_stopped_server_says_what_to_run():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(modelhook.NetworkError, match="`ollama serve`"):
            generate(Config(f":{unused.getsockname()[1]}"))


def test_a_wrong_path_is_not_taken_for_a_missing_model(server):
    with pytest.raises(modelhook.NotFoundError, match="root address"):
        generate(Config(f"{server.url}/v1"))


def test_a_password_in_the_host_moves_to_a_header(server):
    config = pickle.loads(pickle.dumps(Config(f"ada:p%40ss@127.0.0.1:{server.server_port}", api_key=KEY)))
    generate(config)
    assert server.headers["authorization"] == "Basic YWRhOnBAc3M="
    assert not any(secret in repr(config) for secret in ("ada", "YWRh", KEY))


@pytest.mark.parametrize(
    ("host", "sent"), [("https://gpu.example", True), ("", True), ("gpu.example", False)]
)
def test_the_key_never_crosses_a_network_in_the_clear(monkeypatch, host, sent):
    monkeypatch.setenv("OLLAMA_API_KEY", KEY)
    transport = httpx.MockTransport(lambda request: httpx.Response(401, text=f"Got {dict(request.headers)}"))
    with httpx.Client(transport=transport) as client, pytest.raises(modelhook.AuthError) as caught:
        generate(Config(host, http_client=client))
    assert ("Bearer [key]" in str(caught.value)) is sent
    assert KEY not in str(caught.value)


def test_a_host_of_zero_is_this_machine_and_a_bare_port_is_refused():
    assert modelhook_ollama.Config(host="0:8000").host == "http://127.0.0.1:8000"
    with pytest.raises(modelhook.ConfigError, match="host:port"):
        modelhook_ollama.Config(host="11434")
