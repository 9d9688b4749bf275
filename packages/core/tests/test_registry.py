import importlib
import pickle
import sys

import pytest

import modelhook

SHOUT = """
import modelhook

async def shout(request):
    yield request.messages[-1].text.upper()

@modelhook.hookimpl
def register_models(registry):
    registry.define_model("shout", "v1", shout)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module as a distribution with one entry point."""
    modules = []

    def install(package, name, source, group="modelhook", attribute=""):
        (tmp_path / f"{package}.py").write_text(source)
        (info := tmp_path / f"{package}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {package}{attribute}\n")
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(package)

    yield install
    for name in modules:
        sys.modules.pop(name, None)


def ask(name, **options):
    return modelhook.generate(name, "hi", **{"registry": modelhook.Registry(), **options})


def test_only_the_plugin_in_use_is_imported(install):
    install("shouter", "shout", SHOUT)
    install("broken", "bad", "import not_there")
    assert ask("shout/v1").text == "HI"
    assert "broken" not in sys.modules
    with pytest.raises(modelhook.PluginError, match=r"broken 1\.0.*not_there"):
        ask("bad/x")


def test_an_unknown_name_lists_near_matches_and_what_is_installed(install):
    install("shouter", "shout", SHOUT)
    with pytest.raises(modelhook.UnknownNameError, match=r"Did you mean 'shout/v1'.*Installed: .*mock"):
        ask("shout/v2")
    with pytest.raises(modelhook.UnknownNameError, match="Did you mean 'shout'"):
        ask("shuot/v1")
    with pytest.raises(modelhook.UnknownNameError, match="provider/name"):
        ask("v1")


def test_two_plugins_that_claim_one_name_are_both_named(install):
    install("first", "shout", SHOUT)
    install("second", "shout", SHOUT)
    with pytest.raises(modelhook.PluginError, match=r"first 1\.0 and second 1\.0"):
        ask("shout/v1")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (SHOUT.replace("register_models", "register_model"), "Did you mean 'register_models'"),
        (SHOUT.replace("(registry)", "(registry, newer)"), "no argument 'newer'. It may take registry"),
        (SHOUT + "\ndef register_tools(registry): ...", "register_tools but no hook"),
        (SHOUT.replace("@modelhook.hookimpl", ""), "hookimpl"),
        (SHOUT.replace('"shout"', '"mock"'), "'shout' defines mock/v1"),
        (SHOUT + "    1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_faulty_plugin_says_why_and_defines_nothing(install, source, cause):
    install("shouter", "shout", source)
    registry = modelhook.Registry()
    for _ in range(2):
        with pytest.raises(modelhook.PluginError, match=cause):
            ask("shout/v1", registry=registry)
    assert registry.models() == []


def test_a_bare_name_finds_a_portable_tool(install):
    install("dice", "roll", "def roll():\n    return 4", "modelhook.tools", ":roll")
    assert modelhook.Registry().lookup_tool("roll").function() == 4
    with pytest.raises(modelhook.UnsupportedError, match="Did you mean 'roll'"):
        ask("mock/echo", tools=["rol"])


def test_registries_share_nothing():
    one, other = modelhook.Registry(), modelhook.Registry()
    one.configure("acme", {"key": "k"})
    one.define_model("acme", "m")
    assert (one.config("acme", dict), other.config("acme", dict)) == ({"key": "k"}, {})
    with pytest.raises(modelhook.UnknownNameError):
        other.lookup_model("acme", "m")


async def test_explicit_capabilities_override_the_probe():
    async def probe(model, registry):
        return modelhook.Capabilities(tools=True, media=True)

    explicit = modelhook.Capabilities(media=False, multiturn=True)
    can = (
        await modelhook.Registry()
        .define_model("a", "b", probe=probe, capabilities=explicit)
        .resolve_capabilities()
    )
    assert (can.tools, can.media, can.multiturn) == (True, False, True)


def test_every_exported_name_resolves():
    assert all(hasattr(modelhook, name) for name in modelhook.__all__)
    assert len(set(modelhook.__all__)) == len(modelhook.__all__)


def test_a_plugin_that_is_loading_never_hides_the_programs_own_model():
    registry, seen = modelhook.Registry(), []
    own = registry.define_model("shout", "v1")

    class Plugin:
        @modelhook.hookimpl
        def register_models(self, registry):
            registry.define_model("shout", "v1")
            seen.append(registry.lookup_model("shout", "v1"))  # as another thread would

    registry.add_plugin("shout", Plugin())
    assert [*seen, registry.lookup_model("shout", "v1")] == [own, own]
    with pytest.raises(modelhook.PluginError, match="both claim"):
        registry.add_plugin("shout", Plugin())


AUDIT = """
import modelhook

@modelhook.hookimpl
def register_middleware(registry):
    async def note(request, call_next):  # a closure, which only its name can take to another process
        yield "Noted. "
        async for event in call_next(request):
            yield event

    registry.define_middleware("audit", "note", note)
"""


def test_middleware_changes_no_call_until_it_is_used(install):
    install("auditor", "audit", AUDIT)
    registry = modelhook.Registry()
    registry.lookup_middleware("audit/note")
    assert ask("mock/echo", registry=registry).text == "hi"
    registry.use("audit/note", "audit/note")
    with registry.use("audit/note"):  # it was on before the block, so it stays on
        assert ask("mock/echo", registry=registry).text == "Noted. hi"
    assert len(registry.used) == 1
    assert ask("mock/echo").text == "hi"
    registry.stop_using("audit/note")
    assert ask("mock/echo", registry=registry).text == "hi"


def test_a_block_turns_off_what_it_turned_on():
    with modelhook.use(retry := modelhook.Retry(1)):
        assert modelhook.default_registry.used == (retry,)
    assert modelhook.default_registry.used == ()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("audit/not", "Did you mean 'audit/note'"),
        ("audit", "audit has: audit/note"),
        (modelhook.Retry, "instance"),
    ],
)
def test_wrong_middleware_turns_nothing_on(install, given, cause):
    install("auditor", "audit", AUDIT)
    registry = modelhook.Registry()
    with pytest.raises(modelhook.ConfigError, match=cause):
        registry.use("audit/note", given)
    assert registry.used == ()


