"""Embeddings, listing, pulls and hosted search, on the stand-in."""

import os
import subprocess
import sys

import httpx
import pytest

import modelhook
import modelhook_ollama
from modelhook import ServerToolCall, ServerToolResult
from modelhook_ollama import Config, Progress

PULLED = [
    {"status": "pulling manifest"},
    {"status": "pulling a1", "digest": "sha256:a1", "total": 2_000_000},
    {"status": "pulling a1", "digest": "sha256:a1", "total": 2_000_000, "completed": 2_000_000},
    {"status": "writing [bold]\x1b]0;manifest"},
    {"status": "success"},
]


def test_embeddings_go_in_batches_and_keep_their_order(server):
    server.show["capabilities"] = ["embedding"]
    for numbers in range(256), range(256, 300):
        server.answer(
            "/api/embed", {"embeddings": [[float(each)] for each in numbers], "prompt_eval_count": 5}
        )
    vectors = modelhook.embed("ollama/test", ["a"] * 300)
    assert (vectors, vectors.usage.input_tokens) == ([[each] for each in range(300)], 10)
    assert [(len(each["input"]), each["truncate"]) for each in server.sent["/api/embed"]] == [
        (256, False),
        (44, False),
    ]


async def test_models_are_listed_by_the_names_that_people_use(server):
    server.answer("/api/tags", {"models": [{"name": "a:latest"}, {"name": "hf.co/b/c:Q4"}]})
    assert [each.name for each in await modelhook.Registry().list_models("ollama")] == ["a", "hf.co/b/c:Q4"]


def test_a_pull_reports_progress_and_renews_what_is_known(server):
    modelhook.generate("ollama/test", "Hi")
    server.answer("/api/pull", *PULLED)
    steps = []
    modelhook_ollama.pull("ollama/test:latest", steps.append)
    assert (len(steps), steps[2]) == (5, Progress("pulling a1", 2_000_000, 2_000_000))
    modelhook.generate("ollama/test", "Hi")
    assert len(server.sent["/api/show"]) == 2


@pytest.mark.parametrize(
    ("last", "error"),
    [
        (PULLED[1], modelhook.IncompleteReplyError),
        ({"error": "pull model manifest: file does not exist"}, modelhook.NotFoundError),
        ({"error": "no space left on device"}, modelhook.ProviderError),
    ],
)
def test_a_pull_that_fails_is_an_error(server, last, error):
    server.answer("/api/pull", PULLED[0], last)
    with pytest.raises(error):
        modelhook_ollama.pull("test")


@pytest.mark.parametrize("terminal", [False, True])
def test_the_pull_command_shows_steps_as_text_and_a_bar_on_a_terminal(server, command, terminal):
    server.answer("/api/pull", *PULLED)
    result = command("pull", "test", env={"TTY_COMPATIBLE": str(int(terminal)), "TERM": "xterm"})
    assert (result.exit_code, result.stdout) == (0, "Pulled test.\n")
    assert "writing [bold]]0;manifest" in result.stderr
    assert ("2.0/2.0 MB" in result.stderr) is terminal


def test_web_search_gives_sources_and_shows_as_a_built_in_tool(server):
    registry = modelhook.Registry()
    modelhook_ollama.init(Config(api_key="k3y", search_url=f"{server.url}/search"), registry=registry)
    server.say({"tool_calls": [{"function": {"name": "web_search", "arguments": {"query": "tides"}}}]})
    server.answer(
        "/search", {"results": [{"title": "Tides", "url": "https://sea.example", "content": "x" * 4010}]}
    )
    reply = modelhook.generate("ollama/test", "Tides?", tools=["ollama/web_search"], registry=registry)
    assert server.sent["/search"] == [{"query": "tides", "max_results": 3}]
    assert [(each.kind, each.url) for each in reply.citations] == [("web", "https://sea.example")]
    assert [type(part) for part in reply.parts[:2]] == [ServerToolCall, ServerToolResult]
    assert "10 more characters left out" in server.chats[1]["messages"][-1]["content"]


def test_web_search_needs_its_prefix_and_a_key(server):
    with pytest.raises(modelhook.UnsupportedError, match="ollama/web_search"):
        modelhook.generate("ollama/test", "Tides?", tools=["web_search"])
    with pytest.raises(modelhook.AuthError, match="OLLAMA_API_KEY"):
        modelhook.generate("ollama/test", "Tides?", tools=["ollama/web_search"])
    assert not server.chats


def test_the_search_command_lists_pages_as_text(server, command):
    registry = modelhook.Registry()
    modelhook_ollama.init(Config(api_key="k3y", search_url=f"{server.url}/search"), registry=registry)
    server.answer("/search", {"results": [{"title": "Tides\x1b[2J", "url": "https://sea.example"}]})
    assert command("search", "tides", registry=registry).stdout == "https://sea.example  Tides[2J\n"
    assert server.headers["authorization"] == "Bearer k3y"


def test_an_error_of_the_progress_function_stays_its_own(server):
    server.answer("/api/pull", *PULLED)
    with pytest.raises(ValueError, match="pulling manifest"):
        modelhook_ollama.pull("test", lambda step: int(step.status))


async def test_listing_uses_your_client_and_sends_no_key_in_the_clear(monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "planted-key")
    seen, registry = [], modelhook.Registry()
    transport = httpx.MockTransport(lambda request: seen.append(request) or httpx.Response(200, json={}))
    with httpx.Client(transport=transport) as client:
        modelhook_ollama.init(Config("gpu.example", http_client=client), registry=registry)
        with pytest.raises(modelhook.MalformedReplyError):
            await registry.list_models("ollama")
    assert [(each.url.host, "authorization" in each.headers) for each in seen] == [("gpu.example", False)]


def test_the_ollama_package_loads_on_first_use_whatever_the_host_looks_like(server):
    server.answer("/api/tags", {"models": [{"model": "a:latest"}]})
    script = """
import sys, modelhook
modelhook.generate("ollama/test", "Hi")
assert "ollama" not in sys.modules
assert modelhook.run_sync(modelhook.default_registry.list_models("ollama"))[0].name == "a"
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"OLLAMA_HOST": f'"{server.url}"'}, check=True
    )


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--from", "absent"], "ollama pull absent"),
        (["--from", "absent.gguf"], "no file"),
        (["--from", "a", "-o", "num_ctxx", "1"], "Did you mean 'num_ctx'"),
        (["--from", "a", "-o", "num_ctx", "big"], "takes a number"),
    ],
)
def test_nothing_is_created_or_downloaded_from_bad_input(server, command, arguments, says):
    server.fail(404, "model 'absent' not found", "/api/show")
    with pytest.raises(modelhook.ModelhookError, match=says):
        command("create", "new", "--force", *arguments)
    assert not server.sent["/api/create"]
