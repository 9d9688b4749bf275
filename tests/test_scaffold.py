"""`modelhook new`, and its projects in fresh environments."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from modelhook_cli import main

ROOT = Path(__file__).parent.parent.resolve()
CORE = ROOT / "packages" / "core"
LONG = "a-plugin-with-the-longest-name"
KINDS = {
    f"{LONG}-1": [],
    f"{LONG}-2": ["--http"],
    f"{LONG}-3": ["--middleware"],
    f"{LONG}-4": ["--loader"],
    "class": ["--tools"],
}


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scaffold(*arguments):
    return CliRunner().invoke(main, ["new", *arguments], catch_exceptions=False)


def project_of(folder):
    return tomllib.loads(Path(folder, "pyproject.toml").read_text())["project"]


def test_untouched_projects_install_and_pass_their_own_workflow(absent, tmp_path):
    """The first goes through its whole workflow. The others share its environment, to save time."""
    uv = shutil.which("uv") or absent("uv is not installed.")
    venv = tmp_path / "venv"
    environment = {**os.environ, "UV_PYTHON": sys.executable, "UV_PROJECT_ENVIRONMENT": str(venv)}
    environment.pop("VIRTUAL_ENV", None)

    def run(folder, *command):
        done = subprocess.run([uv, *command], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    first, *others = folders = [tmp_path / f"modelhook-{name}" for name in KINDS]
    for name, flags in KINDS.items():
        assert scaffold(name, *flags).exit_code == 0
    workflow = (first / ".github/workflows/ci.yml").read_text()
    steps = [line.split()[3:] for line in workflow.splitlines() if "- run: uv " in line]
    assert " passed" in "".join([run(first, *step) for step in steps])
    installed = run(first, "pip", "freeze", "--python", venv)
    assert all(CORE.with_name(each).as_uri() in installed for each in ("core", "cli", "mock"))

    run(first, "pip", "install", "--python", venv, "--no-deps", *(f"--editable={each}" for each in others))
    environment |= {"UV_NO_SYNC": "1", "MYPY_CACHE_DIR": str(first / ".mypy_cache")}
    for folder in others:
        assert " passed" in "".join([run(folder, *step) for step in steps if step[0] == "run"])
    usage = [(each / "README.md").read_text().split("```python")[1].split("```")[0] for each in folders]
    run(first, "run", "python", "-c", "".join(usage))
    (tmp_path / "note.md").write_text("Ship on Friday.")
    flags = ["--use", f"{LONG}-3/redact", "-a", f"{LONG}-4:{tmp_path}"]
    assert "MAIL [EMAIL]" in run(
        first, "run", "modelhook", "run", "-m", f"{LONG}-1/v1", *flags, "Mail a@b.org"
    )


def test_two_kinds_are_refused():
    assert (scaffold("acme", "--tools", "--loader").exit_code, os.listdir()) == (2, [])


def test_the_workflow_passes_actionlint():
    actionlint = shutil.which("actionlint") or pytest.skip("actionlint is not installed.")
    scaffold("acme")
    assert subprocess.run([actionlint, "modelhook-acme/.github/workflows/ci.yml"]).returncode == 0


@pytest.mark.parametrize(
    ("name", "prefix", "module"),
    [
        ("my-plugin", "my-plugin", "modelhook_my_plugin"),
        ("my_plugin", "my-plugin", "modelhook_my_plugin"),
        ("Acme", "acme", "modelhook_acme"),
        ("modelhook-acme", "acme", "modelhook_acme"),
        ("class", "class", "modelhook_class"),
    ],
)
def test_a_name_gives_the_folder_the_prefix_and_the_module(name, prefix, module):
    scaffold(name)
    assert project_of(f"modelhook-{prefix}")["entry-points"] == {"modelhook": {prefix: module}}
    assert Path(f"modelhook-{prefix}/src/{module}/__init__.py").is_file()


@pytest.mark.parametrize(
    "name", ["../x", "a/b", "", "modelhook-", "a b", "1st", "a--b", "é", "a\n", "a" * 33]
)
def test_a_bad_name_is_refused_and_nothing_is_written(name):
    result = scaffold(name)
    assert (result.exit_code, os.listdir()) == (1, [])
    assert "cannot name a plugin" in result.output


def test_a_prefix_that_is_taken_is_pointed_out():
    assert "has the prefix 'mock' too" in scaffold("mock").stderr


def test_it_never_overwrites():
    scaffold("acme")
    Path("modelhook-acme/README.md").write_text("Mine")
    assert "already exists" in scaffold("Acme", "--tools").output
    assert Path("modelhook-acme/README.md").read_text() == "Mine"


@pytest.mark.parametrize(
    ("core", "url"),
    [
        (str(ROOT), CORE.as_uri()),
        (str(CORE), CORE.as_uri()),
        ("https://example.com/m.git@v1", "git+https://example.com/m.git@v1#subdirectory=packages/core"),
        ("git+ssh://git@example.com/m.git", "git+ssh://git@example.com/m.git#subdirectory=packages/core"),
    ],
)
def test_the_core_is_required_by_url_and_never_by_name(core, url):
    scaffold("acme", "--core", core)
    assert project_of("modelhook-acme")["dependencies"] == [f"modelhook @ {url}"]


@pytest.mark.parametrize("core", ["nowhere", "https://token@example.com/m.git", "https://example.com/a b"])
def test_a_bad_core_is_refused(core):
    assert (scaffold("acme", "--core", core).exit_code, os.listdir()) == (1, [])


def installed_from(monkeypatch, **sources):
    class Distribution(str):
        def read_text(self, _):
            return self

    def distributions(name):
        source = sources.get(name.removeprefix("modelhook-"))
        return [Distribution(json.dumps(source))] if source else []

    monkeypatch.setattr(
        "modelhook_cli._scaffold._project.metadata", SimpleNamespace(distributions=distributions)
    )


def test_a_git_install_of_the_workspace_leads_to_its_commit(monkeypatch, tmp_path):
    git = {"url": "https://example.com/m.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    installed_from(monkeypatch, modelhook={"url": (tmp_path / "gone").as_uri()}, workspace=git)
    scaffold("acme")
    [core] = project_of("modelhook-acme")["dependencies"]
    assert core == "modelhook @ git+https://example.com/m.git@abc#subdirectory=packages/core"


def test_an_unknown_source_asks_for_one(monkeypatch):
    installed_from(monkeypatch)
    assert "Give --core" in scaffold("acme").output


def test_importing_the_command_loads_no_more_of_the_package():
    code = "import sys, modelhook_cli._scaffold; print(sorted(m for m in sys.modules if 'modelhook.' in m))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
