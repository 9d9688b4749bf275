"""Embeddings, listing, pulls and hosted search, on the stand-in."""

import click
import pytest
from click.testing import CliRunner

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
def test_the_pull_command_shows_steps_as_text_and_a_bar_on_a_terminal(server, terminal):
    server.answer("/api/pull", *PULLED)
    group = click.Group()
    modelhook.Registry().call_hook("ollama", "register_commands", group=group)
    result = CliRunner(env={"TTY_COMPATIBLE": str(int(terminal)), "TERM": "xterm"}).invoke(
        group, ["pull", "test"]
    )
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
