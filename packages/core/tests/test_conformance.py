"""A sound plugin passes every check of the kit, and each check fails a broken one."""

import asyncio
import json
import subprocess
import sys
import types
import urllib.request
import uuid
from dataclasses import dataclass, field, replace
from importlib.metadata import EntryPoint

import pytest

import modelhook
from modelhook import Capabilities, Finish, Media, Message, ProviderData, Text, ToolCall, Usage, http
from modelhook.testing import (
    LoaderConformance,
    MiddlewareConformance,
    ModelConformance,
    ToolConformance,
    _server,
)

PICTURE = Media("image/png", b"picture")
CAN = Capabilities(
    multiturn=True, system_role=True, media=True, tools=True, tool_choice=True, output_schema=True, embed=True
)


async def sound(request):
    last, config = request.messages[-1], request.config
    yield Usage(len(repr(request.messages)) + len(request.tools), 1)
    if request.output_schema:
        yield last.text
    elif request.tools and request.tool_choice not in ("auto", "none"):
        yield ToolCall("get_weather", {"city": "Paris"})
    elif config.max_output_tokens:
        yield "It"
        yield Finish("length")
    else:
        yield "It is "
        yield "" if config.stop_sequences else "Paris"


async def vectors(request):
    return [[len(text), 1.0] for text in request.texts]


def define(generate=sound, embed=vectors, can=CAN, registry=None):
    registry = registry or modelhook.Registry()
    return registry.define_model("acme", "v1", generate, capabilities=can, embedder=modelhook.Embedder(embed))


@dataclass
class Config:
    url: str
    key: str = field(repr=False)


async def remote(request):
    config = request.registry.config("acme", Config)
    async with http.request(config.url, {}, headers={"x-key": config.key}, secret=config.key) as response:
        yield (await response.json())["text"]


def connected(url, key, generate=remote, config=Config):
    model = define(generate)
    model.registry.configure("acme", config(url, key))
    return model


class TestSoundModel(ModelConformance):
    @pytest.fixture
    def model(self):
        return define()

    def connect(self, url, key):
        return connected(url, key)


def suite_for(model, **members):
    suite = type("Suite", (ModelConformance,), members)()
    suite._model, suite._can = model, model.capabilities
    return suite


def outcome(check, model, *arguments, **members):
    """The message with which a check fails."""
    suite = suite_for(model, **members)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as failure:
        getattr(suite, check)(*arguments)
    return failure.value


def sending(change):
    """A plugin that changes the request."""
    return lambda request: sound(request.replace(**change(request)))


def keeping(keep):
    return sending(lambda request: {"messages": [each for each in request.messages if keep(each, request)]})


def ignoring(option):
    return sending(lambda request: {"config": request.config.model_copy(update={option: None})})


def adding(events):
    async def generate(request):
        for event in events(request):
            yield event
        async for event in sound(request):
            yield event

    return generate


def each_message(change):
    return sending(lambda request: {"messages": list(map(change, request.messages))})


def editing(edit):
    return adding(lambda request: edit(request) or ())


def leaking_a_task(request, tasks=[]):  # noqa: B006
    tasks.append(asyncio.create_task(asyncio.sleep(60)))
    return ()


def tied_to_one_loop(request, loops=[]):  # noqa: B006
    loops.append(asyncio.get_running_loop())
    loops[0].call_soon(int)
    return ()


async def prose(request):
    yield "That looks like JSON."
    yield Usage(1, 1)


def signed(data):
    return [Text("", provider_data=ProviderData("acme", data))]


