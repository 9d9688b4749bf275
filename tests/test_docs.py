"""Runs the code blocks of each page, in order, in one namespace and an empty folder.

- A `python` block is executed, and may use `await`. An `sh` block runs in bash.
- A block with `title="path"` is written to that path instead.
- `<!-- setup ... -->` holds Python that readers do not see. `fixture("gemini")` there gets a pytest fixture.
- `<!-- elsewhere: why -->` before a block leaves it to the test or workflow that it names.
- "qwen3" stands for the small test model, on the real Ollama, at temperature 0. In Python, a reply
  in plain words is cut to 24 tokens unless the block sets a limit.
"""

import ast
import asyncio
import dataclasses
import inspect
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import ollama_server
import pytest

import modelhook

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")])
BLOCK = re.compile(
    r"^<!-- setup\s(?P<setup>.*?)-->"
    r"|^(?P<elsewhere><!-- elsewhere: [^\n]*-->\n)?(?P<fence>`{3,})(?P<language>\w*)"
    r'(?: title="(?P<title>[^"]+)")?\n(?P<code>.*?)^(?P=fence)$',
    re.DOTALL | re.MULTILINE,
)


def repeatable(model):
    def generate(request):
        most = 200 if request.tools or request.output_schema else 24
        steady = {"temperature": 0, "max_output_tokens": request.config.max_output_tokens or most}
        return model.generate(request.replace(config=request.config.model_copy(update=steady)))

    return dataclasses.replace(model, generate=generate) if model.name == ollama_server.CHAT else model


@pytest.fixture(autouse=True)
def _repeatable_models():
    with modelhook.intercept(repeatable):
        yield


def blocks(page):
    found = BLOCK.finditer(page.read_text(encoding="utf-8"))
    runs = ("python", "sh")
    return [
        each
        for each in found
        if each["setup"] or each["title"] or (each["language"] in runs and not each["elsewhere"])
    ]


@pytest.mark.parametrize(
    "page", list(filter(blocks, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_every_block_runs(page, request, tmp_path, monkeypatch):
    module = types.ModuleType("page")
    module.fixture = request.getfixturevalue
    monkeypatch.setitem(sys.modules, "page", module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(modelhook.default_registry, "_configs", {})
    for block in blocks(page):
        code = block["setup"] or block["code"]
        if "qwen3" in code or "all-minilm" in code:
            request.getfixturevalue("real_ollama")
            code = code.replace("qwen3", ollama_server.CHAT)
        if block["title"]:
            Path(block["title"]).parent.mkdir(parents=True, exist_ok=True)
            Path(block["title"]).write_text(code, encoding="utf-8")
        elif block["language"] == "sh":
            if sys.platform == "win32":
                pytest.skip("The page has shell commands for bash.")
            done = subprocess.run(
                [shutil.which("bash"), "-eo", "pipefail", "-c", code], stdin=subprocess.DEVNULL, timeout=300
            )
            assert done.returncode == 0, code
        else:
            line = block.string.count("\n", 0, block.start("setup" if block["setup"] else "code"))
            compiled = compile("\n" * line + code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(pending := eval(compiled, vars(module))):
                asyncio.run(pending)


GUIDES = [ROOT / "docs/index.md", *sorted(ROOT.glob("docs/guides/*.md"))]
FEATURES = "agents approval cache calls conversations costs embeddings errors file-search local-tools mcp"
FEATURES += " middleware observers output prices prompts tool-search tools"
SCRIPTS = GUIDES + [ROOT / f"docs/{name}.md" for name in FEATURES.split()]


def test_the_python_that_a_page_shows_is_a_whole_script(tmp_path):
    """A reader has no hidden set-up, and cannot use `await` outside a function."""
    for page in SCRIPTS:
        for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
            if block["language"] == "python":
                script = tmp_path / f"{page.stem}-{block['title'] or 'page.py'}"
                with script.open("a", encoding="utf-8") as file:
                    file.write(block["code"])
    undefined_or_top_level_await = "--select=F821,F704,PLE1142"
    check = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", undefined_or_top_level_await]
    done = subprocess.run([*check, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_installs_the_packages_that_it_uses(page):
    text = page.read_text(encoding="utf-8")
    extras = set(re.findall(r"\w+", " ".join(re.findall(r'pip install "\.\[(.*?)\]"', text))))
    needed = set(re.findall(r"(?:from|import) modelhook_(\w+)", text)) - {"gemini", "mock", "ollama"}
    needed |= {extra for flag, extra in {"--budget": "prices", "--mcp": "mcp"}.items() if flag in text}
    assert "all" in extras or needed <= extras
    assert not re.search(r"(?i)install `?modelhook-", text), "Nothing is published under that name."