def test_a_plugin_cannot_turn_itself_on(install):
    install("auditor", "audit", AUDIT + "    registry.use(note)")
    with pytest.raises(modelhook.PluginError, match="Only the program"):
        modelhook.Registry().load_plugin("audit")


def test_what_is_in_use_goes_along_in_a_pickle(install):
    install("auditor", "audit", AUDIT)
    registry = modelhook.Registry()
    registry.define_middleware("own", "once", modelhook.Retry(1))
    registry.use("audit/note", "own/once", modelhook.Retry(2))
    model = pickle.loads(pickle.dumps(registry.lookup_model("mock/echo")))
    for copy in model.registry, pickle.loads(pickle.dumps(registry)):
        assert (copy.used[0].__name__, *copy.used[1:]) == ("note", modelhook.Retry(1), modelhook.Retry(2))
    assert modelhook.generate(model, "hi").text == "Noted. hi"


def test_a_plugin_that_the_program_added_goes_along_in_a_pickle(install):
    install("shouter", "unused", SHOUT)
    registry = modelhook.Registry()
    registry.add_plugin("shout", importlib.import_module("shouter"))
    model = pickle.loads(pickle.dumps(registry.lookup_model("shout/v1")))
    assert modelhook.generate(model, "hi").text == "HI"
    assert ask("shout/v1", registry=pickle.loads(pickle.dumps(registry))).text == "HI"


NOTES = """
import modelhook

@modelhook.hookimpl
def register_loaders(registry):
    registry.define_loader("notes", lambda ref: f"About {ref}")
"""


def test_a_loader_is_found_by_its_scheme(install):
    install("noter", "notes", NOTES)
    registry = modelhook.Registry()
    loaded = modelhook.load_attachments("notes:a:b/c", registry=registry)
    assert loaded == [modelhook.Media("text/plain", b"About a:b/c", name="notes:a:b/c")]
    with pytest.raises(modelhook.UnknownNameError, match="Did you mean 'notes'"):
        modelhook.load_attachments("note:a", registry=registry)
    with pytest.raises(modelhook.InputError, match="SCHEME:REF"):
        modelhook.load_attachments("notes", registry=registry)


def loaded_by(loader):
    registry = modelhook.Registry()
    registry.define_loader("x", loader)
    return [each.data for each in modelhook.load_attachments("x:ref", registry=registry)]


def test_a_loader_may_be_any_kind_of_function(tmp_path):
    (path := tmp_path / "a.txt").write_text("ref")

    async def awaited(ref):
        return [ref]

    async def streamed(ref):
        yield ref

    for loader in awaited, streamed, lambda _: iter([path]), lambda ref: [ref, ""]:
        assert loaded_by(loader) == [b"ref"]


@pytest.mark.parametrize(
    ("loader", "error", "cause"),
    [
        (lambda _: [], modelhook.InputError, "nothing at x:ref"),
        (lambda _: "", modelhook.InputError, "nothing at x:ref"),
        (open, modelhook.InputError, "Cannot load x:ref"),
        (lambda _: {"a": 1}, modelhook.PluginError, "gave dict"),
        (int, modelhook.PluginError, "ValueError"),
    ],
)
def test_a_loader_that_fails_says_why(loader, error, cause):
    with pytest.raises(error, match=cause):
        loaded_by(loader)
