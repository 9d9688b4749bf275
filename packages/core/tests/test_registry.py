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
