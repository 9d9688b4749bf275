"""Fixtures for every package's tests."""

import asyncio
import os
import shutil
import signal
import socket
from functools import cache
from pathlib import Path

import pytest

import modelhook

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

_PROVIDER_VARIABLES = (
    "ANTHROPIC_",
    "GEMINI_",
    "GOOGLE_",
    "OLLAMA_",
    "OPENAI_",
    "MODELHOOK_HISTORY",
    "MODELHOOK_MODEL",
    "MODELHOOK_OPENAI_",
)


def _absent(reason):
    if os.environ.get("MODELHOOK_REQUIRE_REAL"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def absent():
    """Skips a test that lacks a real server or browser, or fails it where MODELHOOK_REQUIRE_REAL is set."""
    return _absent


@pytest.fixture(scope="session")
def _nowhere(tmp_path_factory):
    """Settings that keep the tests from the developer's own Ollama, and from llm's keys."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {
            "OLLAMA_HOST": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "LLM_USER_PATH": str(tmp_path_factory.mktemp("llm")),
        }


@pytest.fixture(autouse=True)
def _no_real_provider(request, monkeypatch, _nowhere):
    """No test reaches a provider through the developer's own keys, unless it is marked `hosted`."""
    if not request.node.get_closest_marker("hosted"):
        for name in [name for name in os.environ if name.startswith(_PROVIDER_VARIABLES)]:
            monkeypatch.delenv(name)
    for name, value in _nowhere.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def _no_real_settings(monkeypatch, tmp_path_factory):
    """No test reads or changes the developer's settings and stored keys. The folder is made on first use."""
    monkeypatch.setenv("MODELHOOK_HOME", str(tmp_path_factory.getbasetemp() / f"home-{os.urandom(8).hex()}"))


@cache
def _running_ollama():
    import ollama_server

    return ollama_server.URL if ollama_server.is_up(ollama_server.URL) else None


@pytest.fixture
def real_ollama(monkeypatch):
    """The URL of the server from `tools/dev ollama`, which is also put in OLLAMA_HOST."""
    url = _running_ollama() or _absent("No test Ollama is running. Start one with `tools/dev ollama`.")
    monkeypatch.setenv("OLLAMA_HOST", url)
    return url


@pytest.fixture(scope="session")
def real_llama_cpp():
    """The root URL of llama.cpp's `llama-server`, which serves the test model under any name."""
    import llama_server
    from ollama_server import GGUF

    program = shutil.which("llama-server") or _absent("llama-server is not on PATH. conda-forge has it.")
    if not GGUF.exists():
        _absent("The test model is missing. `tools/dev ollama` fetches it.")
    with llama_server.serve(program, GGUF) as url:
        yield url


@pytest.fixture
def real_postgres():
    """The URL of an empty schema on the server from `tools/postgres`."""
    import psycopg

    url = os.environ.get("MODELHOOK_TEST_POSTGRES") or _absent("Run the tests under `tools/postgres`.")
    schema = f"test_{os.urandom(8).hex()}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return f"{url}&options=-csearch_path%3D{schema}"


@pytest.fixture
def gemini(monkeypatch):
    """The strict stand-in for Gemini, with its address and key in the environment."""
    from gemini_standin import StandIn

    with StandIn() as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("GEMINI_API_KEY", server.key)
        yield server


@pytest.fixture
def claude(monkeypatch):
    """The strict stand-in for Anthropic, with its address and key in the environment."""
    from anthropic_standin import StandIn

    with StandIn() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", server.key)
        yield server


@pytest.fixture
def gemini_live(monkeypatch):
    """The stand-in for Gemini Live, with its address, key and certificate in the environment."""
    from live_standin import LiveStandIn

    with LiveStandIn() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(scope="session")
def data_folder():
    """The folder of third-party recordings, which are not part of this repository."""
    if not os.environ.get("MODELHOOK_DATA"):
        pytest.skip("MODELHOOK_DATA does not name a folder of recordings.")
    return Path(os.environ["MODELHOOK_DATA"])


def _streamed(*args, **options):
    with modelhook.stream(*args, **options) as stream:
        list(stream)
    return stream.response


async def _astreamed(*args, **options):
    async with modelhook.astream(*args, **options) as stream:
        [chunk async for chunk in stream]
    return stream.response


STYLES = {
    "generate": modelhook.generate,
    "stream": _streamed,
    "agenerate": lambda *args, **options: asyncio.run(modelhook.agenerate(*args, **options)),
    "astream": lambda *args, **options: asyncio.run(_astreamed(*args, **options)),
}


@pytest.fixture(params=STYLES)
def call(request):
    """Each calling style, as a sync function that returns the reply."""
    return STYLES[request.param]