BROKEN = [
    ("test_reply", adding(lambda _: [PICTURE]), "holds image and text"),
    ("test_usage", adding(lambda _: [Usage(thinking_tokens=9)]), "do not add up"),
    ("test_streaming", adding(lambda request: ["It "] * request.stream), "The text"),
    ("test_streaming", adding(lambda request: [Usage(5)] * request.stream), "input tokens"),
    ("test_streaming", adding(lambda request: [] if request.stream else signed({"a": 1})), "provider data"),
    ("test_history", keeping(lambda message, request: message is request.messages[-1]), "history changed"),
    ("test_system_role", keeping(lambda message, _: message.role != "system"), "system message changed"),
    ("test_media", each_message(lambda message: Message.user(message.text)), "attachment changed"),
    ("test_tool_calls", adding(lambda _: [ToolCall("get_weather")]), "incomplete"),
    ("test_tool_calls", editing(lambda request: request.tools[0].parameters.clear()), "caller's tool"),
    ("test_tool_results", each_message(lambda each: replace(each, parts=each.parts[:1])), "call_Rome"),
    ("test_tool_choice", sending(lambda _: {"tool_choice": "auto"}), "did not follow"),
    ("test_output_schema", prose, "no valid output"),
    ("test_output_schema", editing(lambda r: r.output_schema["$defs"]["City"].clear()), "caller's schema"),
    ("test_length_limit", ignoring("max_output_tokens"), "ended as a stop"),
    ("test_stop_sequences", ignoring("stop_sequences"), "holds the stop sequence"),
    ("test_save_and_load", adding(lambda _: signed({"signature": b"x"})), "bytes is not JSON"),
    ("test_save_and_load", adding(lambda _: signed({"span": (1, 2)})), "changed when it was saved"),
    ("test_event_loops", adding(tied_to_one_loop), "loop is closed"),
    ("test_early_exit", adding(leaking_a_task), "outlived"),
]


@pytest.mark.parametrize(("check", "generate", "seen"), BROKEN, ids=[each[0] for each in BROKEN])
def test_a_broken_model_fails_with_the_fix(check, generate, seen):
    failure = outcome(check, define(generate))
    assert seen in failure.msg
    assert "\nFix: " in failure.msg


def test_a_broken_contract_is_not_given_the_fix_of_another_fault():
    failure = outcome("test_history", define(adding(lambda _: [{"text": "Hi"}])))
    assert "yielded dict" in failure.msg
    assert "Fix: " not in failure.msg


def test_a_name_that_cannot_be_loaded_fails_without_a_traceback(tmp_path):
    suite = "from modelhook import testing\nclass TestIt(testing.ModelConformance):\n    model = 'no/such'"
    (tmp_path / "test_it.py").write_text(suite)
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert "UnknownNameError" in done.stdout
    assert "lookup_model" not in done.stdout


@pytest.mark.parametrize("careful", [True, False])
def test_half_a_stream_must_not_pass_for_a_reply(careful, monkeypatch):
    def answer(handler):
        handler._answer(200, '"It"\n" is"\n" Paris"\nnull\n')

    async def generate(request):
        async with http.request(server.url) as response:
            async for piece in response.lines():
                if piece is None:
                    return
                yield piece
        if careful:
            raise modelhook.IncompleteReplyError("Cut off.")

    monkeypatch.setattr(_server._Handler, "do_GET", answer)
    with _server.failing_server(200) as server:
        if careful:
            suite_for(define(generate)).test_cut_stream()
        else:
            assert "'It is', passed for the whole" in outcome("test_cut_stream", define(generate)).msg


def test_a_model_that_never_gets_its_tools_fails():
    model = define(sending(lambda _: {"tools": ()}), can=Capabilities(tools=True))
    assert "tool changed neither" in outcome("test_tool_calls", model).msg


def test_vectors_out_of_order_fail():
    async def backwards(request):
        return (await vectors(request))[::-1]

    assert "another's vector" in outcome("test_embeddings", define(embed=backwards)).msg


def test_a_package_without_the_five_names_fails(monkeypatch):
    entries = {"acme": [EntryPoint("acme", "json", "modelhook")]}
    monkeypatch.setattr("modelhook.plugins.installed", lambda: entries)
    assert "lacks init, Config" in outcome("test_exports", define()).msg


async def blocking(request):
    with urllib.request.urlopen(request.registry.config("acme", Config).url) as response:
        yield json.load(response)["text"]


async def without_secret(request):
    config = request.registry.config("acme", Config)
    async with http.request(config.url, {}, headers={"x-key": config.key}):
        yield "Hi"


async def key_in_url(request):
    config = request.registry.config("acme", Config)
    async with http.request(f"{config.url}?key={config.key}", {}, secret=config.key):
        yield "Hi"


async def error_as_text(request):
    try:
        yield await anext(remote(request))
    except modelhook.ModelhookError:
        yield "Sorry."


