import os
import pickle
import random
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, field_validator

import modelhook
import modelhook_anthropic
import modelhook_gemini
import modelhook_ollama
import modelhook_openai
from modelhook import (
    Citation,
    ConfigError,
    Finish,
    Media,
    Message,
    ProviderData,
    ProviderError,
    Registry,
    Request,
    Text,
    Thinking,
    Tool,
    ToolCall,
    Usage,
    generate,
)
from modelhook.testing import MiddlewareConformance
from modelhook_cache import Cache
from modelhook_cache._key import key_of
from modelhook_mock import scripted


class TestConformance(MiddlewareConformance):
    middleware = "cache/memory"


@pytest.fixture(params=["memory", "file"])
def make(request, tmp_path):
    return lambda **options: Cache(tmp_path / "cache.db" if request.param == "file" else None, **options)


@pytest.fixture
def cache(make):
    return make()


def hit(reply):
    return "cached" in [each.kind for each in reply.adjustments]


def playing(*turns, name="player", **can):
    """A model that plays these turns, and the requests that it got."""
    requests = []

    async def play(request):
        requests.append(request)
        for event in turns[min(len(requests), len(turns)) - 1]:
            if isinstance(event, Exception):
                raise event
            yield event

    can = modelhook.Capabilities(
        **{"multiturn": True, "tools": True, "media": True, "output_schema": True} | can
    )
    return Registry().define_model("test", name, play, capabilities=can), requests


def test_a_hit_is_marked_free_and_needs_no_budget(cache):
    model, requests = playing(["Hello", Usage(10, 5)])
    options = {"middleware": [cache], "budget": modelhook.Budget(requests=1)}
    first, second = generate(model, "Hi", **options), generate(model, "Hi", **options)
    assert (hit(first), first.usage, first.cost) == (False, Usage(10, 5), None)
    assert (hit(second), second.usage, second.cost, second.text) == (True, Usage(), 0, "Hello")
    assert len(requests) == 1


@pytest.mark.parametrize("seed", range(8))
async def test_a_hit_streams_what_the_miss_did(cache, seed):
    signed = ProviderData("test", {"signature": "c2ln"})
    events = [
        "é\n",
        " 😀",
        Thinking("hm"),
        Thinking("", provider_data=signed),
        Text("x", provider_data=signed),
    ]
    events += [Media("image/png", bytes(range(256))), modelhook.ServerToolCall("search", {"q": 1}, "s")]
    turn = [*random.Random(seed).choices(events, k=12), "end", Citation("web", "T"), Finish("length", "MAX")]
    model, _ = playing(turn)
    seen = []
    for _ in range(2):
        async with modelhook.astream(model, "Hi", middleware=[cache]) as stream:
            chunks = [(chunk.text, chunk.part) async for chunk in stream]
        reply = stream.response
        seen.append((chunks, reply.messages, reply.finish_reason, reply.raw_finish_reason, reply.model))
    assert hit(reply)
    assert seen[0] == seen[1]


def key(model="mock/echo", registry=None, prompt="Hi", config=None, metadata=None, **more):
    model = modelhook.lookup_model(model, registry=registry) if isinstance(model, str) else model
    messages = more.pop("messages", [Message.user(prompt)])
    request = Request(model, messages, model.config_type(**config or {}), model.registry, **more)
    return key_of(request, metadata or {})


