import json
from pathlib import Path

import pytest
from cli_harness import cli, install, site  # noqa: F401
from click.shell_completion import ShellComplete

from modelhook import plugins as _plugins
from modelhook_cli import main

HOOK = "import asyncio, modelhook\n@modelhook.hookimpl\n"
PLUGINS = {
    "crash": "import a_missing_library",
    "typo": HOOK + "def register_model(registry): ...",
    "future": HOOK + "def register_models(registry, galaxy): ...",
    "down": HOOK + "async def list_models(): raise modelhook.NetworkError('Cannot reach it.')",
    "silent": HOOK + "async def list_models(): await asyncio.sleep(60)",
    "probed": HOOK
    + """def list_models(): return ["good", "gone\\x1b[2J"]
async def probe(model, registry):
    if model.name != "good":
        raise modelhook.NotFoundError("It was removed.")
    return modelhook.Capabilities(tools=True)
@modelhook.hookimpl
def resolve_model(registry, name): return registry.define_model("probed", name, probe=probe)
""",
}


@pytest.fixture(autouse=True)
def _only_these_plugins(site, monkeypatch):  # noqa: F811
    """No real provider is asked for its models."""
    for name, source in PLUGINS.items():
        (site / f"plugin_{name}.py").write_text(source)
        install(site, name, f"[modelhook]\n{name} = plugin_{name}\n")
    installed, ours = _plugins.installed, {*PLUGINS, "stage", "mock", "encore", "props", "run"}
    monkeypatch.setattr(
        _plugins,
        "installed",
        lambda group="modelhook": {k: v for k, v in installed(group).items() if k in ours},
    )


def lines_of(result):
    return {line.split()[0]: " ".join(line.split()[1:]) for line in result.stdout.splitlines()}


def test_plugins_says_what_each_offers_or_why_it_did_not_load():
    lines = lines_of(cli("plugins"))
    assert (
        lines["stage"] == "stage 1.2 models: play, logged; tools: where; "
        "middleware: stage/shout; loaders: stage:; commands: bow, trip"
    )
    assert "models by name" in lines["probed"]
    assert "a_missing_library" in lines["crash"]
    assert "Did you mean 'register_models'" in lines["typo"]
    assert "does not fit this release" in lines["future"]
    broken = {row["name"] for row in json.loads(cli("plugins", "--json").stdout) if row["error"]}
    assert broken == {"crash", "typo", "future"}


def test_a_provider_that_fails_or_hangs_hides_no_other():
    result = cli("models", "--timeout", "0.5")
    lines = lines_of(result)
    assert result.exit_code == 0
    assert lines["stage/play"] == "multiturn system_role tools output_schema"
    assert (lines["probed/good"], lines["probed/gone\\x1b[2J"]) == ("tools", "(unknown)")
    assert {line.partition(":")[0] for line in result.stderr.splitlines()} == set(PLUGINS)


def test_models_of_one_provider():
    assert [row["id"] for row in json.loads(cli("models", "stage", "--json").stdout)] == [
        "stage/play",
        "stage/logged",
    ]
    assert (cli("models", "down").exit_code, cli("models", "down").stderr) == (1, "Error: Cannot reach it.\n")
    assert "'stage'" in cli("models", "stag").stderr


def test_tools_lists_installed_tools_or_a_files_own_public_functions():
    assert lines_of(cli("tools"))["stage/where"] == "any model Names the folder"
    Path("mine.py").write_text("from shutil import rmtree\ndef add(a: int):\n 'Adds.'\ndef _hidden(): ...")
    assert lines_of(cli("tools", "-T", "mine.py")) == {"add": "any model Adds"}


def test_a_plugins_commands_run_under_its_prefix():
    assert cli("stage", "bow").stdout == "bowed\n"
    assert cli("stage", "trip").stderr == "Error: fell \\x1b[2Jover\n"
    assert "a_missing_library" in cli("crash", "anything").stderr
    assert "adds no commands" in cli("down").stderr
    assert cli("nothing").exit_code == 2


def test_the_scaffolder_is_mounted():
    assert "new" in cli("--help").stdout
    assert "--tools" in cli("new", "--help").stdout


@pytest.mark.parametrize(
    ("args", "incomplete", "offered"),
    [
        ([], "ru", ["run"]),
        ([], "cra", ["crash"]),
        (["crash"], "x", []),
        (["stage"], "b", ["bow"]),
        (["run"], "--sc", ["--schema"]),
        (["run", "-m"], "s", ["silent/", "stage/"]),
        (["run", "-m"], "sta", ["stage/play", "stage/logged"]),
        (["run", "-m"], "crash/", []),
    ],
)
def test_shell_completion(args, incomplete, offered):
    completer = ShellComplete(main, {}, "modelhook", "_MODELHOOK_COMPLETE")
    assert [item.value for item in completer.get_completions(args, incomplete)] == offered


def test_a_package_adds_a_top_level_command_and_a_flag_for_its_tools(site):  # noqa: F811
    added = (
        "[modelhook.commands]\nencore = cli_plugin:encore\n[modelhook.toolsets]\nprops = cli_plugin:props\n"
    )
    install(site, "extra", added)
    cli("keys", "set", "stage", input="stored")
    assert ("encore" in cli("--help").stdout, "--props" in cli("run", "--help").stdout) == (True, True)
    assert cli("encore").stdout == "stored\n"
    assert list(lines_of(cli("tools", "--props", "hat", "--props=cane"))) == ["hat", "cane"]
    assert "install that plugin" in cli("tools", "--costumes", "x").stderr


@pytest.mark.parametrize(
    ("name", "args", "other"),
    [
        ("encore", ["encore"], "extra 1.2"),
        ("stage", ["stage"], "stage 1.2"),
        ("run", ["--help"], "modelhook-cli"),
    ],
)
def test_a_clash_of_commands_names_both_packages(site, name, args, other):  # noqa: F811
    install(site, "extra", "[modelhook.commands]\nencore = cli_plugin:encore\n")
    install(site, "rival", f"[modelhook.commands]\n{name} = cli_plugin:encore\n")
    error = cli(*args).stderr
    assert ("rival 1.2" in error, other in error) == (True, True)


def test_models_list_is_models(monkeypatch):
    monkeypatch.setattr("modelhook_cli._listing._prefixes", lambda: ["mock"])
    assert "mock/echo" in cli("models", "list").stdout