@pytest.mark.parametrize(
    ("check", "arguments", "options", "seen"),
    [
        ("test_error_types", ["drop"], {"generate": blocking}, "Expected NetworkError"),
        ("test_error_types", [429], {"generate": error_as_text}, "returned a reply"),
        ("test_key_stays_secret", [], {"generate": without_secret}, "in the error"),
        ("test_key_stays_secret", [], {"generate": key_in_url}, "in the URL"),
        (
            "test_key_stays_secret",
            [],
            {"config": type("Shown", (Config,), {"__repr__": lambda c: c.key})},
            "repr",
        ),
        ("test_cancellation", [], {"generate": blocking}, "kept its connection"),
    ],
)
def test_a_broken_http_model_fails(check, arguments, options, seen, monkeypatch):
    monkeypatch.setattr(_server._Handler, "timeout", 0.2)
    failure = outcome(check, define(), *arguments, connect=lambda _, url, key: connected(url, key, **options))
    assert seen in failure.msg


def test_every_check_has_a_broken_plugin():
    elsewhere = {
        "test_cut_stream",
        "test_embeddings",
        "test_embedded_media",
        "test_rerank",
        "test_exports",
        "test_error_types",
        "test_key_stays_secret",
        "test_cancellation",
    }
    assert {each[0] for each in BROKEN} | elsewhere == {
        each for each in dir(ModelConformance) if each.startswith("test_")
    }


def test_what_is_not_declared_or_cannot_be_told_is_skipped():
    async def silent_about_usage(request):
        yield "Hi"

    assert isinstance(outcome("test_media", define(can=Capabilities())), pytest.skip.Exception)
    assert isinstance(outcome("test_history", define(silent_about_usage)), pytest.skip.Exception)


class TestModelThatVariesByItself(ModelConformance):
    model = define(adding(lambda request: [] if request.output_schema else [f"{uuid.uuid4()} "]))


@modelhook.tool(confirm=True)
def close_account(context: modelhook.ToolContext[str]) -> str:
    """Close the customer's account."""
    return context.value.upper()


class TestFunctionWithContext(ToolConformance):
    tool = close_account
    context = "main"


def undescribed(word: str) -> str:
    """Repeat a word."""
    return word


def unsendable() -> object:
    """Return what no model can read."""
    return types.SimpleNamespace()


@pytest.mark.parametrize(
    ("check", "function", "seen"),
    [
        ("test_description", undescribed, "word has no description"),
        ("test_call", undescribed, "the model is told"),
        ("test_call", unsendable, "neither JSON data nor Media"),
    ],
)
def test_a_broken_tool_fails(check, function, seen, monkeypatch):
    suite = type("Suite", (ToolConformance,), {"tool": function})()
    with pytest.raises(pytest.fail.Exception, match=seen):
        getattr(suite, check)()


def yielding(*events):
    async def generate(request):
        for event in events:
            if isinstance(event, Exception):
                raise event
            yield event

    return generate


async def transcribe(request):
    [audio] = request.messages[-1].media
    assert audio.mime_type == "audio/wav"
    assert not request.messages[-1].text
    yield Finish(allow_empty=True)


async def overlap(request):
    return [len({*request.query.split()} & {*each.split()}) for each in request.documents]


async def sizes(request):
    return [[len(each if isinstance(each, str) else each.data), 1.0] for each in request.inputs]


def kind(generate=None, vectors=None, scores=None, **declared):
    return modelhook.Registry().define_model(
        "acme",
        "v1",
        generate,
        capabilities=Capabilities(**declared),
        embedder=vectors and modelhook.Embedder(vectors),
        reranker=scores and modelhook.Reranker(scores),
    )


KINDS = {
    "image": kind(yielding(PICTURE), gives=["image"]),
    "editor": kind(yielding(PICTURE), gives=["image"], media=["image/*"], needs_media=True),
    "speech": kind(yielding(Media("audio/mpeg", b"sound")), gives=["audio"]),
    "transcription": kind(transcribe, media=["audio/*"], needs_media=True),
    "embedding": kind(vectors=sizes, embed=True, embed_media=["image/*"]),
    "rerank": kind(scores=overlap, rerank=True),
}