def test_all_that_decides_the_reply_is_in_the_key():
    @dataclass
    class Search(modelhook.ServerTool):
        site: str

    def called(arguments, result):
        call = ToolCall("f", modelhook.parse_json(arguments), "a")
        return [Message.user("Hi"), Message.model(call), Message.tool(call.result(result))]

    changes = [
        {},
        {"model": "ollama/a"},
        {"model": "ollama/b"},
        {"prompt": "Hi "},
        {"messages": [Message.system("Hi")]},
        *({"prompt": ["Hi", Media("image/png", data)]} for data in (b"a", b"b")),
        *({"messages": called('{"n": 1.00000000000000000001}', each)} for each in "ab"),
        {"messages": called('{"n": 1.00000000000000000002}', "a")},
        {"config": {"seed": 1}},
        *({"tools": [Tool("f", each)]} for each in "ab"),
        {"tools": [Tool("f", "a", provider_options={"x": {"strict": True}})]},
        *({"server_tools": [Search(each)]} for each in "ab"),
        {"tool_choice": "none"},
        *({"output_schema": {"properties": dict.fromkeys(each, True)}} for each in ("ab", "ba")),
        *(
            {"metadata": {"tenant": each}}
            for each in (1, "1", uuid.UUID(int=1), uuid.UUID(int=2), key, Search)
        ),
    ]
    keys = [key(**each) for each in changes]
    assert len(set(keys)) == len(changes)
    assert keys == [key(**each) for each in changes]
    assert key(metadata={"a": 1, "b": 2}, stream=True) == key(metadata={"b": 2, "a": 1})


@pytest.mark.parametrize(
    "plugin", [modelhook_anthropic, modelhook_gemini, modelhook_ollama, modelhook_openai]
)
def test_accounts_are_kept_apart_and_equal_ones_share(plugin, monkeypatch):
    prefix = plugin.__name__.removeprefix("modelhook_")

    def key_for(api_key=None):
        registry = Registry()
        if api_key:
            plugin.init(plugin.Config(api_key=api_key), registry=registry)
        return key(f"{prefix}/m", registry)

    assert key_for("a") == key_for("a") != key_for("b")
    monkeypatch.setenv(f"{prefix.upper()}_API_KEY", "a")
    before = key_for()
    monkeypatch.setenv("UNRELATED", "x")
    assert key_for() == before
    monkeypatch.setenv(f"{prefix.upper()}_API_KEY", "b")
    assert key_for() != before


@pytest.mark.parametrize("plugin", [modelhook_anthropic, modelhook_openai])
def test_what_a_model_was_defined_with_counts(plugin):
    given = [{}, {"api_key": "a"}, {"api_key": "b"}, {"base_url": "http://127.0.0.1:1/a"}]
    keys = [key(plugin.define_model("m", registry=Registry(), **each)) for each in given * 2]
    assert len(set(keys)) == len(given)


def test_settings_that_cannot_be_seen_through_are_their_own():
    class Settings:
        token = "a"

    registry, one, other = Registry(), Settings(), Settings()
    model = registry.define_model("test", "m", lambda request: iter(["x"]))
    keys = []
    for each in one, other, one:
        registry.configure("test", each)
        keys.append(key(model))
    one.token = "b"
    assert keys[1] != keys[0] == keys[2] != key(model)


def test_only_the_named_metadata_counts(make):
    cache = make(metadata=["tenant"])
    calls = [{"tenant": "a", "request": 1}, {"tenant": "a", "request": 2}, {"tenant": "b"}]
    replies = [generate("mock/echo", "Hi", middleware=[cache], metadata=each) for each in calls]
    assert list(map(hit, replies)) == [False, True, False]
    with pytest.raises(ConfigError, match="'tenant'"):
        generate("mock/echo", "Hi", middleware=[cache], metadata={"tennant": "a"})


def test_errors_and_streams_that_are_left_are_not_kept(cache):
    model, requests = playing(["Half", ProviderError("Cut off.")], ["One ", "two"])
    with pytest.raises(ProviderError):
        generate(model, "Hi", middleware=[cache])
    with modelhook.stream(model, "Hi", middleware=[cache]) as stream:
        next(iter(stream))
    assert generate(model, "Hi", middleware=[cache]).text == "One two"
    assert len(requests) == 3


