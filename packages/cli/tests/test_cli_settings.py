import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cli_harness import cli, posix_only, site, terminal  # noqa: F401

import modelhook
from modelhook_cli import settings
from modelhook_cli.settings._keys import export_keys

KEY = "sk-not-a-real-key-0123456789"


def write(text):
    settings.folder().mkdir(exist_ok=True)
    (path := settings.folder() / "settings.toml").write_bytes(text.encode())
    return path


def configure(*args):
    result = cli("config", "set", *args)
    assert result.exit_code == 0, result.stderr


def model_of(*args):
    return json.loads(cli("run", "--json", "hi", *args).stdout)["model"]


def test_the_flag_wins_over_the_environment_and_that_over_the_settings(monkeypatch):
    configure("aliases.loud", "stage/logged")
    configure("model", "loud")
    assert model_of() == "stage/logged"
    monkeypatch.setenv("MODELHOOK_MODEL", "mock/echo")
    assert (model_of(), model_of("-m", "loud")) == ("mock/echo", "stage/logged")


def test_stored_options_belong_to_their_model_and_a_flag_wins():
    configure("options.mock/echo.stop_sequences", "3", "END")
    assert cli("run", "-m", "mock/echo", "1 2 3 4").stdout == "1 2 \n"
    assert cli("run", "-m", "mock/echo", "1 2 3 4", "-o", "stop_sequences", "2").stdout == "1 \n"
    assert cli("run", "-m", "stage/logged", "1 2 3 4").stdout == "1 2 3 4\n"
    assert cli("embed", "-m", "mock/echo", "a").exit_code == 0


def test_a_models_name_may_hold_dots_and_comments_stay():
    path = write("\ufeff# mine\r\nmodel = 'mock/echo'\r\n")
    configure("options.ollama/qwen3.5:4b.temperature", "0")
    configure("middleware", "stage/shout")
    assert settings.load().options == {"ollama/qwen3.5:4b": {"temperature": 0}}
    assert cli("config", "get", "options.ollama/qwen3.5:4b.temperature").stdout == "0\n"
    assert 'middleware = ["stage/shout"]' in cli("config").stdout
    for key in "options.ollama/qwen3.5:4b", "middleware":
        assert cli("config", "unset", key).exit_code == 0
    assert path.read_text().split() == ["#", "mine", "model", "=", "'mock/echo'"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["modle", "mock/echo"], "'model'"),
        (["model", "mok/echo"], "'mock'"),
        (["aliases.a", "nothing"], "provider/name"),
        (["options.mock/echo.temprature", "0"], "'temperature'"),
        (["options.mock/echo.temperature", "-1"], "temperature"),
        (["options.temperature", "0"], "not a setting"),
        (["middleware", "stage/shot"], "stage/shout"),
        (["servers.mine.api_key", KEY], "modelhook keys set mine"),
        (["servers.mine.base_url", "localhost"], "server mine"),
    ],
)
def test_a_wrong_setting_is_refused_and_not_stored(args, words):
    result = cli("config", "set", *args)
    assert (result.exit_code, settings.load()) == (1, settings.Settings())
    assert words in result.stderr
    assert KEY not in result.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [("model = mock/echo", "line 1"), ("alias = {}", "'aliases'"), ("middleware = 'a/b'", "middleware")],
)
def test_a_mistake_in_the_file_is_named(text, words):
    path = write(text)
    error = cli("run", "-m", "mock/echo", "hi").stderr
    assert (str(path) in error, words in error) == (True, True)


def test_nothing_is_read_from_the_current_folder(monkeypatch, tmp_path_factory):
    monkeypatch.delenv("MODELHOOK_HOME")
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("XDG_CONFIG_HOME", "")
    assert not settings.folder().absolute().is_relative_to(Path.cwd())


def test_middleware_is_turned_on_and_off_and_reaches_the_library_only_when_asked():
    with ThreadPoolExecutor() as threads:
        list(threads.map(settings.turn_on, ["stage/shout", "stage/shout", "a/b", "c/d"]))
    assert sorted(settings.load().middleware) == ["a/b", "c/d", "stage/shout"]
    assert "settings.toml" in cli("run", "-m", "mock/echo", "hi").stderr
    modelhook.stop_using(*modelhook.default_registry.used)
    for name in "a/b", "c/d", "never/on":
        settings.turn_off(name)
    assert modelhook.generate("mock/echo", "hi").text == "hi"
    assert cli("run", "-m", "mock/echo", "hi", "--use", "stage/shout").stdout == "HI!\n"


@posix_only
def test_a_key_is_private_is_shown_only_when_asked_for_and_loses_to_the_environment(gemini, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    shown = cli("keys", "set", "gemini", input=f"{gemini.key}\r\n").output + cli("keys").output
    assert shown + cli("config").output == "gemini\n"
    assert (settings.folder() / "keys.toml").stat().st_mode & 0o777 == 0o600
    assert cli("keys", "get", "gemini").stdout == f"{gemini.key}\n"
    gemini.queue("Fine.")
    assert cli("run", "-m", "gemini/gemini-2.5-flash", "hi").stdout == "Fine.\n"
    os.environ["GEMINI_API_KEY"] = "a-wrong-key"
    assert cli("run", "-m", "gemini/gemini-2.5-flash", "hi").exit_code == 1
    assert "not used" in cli("keys", "list").stdout
    assert (cli("keys", "delete", "gemini").exit_code, cli("keys").stdout) == (0, "")


@pytest.mark.parametrize(
    ("args", "typed"),
    [(["gemini", KEY], ""), ([KEY * 2], "x"), (["gemini"], f"{KEY} more"), (["gemini"], "")],
)
def test_a_key_in_the_wrong_place_is_neither_stored_nor_shown(args, typed):
    result = cli("keys", "set", *args, input=typed)
    assert (result.exit_code, KEY in result.output, cli("keys").stdout) == (1, False, "")


@posix_only
def test_a_terminal_does_not_show_the_key_that_is_typed():
    with terminal("keys", "set", "HF_TOKEN") as screen:
        screen.expect("Key for HF_TOKEN")
        screen.type(f"{KEY}\n")
        assert screen.finish() == 0
    export_keys()
    assert (KEY in screen.raw, os.environ["HF_TOKEN"]) == (False, KEY)


def test_stored_settings_and_keys_open():
    shutil.copytree(Path(__file__).parent / "data" / "settings-v1", settings.folder())
    stored = settings.load()
    export_keys()
    assert stored.options_for(stored.find_model()) == {"temperature": 0}
    assert (stored.servers["work"]["base_url"], os.environ["WORK_API_KEY"]) == (
        "http://127.0.0.1:8000/v1",
        KEY,
    )


def test_a_named_server_is_a_prefix(real_ollama):
    if not modelhook.plugins.installed("modelhook.servers"):
        pytest.skip("Needs modelhook-openai.")
    configure("servers.mine.base_url", f"{real_ollama}/v1")
    assert "mine/all-minilm" in cli("models", "mine").stdout
    assert len(json.loads(cli("embed", "-m", "mine/all-minilm", "a").stdout)) == 384


def test_setting_the_middleware_tells_what_it_turned_off():
    settings.turn_on("history/record")
    assert "turned off history/record" in cli("config", "set", "middleware", "stage/shout").stderr
    assert cli("config", "set", "middleware", "stage/shout").stderr == ""