class TestOtherKinds(ModelConformance):
    @pytest.fixture(params=KINDS, autouse=True)
    def model(self, request):
        return KINDS[request.param]


async def sorted_scores(request):
    return sorted(await overlap(request), reverse=True)


@pytest.mark.parametrize(
    ("check", "model", "advice"),
    [
        ("test_reply", kind(yielding(PICTURE)), 'gives=("image",)'),
        ("test_reply", kind(yielding(""), media=["audio/*"], needs_media=True), "allow_empty=True"),
        ("test_streaming", kind(yielding(modelhook.InputError("Send audio.")), media=True), "needs_media"),
        ("test_history", kind(yielding(modelhook.AuthError("No key.")), multiturn=True), "a key that it"),
        ("test_event_loops", kind(yielding(KeyError("text"))), "Correct the exception"),
        ("test_usage", kind(yielding("Hi"), reports_cost=True), "Set `cost`"),
        ("test_rerank", kind(scores=sorted_scores, rerank=True), "in their order"),
        ("test_embedded_media", kind(vectors=vectors, embed=True, embed_media=True), "request.inputs"),
    ],
)
def test_the_advice_follows_from_the_error(check, model, advice, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda *_: 0)  # no wait between attempts
    assert advice in outcome(check, model).msg.partition("Fix: ")[2]


class TestSoundMiddleware(MiddlewareConformance):
    middleware = modelhook.RateLimit(1e6)


def changing(event=lambda each: [each], message=lambda each: each):
    async def middleware(request, call_next):
        async for each in call_next(request.replace(messages=list(map(message, request.messages)))):
            for changed in event(each):
                yield changed

    return middleware


async def hiding_errors(request, call_next):
    try:
        async for event in call_next(request):
            yield event
    except modelhook.ProviderError:
        raise RuntimeError("It failed.") from None


@pytest.mark.parametrize(
    ("check", "middleware", "seen"),
    [
        ("test_reply", changing(lambda e: [] if isinstance(e, Finish) else [e]), "Finish was lost"),
        (
            "test_streaming",
            changing(lambda e: [e.replace("Paris", "X") if type(e) is str else e]),
            "letter by",
        ),
        ("test_other_parts", changing(message=lambda m: replace(m, parts=m.parts[:1])), "attachment did not"),
        ("test_errors", hiding_errors, "error became"),
        (
            "test_event_loops",
            changing(lambda e, loops=[]: tied_to_one_loop(e, loops) or [e]),
            "loop is closed",
        ),
        ("test_early_exit", changing(lambda e: leaking_a_task(e) or [e]), "outlived"),
    ],
)
def test_broken_middleware_fails(check, middleware, seen):
    suite = type("Suite", (MiddlewareConformance,), {"middleware": middleware})()
    with pytest.raises(pytest.fail.Exception, match=seen):
        getattr(suite, check)()


@pytest.fixture
def define_loader(monkeypatch):
    monkeypatch.setattr("modelhook._api.load.default_registry", registry := modelhook.Registry())
    return lambda loader: registry.define_loader("notes", loader)


class TestSoundLoader(LoaderConformance):
    missing = "notes:none"

    @pytest.fixture
    def reference(self, define_loader):
        define_loader({"one": "A note."}.get)
        return "notes:one"


async def loader_on_one_loop(ref, loops=[]):  # noqa: B006
    return tied_to_one_loop(ref, loops) or "A note."


@pytest.mark.parametrize(
    ("check", "loader", "seen"),
    [
        ("test_attachments", lambda _: Media("png", b"picture"), "not a media type"),
        ("test_attachments", lambda _: Media("text/plain", b"caf\xe9"), "UTF-8"),
        ("test_event_loops", loader_on_one_loop, "loop is closed"),
        ("test_missing", {}.__getitem__, "Raise modelhook.InputError"),
        ("test_missing", lambda _: "Not found.", "gave attachments"),
    ],
)
def test_a_broken_loader_fails(check, loader, seen, define_loader):
    define_loader(loader)
    suite = LoaderConformance()
    suite._reference = suite._missing = "notes:one"
    with pytest.raises(pytest.fail.Exception, match=seen):
        getattr(suite, check)()