class Count(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def _enough(cls, n):
        if n < LEAST[0]:
            raise ValueError("too few")
        return n


LEAST = [0]


def test_rejected_output_is_never_served(cache):
    model, requests = playing(['{"n": -1}'], ['{"n": 1', Finish("length")], ['{"n": -2}'], ['{"n": 3}'])
    options = {"output": Count, "middleware": [cache]}
    for _ in range(2):
        with pytest.raises(modelhook.OutputError):
            generate(model, "Count", output_retries=0, **options)
    assert generate(model, "Count", **options).output.n == 3
    again = generate(model, "Count", output_retries=0, **options)
    assert (hit(again), again.output.n, len(requests)) == (True, 3, 4)


def test_a_hit_that_is_rejected_is_forgotten(cache):
    model, _ = playing(['{"n": 1}'], ['{"n": 5}'])
    options = {"output": Count, "middleware": [cache], "output_retries": 0}
    generate(model, "Count", **options)
    LEAST[0] = 2
    try:
        with pytest.raises(modelhook.OutputError):
            generate(model, "Count", **options)
        assert generate(model, "Count", **options).output.n == 5
    finally:
        LEAST[0] = 0


def test_output_that_follows_tools_is_asked_for_as_before(cache):
    model, requests = playing(["It is three."], ['{"n": 3}'], tools_with_output=False)
    options = {"output": Count, "tools": [Tool("f")], "middleware": [cache]}
    first, second = generate(model, "Count", **options), generate(model, "Count", **options)
    assert (second.messages, second.output.n, len(requests)) == (first.messages, 3, 2)


@pytest.mark.parametrize("order", [1, -1])
def test_a_fallback_answers_as_itself(cache, order):
    down = ProviderError("Down.")
    main, _ = playing([down], [down], ["main"], name="main")
    spare, requests = playing(["spare"], name="spare")
    middleware = [cache, modelhook.Fallback(spare)][::order]
    replies = [generate(main, "Hi", middleware=middleware) for _ in range(3)]
    assert [(each.text, each.model, hit(each)) for each in replies] == [
        ("spare", "test/spare", False),
        ("spare", "test/spare", True),
        ("main", "test/main", False),
    ]
    assert len(requests) == 1


def test_other_middleware_always_runs_and_may_ask_twice(cache):
    async def shout(request, call_next):
        async for event in call_next(request.replace(messages=[Message.user("HI")])):
            yield event

    async def second_try(request, call_next):
        [event async for event in call_next(request)]
        async for event in call_next(request):
            yield event

    assert generate("mock/echo", "Hi", middleware=[cache, shout]).text == "HI"
    assert generate("mock/echo", "Hi", middleware=[cache]).text == "Hi"
    assert generate(scripted("one", "two"), "Hi", middleware=[cache, second_try]).text == "two"


def test_an_old_approval_does_not_cover_a_hit(cache):
    paid = []
    pay = Tool("pay", function=lambda: paid.append(1), confirm=True)
    model, requests = playing([ToolCall("pay", id="from_server")], ["Paid."])
    options, answers = {"tools": [pay], "middleware": [cache]}, {}
    for count in range(3):
        with pytest.raises(modelhook.ApprovalRequired) as pause:
            generate(model, "Pay", approve=answers, **options)
        assert len(paid) == count
        answers[pause.value.calls[0].id] = True
        assert generate(model, messages=pause.value.messages, approve=answers, **options).text == "Paid."
    assert (len(paid), len(requests)) == (3, 2)


def test_replies_expire_and_can_be_cleared(make, monkeypatch):
    cache, now = make(seconds=60), time.time()
    found = []
    for later in 0, 59, 61, 62:
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        found.append(hit(generate("mock/echo", "Hi", middleware=[cache])))
    cache.clear()
    assert [*found, hit(generate("mock/echo", "Hi", middleware=[cache]))] == [False, True, False, True, False]


def test_the_oldest_go_first(make, tmp_path):
    cache = make(max_bytes=100_000)
    prompts = [f"{number}" + "x" * 10_000 for number in range(20)]
    for each in [*prompts, "x" * 200_000]:
        generate("mock/echo", each, middleware=[cache])
    assert sum(each.stat().st_size for each in tmp_path.glob("cache.db*")) <= 100_000
    assert [hit(generate("mock/echo", prompts[n], middleware=[cache])) for n in (-1, 0)] == [True, False]


def test_the_file_is_private_and_holds_no_request(tmp_path):
    path = tmp_path / "new" / "cache.db"
    model, _ = playing(["the answer"])
    model.registry.configure("test", {"api_key": "sk-secret"})
    cache = Cache(path)
    generate(model, "the question", middleware=[cache], metadata={"tenant": "acme"})
    assert [each in path.read_bytes() for each in (b"answer", b"sk-secret", b"question", b"acme")] == [
        1,
        0,
        0,
        0,
    ]
    assert hit(
        generate(
            model, "the question", middleware=[pickle.loads(pickle.dumps(cache))], metadata={"tenant": "acme"}
        )
    )
    if os.name == "posix":
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o644)
    cache.clear()
    assert b"answer" not in path.read_bytes()
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


