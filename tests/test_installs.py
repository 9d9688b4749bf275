"""The main job runs outside the checkout after each way of installing."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from functools import cache
from importlib import metadata
from itertools import chain
from pathlib import Path

import pytest
from faulty import say
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin
from wires import CALL

ROOT = Path(__file__).parent.parent
# Files that are loaded only where another package is in use, and so may import what it brings.
LOADED_BY = {
    "*/_commands.py": "modelhook-cli",
    "modelhook/__main__.py": "modelhook-cli",
    "modelhook/*/tracing.py": "opentelemetry-api",
    "modelhook/testing/*": "pytest",
    "pytest_modelhook/*": "pytest",
}
JOB = """
import sys, modelhook

def work() -> int:
    '''Does the work.'''
    return 7

reply = modelhook.generate(sys.argv[1], "go", tools=[work], output=list[int])
print(reply.output, reply.messages[2].tool_results[0].content, "site-packages" in modelhook.__file__)
"""


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository that holds the working tree's packages."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(
        ROOT / "packages", folder / "packages", ignore=shutil.ignore_patterns("tests", "__pycache__")
    )
    for name in "pyproject.toml", "LICENSE":
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in ["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]:
        run("git", *step, cwd=folder)
    return folder


def install(tmp_path, *arguments, with_pip=False):
    run(find_uv_bin(), "venv", "-q", "-p", sys.executable, *["--seed"] * with_pip, tmp_path / "env")
    python = tmp_path / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if with_pip:
        run(python, "-m", "pip", "install", "-q", "--no-compile", *arguments)
    else:
        run(find_uv_bin(), "pip", "install", "-q", "-p", python, *arguments, cwd=tmp_path)
    return python


def check_main_job(python, server, tmp_path):
    server.actions += [say(CALL), say("[7]"), say("[7]")]
    assert run(python, "-c", JOB, server.model, cwd=tmp_path).split() == ["[7]", "7", "True"]


@pytest.mark.parametrize("server", ["gemini"], indirect=True)
def test_pip_installs_a_clone(clone, server, tmp_path):
    python = install(tmp_path, clone, with_pip=True)
    check_main_job(python, server, tmp_path)
    assert run(python, "-m", "modelhook", "run", "-m", "mock/echo", "Hello", cwd=tmp_path).strip() == "Hello"


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_a_git_url_installs_with_an_extra(clone, server, tmp_path):
    url = clone.as_uri().replace("file://", "git+file://localhost")
    check_main_job(install(tmp_path, f"modelhook-workspace[openai] @ {url}"), server, tmp_path)


@pytest.mark.parametrize("server", ["ollama"], indirect=True)
def test_wheels_install_with_just_one_plugin(clone, server, tmp_path):
    for package in "core", "ollama":
        run(find_uv_bin(), "build", "-q", "-o", tmp_path / "dist", clone / "packages" / package)
    python = install(tmp_path, *(tmp_path / "dist").glob("*.whl"))
    check_main_job(python, server, tmp_path)
    assert "modelhook-gemini" not in run(find_uv_bin(), "pip", "list", "-p", python)


def installed_with(requirements):
    """The names of the distributions that these requirements bring."""
    found, left = set(), [(Requirement(each), "") for each in requirements]
    while left:
        wanted, extra = left.pop()
        if wanted.marker is None or wanted.marker.evaluate({"extra": extra}):
            for own in "", *wanted.extras:
                if (key := (canonicalize_name(wanted.name), own)) not in found:
                    found.add(key)
                    left += [(Requirement(each), own) for each in metadata.requires(wanted.name) or ()]
    return {name for name, _ in found}


def nodes_that_run(node):
    yield node
    guarded = isinstance(node, ast.If) and re.search("TYPE_CHECKING|version_info", ast.unparse(node.test))
    for child in node.orelse if guarded else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


@cache
def providers_of_modules():
    ours = {each.name: [f"modelhook-{each.parent.parent.name}"] for each in ROOT.glob("packages/*/src/*")}
    return {**metadata.packages_distributions(), **ours, "modelhook": ["modelhook"]}


@pytest.mark.parametrize("folder", sorted(ROOT.glob("packages/*/src")), ids=lambda each: each.parent.name)
def test_a_package_imports_only_what_it_declares_and_is_in_the_directory(folder):
    """Reading the source also finds the imports inside functions, and needs no environment of its own."""
    project = tomllib.loads((folder.parent / "pyproject.toml").read_text())["project"]
    optional = chain(*project.get("optional-dependencies", {}).values())
    declared = installed_with([project["name"], *project["dependencies"], *optional])
    for file in folder.rglob("*.py"):
        place = file.relative_to(folder).as_posix()
        hosts = installed_with(host for pattern, host in LOADED_BY.items() if fnmatch(place, pattern))
        for node in nodes_that_run(ast.parse(file.read_bytes())):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            for top in {name.partition(".")[0] for name in names} - sys.stdlib_module_names:
                given_by = map(canonicalize_name, providers_of_modules().get(top, [top]))
                assert (declared | hosts) & set(given_by), f"{place} imports {top}"
    assert f"| `{project['name']}` |" in (ROOT / "docs/plugins/directory.md").read_text(encoding="utf-8")
