"""The flags that optional packages serve, on stand-ins for those packages."""

import json
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from cli_harness import cli, site  # noqa: F401

import modelhook


@pytest.fixture(autouse=True)
def served(monkeypatch):
    groups = {
        "modelhook.templates": {"prompts": [EntryPoint("prompts", "cli_plugin:PromptFile", "")]},
        "modelhook.progress": {"history": [EntryPoint("history", "cli_plugin:progress", "")]},
        "modelhook.conversations": {"history": [EntryPoint("history", "cli_plugin:conversation", "")]},
    }
    installed = modelhook.plugins.installed
    monkeypatch.setattr(
        "modelhook.plugins.installed",
        lambda group="modelhook": groups[group] if group in groups else installed(group),
    )
    return groups


def test_a_missing_package_is_named(served):
    for group in served.values():
        group.clear()
    assert "-c needs the package modelhook-history" in cli("-c", "And then?").stderr
    assert "--prompt needs the package modelhook-prompts" in cli("run", "--prompt", "a.prompt").stderr


def test_the_last_conversation_is_continued_with_its_model(monkeypatch):
    monkeypatch.setenv("MODELHOOK_MODEL", "mock/echo")
    assert cli("-c", "And then?").stdout == cli("chat", "-c", input="And then?").stdout == "two\n"
    assert cli("-c", "And then?", "-m", "mock/echo").stdout == "And then?\n"
    assert "no conversation 7" in cli("run", "--cid", "7", "And then?").stderr


def test_the_history_hears_of_a_tool_before_it_starts():
    modelhook.default_registry.define_middleware(
        "history", "on", lambda request, call_next: call_next(request)
    )
    cli(
        "run",
        "-m",
        "stage/play",
        "[[ToolCall('where')], ['Here.']]",
        "-T",
        "stage/where",
        "--use",
        "history/on",
    )
    assert Path("progress.log").read_text().split() == ["model", "tool", "tool", "model"]


def test_a_prompt_file_gives_the_model_options_and_turns_and_flags_win():
    Path("a.prompt").write_text("Greet {name}. {input} END more")
    flags = ["run", "--prompt", "a.prompt", "--var", "name", "Ana"]
    assert cli(*flags, "--chat", "chat.json", input="Warmly.").stdout == "Greet Ana. Warmly. \n"
    roles = [each.role for each in modelhook.load_messages(Path("chat.json"))]
    assert roles == ["system", "user", "model", "user", "model"]
    assert cli(*flags, "-o", "stop_sequences", "Ana").stdout == "Greet \n"
    assert "Did you mean 'name'" in cli(*flags, "--var", "nme", "x").stderr


def test_a_batch_fills_a_prompt_file_from_its_columns():
    Path("a.prompt").write_text("{input} {name}")
    Path("in.csv").write_text("id,Name\n1,Ana\n2,\n")
    flags = ["batch", "in.csv", "-o", "out.jsonl", "--prompt", "a.prompt", "--var", "input", "Hi"]
    assert "Row 2: The cell 'name' is empty" in cli(*flags).stderr
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["text"] == "Hi Ana"
    Path("a.prompt").write_text("{name}!")
    assert "different prompt" in cli(*flags).stderr
