"""The main job runs outside the checkout after each way of installing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from faulty import say
from uv import find_uv_bin
from wires import CALL

ROOT = Path(__file__).parent.parent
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
