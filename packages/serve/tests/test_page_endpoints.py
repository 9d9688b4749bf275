"""What the page asks of the server."""

import json
import random
import re
from contextlib import contextmanager
from dataclasses import replace

import pytest
import serving as servers

import modelhook
from modelhook import ConfigError, Media, Message, ToolCall, ToolOutput, Usage
from modelhook_history import History
from modelhook_mock import scripted
from modelhook_serve import ServedModel, create_app


@contextmanager
def serving(models, history_key="own", **options):
    with servers.serving(models, history_key=history_key, **options) as site:
        site.http.headers["x-history-key"] = "own"
        yield site


@pytest.fixture
def history(tmp_path):
    with History(tmp_path / "history.db") as history:
        yield history


def record(history, model, prompt="Hi", middleware=(), **options):
    modelhook.generate(model, prompt, middleware=[history, *middleware], **options)
    return history.list()[0].id


def test_the_files_need_no_key_and_everything_else_does():
    with serving(["mock/echo"]) as site:
        del site.http.headers["authorization"]
        page = site.http.get("/")
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
        for path in re.findall(r'"(page/[^"]+)"', page.text):
            assert site.http.get(path).status_code == 200
        assert site.http.get("/page/files.py").status_code == 404
        for path in "about", "calls", "usage", "calls/ab":
            assert site.http.get(f"/api/page/{path}").status_code == 401
        for path in "markdown", "calls/ab/again":
            assert site.post(f"/api/page/{path}").status_code == 401


@pytest.mark.parametrize(("history_key", "owner"), [("own", 200), (None, 403)])
def test_the_key_alone_does_not_open_the_history_even_from_this_machine(history, history_key, owner):
    """A proxy on this machine can make any request look local."""
    call = record(history, scripted("Secret."))
    with serving(["mock/echo"], history_key, store=history.location) as site:
        del site.http.headers["x-history-key"]
        for given, status in (None, 403), ("", 403), (servers.KEY, 403), ("own", owner):
            headers = {} if given is None else {"x-history-key": given}
            for path in "calls", "usage", f"calls/{call}":
                assert site.http.get(f"/api/page/{path}", headers=headers).status_code == status
            assert site.post(f"/api/page/calls/{call}/again", headers).status_code == status
    with pytest.raises(ConfigError, match="not empty"):
        create_app(["mock/echo"], key="k", history_key="")


def test_a_bad_filter_or_database_is_named(tmp_path):
    (broken := tmp_path / "broken.db").write_text("not a database" * 100)
    with serving(["mock/echo"]) as site:
        for query, told in (
            ("since=monday", "since"),
            ("metadata=x", "KEY=VALUE"),
            ("status=x", "status"),
            ("x=1", "x"),
        ):
            answer = site.http.get(f"/api/page/calls?{query}")
            assert (answer.status_code, told in answer.json()["error"]["message"]) == (400, True)
        assert site.http.get("/api/page/calls/ab").status_code == 404
    with serving(["mock/echo"], store=broken) as site:
        assert "broken.db" in site.http.get("/api/page/calls").json()["error"]["message"]


def test_an_attachment_is_not_repeated_for_each_attempt(history):
    model = scripted(*(ToolCall("step", {"n": n}) for n in range(10)), "Done.")
    tool = modelhook.tool(lambda n: n, name="step")
    call = record(history, model, ["Look.", Media("image/png", b"x" * 300_000)], tools=[tool])
    with serving([ServedModel("mock/echo", middleware=[history])]) as site:
        assert 400_000 < len(site.http.get(f"/api/page/calls/{call}").content) < 500_000


def test_running_again_replays_results_and_runs_no_tool(history):
    paid = []

    def pay(amount: int) -> ToolOutput:
        """Pay."""
        paid.append(amount)
        return ToolOutput(f"Paid {amount}.", [Media("image/png", b"receipt")])

    five, six = (ToolCall("pay", {"amount": amount}) for amount in (5, 6))
    options = {"system": "Be brief.", "config": {"temperature": 0.5}, "tools": [pay]}
    call = record(history, scripted(five, "Done."), "Pay", **options)
    same, other, twice = scripted(five, ["Paid.", Usage(3, 4)]), scripted(six), scripted([five, five])
    models = {"same": same, "other": other, "twice": twice}
    served = {
        name: ServedModel(each, system="Own.", tools=[pay], approved="pay") for name, each in models.items()
    }
    with serving(served, store=history.location) as site:
        runs = {name: site.post(f"/api/page/calls/{call}/again", model=name).json() for name in models}
    assert paid == [5]
    assert [len(run["not_run"]) for run in runs.values()] == [0, 1, 1]
    assert runs["same"]["usage"]["output_tokens"] == 4
    last = same.requests[-1]
    [result] = last.messages[-1].tool_results
    assert (last.messages[0].text, last.config.temperature) == ("Be brief.", 0.5)
    assert (result.content, result.media[0].data) == ("Paid 5.", b"receipt")
    assert len(history.list()) == 1  # this server does not record


def test_running_again_keeps_out_what_middleware_took_out(history):
    def redact(request, call_next):
        return call_next(replace(request, messages=[Message.user("My card is [card].")]))

    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
    call = record(history, scripted('{"ok": true}'), "My card is 4111.", [redact], output=schema)
    model = scripted('{"ok": false}')
    with serving([ServedModel(model, budget=modelhook.Budget(requests=1))], store=history.location) as site:
        statuses = [site.post(f"/api/page/calls/{call}/again").status_code for _ in range(2)]
    assert statuses == [200, 429]
    assert (model.requests[0].messages[0].text, model.requests[0].output_schema) == (
        "My card is [card].",
        schema,
    )


def test_any_markdown_gives_only_plain_elements_with_a_start_for_each_block():
    allowed = (
        "p h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code em strong s a img br hr table thead tbody tr th td"
    )

    def check(node):
        if not isinstance(node, str):
            tag, attributes, *children = node
            assert tag in allowed.split()
            assert attributes.keys() <= {"href", "src", "alt", "title", "start", "style"}
            for child in children:
                check(child)

    bits = [
        "\n",
        "\n\n",
        "# ",
        "- ",
        "2. ",
        "> ",
        "```",
        "*",
        "`",
        "a|b\n-|-\n",
        "[a](b)",
        "![a](b)",
        "<b>",
        "---",
    ]
    bits += ["    ", "text", "[a]: b", "https://a.example", "\r", "\0", "~~"]
    chance = random.Random(1)
    with serving(["mock/echo"]) as site:
        for _ in range(60):
            parsed = site.post("/api/page/markdown", text="".join(chance.choices(bits, k=40))).json()
            assert len(parsed["blocks"]) == len(parsed["starts"])
            for block in parsed["blocks"]:
                check(block)
        assert '"a"' not in json.dumps(site.post("/api/page/markdown", text="Run setup.py").json())
        for text in "> " * 200 + "deep", "x" * 200_001:
            assert site.post("/api/page/markdown", text=text).status_code == 400