def test_another_kind_of_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("Notes.\n" * 100)
    (tmp_path / "byte").write_text("x")
    with closing(sqlite3.connect(tmp_path / "other")) as db:
        db.execute("CREATE TABLE orders (id)")
    for path in [tmp_path / name for name in ("notes", "byte", "other")]:
        before = path.read_bytes(), path.stat().st_mode
        with pytest.raises(ConfigError, match="is not a cache"):
            generate("mock/echo", "Hi", middleware=[Cache(path)])
        assert (path.read_bytes(), path.stat().st_mode) == before


def test_damage_does_not_cost_the_answer(tmp_path):
    cache = Cache(path := tmp_path / "cache.db")
    generate("mock/echo", "Hi", middleware=[cache])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE replies SET reply = '[1'")
    assert [hit(generate("mock/echo", "Hi", middleware=[cache])) for _ in range(2)] == [False, True]
    reply = generate("mock/echo", "Hi", middleware=[Cache(path / "under a file")])
    assert (reply.text, [each.kind for each in reply.adjustments]) == ("Hi", ["cache_failed"])


def test_processes_share_a_file(tmp_path):
    script = """if True:
        import sys, modelhook, modelhook_cache
        modelhook.use(modelhook_cache.Cache(sys.argv[1]))
        for n in range(20):
            assert not modelhook.generate("mock/echo", f"{sys.argv[2]} {n}").adjustments
    """
    path = tmp_path / "cache.db"
    writers = [subprocess.Popen([sys.executable, "-c", script, path, name]) for name in "abc"]
    assert [each.wait() for each in writers] == [0, 0, 0]
    cache = Cache(path)
    assert all(hit(generate("mock/echo", f"{w} {n}", middleware=[cache])) for w in "abc" for n in range(20))


@pytest.mark.parametrize("wrong", [{"seconds": 0}, {"max_bytes": 10}, {"metadata": "tenant"}, {"path": 60}])
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        Cache(**wrong)


def test_hits_do_not_wait_for_the_rate_limit_of_a_batch():
    cache, hourly = Cache(), modelhook.RateLimit(1, 3600)
    for expected in False, True:
        [result] = modelhook.batch("mock/echo", ["Hi"], middleware=[cache], rate_limit=hourly)
        assert hit(result.reply) == expected


@pytest.mark.parametrize("from_tool", [False, True])
def test_what_is_behind_a_url_may_change_so_it_is_never_a_hit(from_tool):
    photo = modelhook.Media.from_url("https://shop.test/camera.png")
    look = modelhook.ToolCall("look", {}, "1")
    messages = [modelhook.Message.user("What is there?", photo)]
    if from_tool:
        result = modelhook.ToolResult("look", "Here.", "1", media=(photo,))
        messages = [
            modelhook.Message.user("Look."),
            modelhook.Message.model(look),
            modelhook.Message.tool(result),
        ]
    cache, model = Cache(), scripted("A cat.", "A dog.")
    replies = [modelhook.generate(model, messages=messages, middleware=[cache]) for _ in range(2)]
    assert [each.text for each in replies] == ["A cat.", "A dog."]
    assert [each.kind for each in replies[1].adjustments] == ["cache_skipped"]
