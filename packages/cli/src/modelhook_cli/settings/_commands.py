"""`modelhook config` and `modelhook keys`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from modelhook import ConfigError, Registry

from .._call.arguments import config_of
from .._terminal.text import as_json, note, one_line
from . import _keys, _settings, _store


def _parts(key: str) -> list[str]:
    """A model's name may hold dots, so it is all between the first and the last."""
    section, _, rest = key.partition(".")
    section = section.replace("-", "_")
    if section in ("options", "servers") and rest:
        name, _, leaf = rest.rpartition(".")
        if name and rest not in _store.read(_settings.path()).get(section, ()):
            return [section, name.strip('"'), leaf.replace("-", "_")]
    return [section, rest.strip('"')] if rest else [section]


def _stored(parts: list[str]) -> Any:
    value: Any = _store.read(_settings.path())
    for part in parts:
        if not isinstance(value, dict) or part not in value:
            raise ConfigError(f"{'.'.join(parts)} is not set.")
        value = value[part]
    return value


def _lines(value: Any, key: list[str]) -> Iterator[str]:
    if isinstance(value, dict) and len(key) < 3:
        for name, inner in value.items():
            yield from _lines(inner, [*key, name])
    else:
        yield one_line(f"{'.'.join(key)} = {json.dumps(value, ensure_ascii=False, default=str)}")


@click.group(invoke_without_command=True)
@click.pass_context
def config(ctx: click.Context) -> None:
    """Show and change the settings.

    \b
    model MODEL                   The default model; also embed_model and rerank_model
    aliases.NAME MODEL            A short name
    options.MODEL.OPTION VALUE    An option for one model
    middleware NAME...            What every call goes through
    servers.NAME.base_url URL     An OpenAI-compatible server, whose models are NAME/...
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_settings)


@config.command("list")
def list_settings() -> None:
    """Show every setting."""
    for line in _lines(_stored([]), []):
        click.echo(line)
    _settings.load()  # a mistake is told beside it


@config.command("get")
@click.argument("key")
def get_setting(key: str) -> None:
    """Print one setting."""
    value = _stored(_parts(key))
    click.echo(one_line(value) if isinstance(value, str) else as_json(value))


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("values", metavar="VALUE...", nargs=-1, required=True)
def set_setting(key: str, values: tuple[str, ...]) -> None:
    """Change a setting, once it is checked. A list takes several values."""
    parts, registry = _parts(key), Registry()
    section = parts[0]
    value: Any = values[0]
    if len(parts) != {"aliases": 2, "options": 3, "servers": 3}.get(section, 1):
        raise ConfigError(f"{key} is not a setting. `modelhook config --help` lists them.")
    if section == "middleware":
        value = [name for each in values for name in each.replace(",", " ").split()]
    elif section == "options":
        value = _option(parts[1], parts[2], values, registry)
    elif len(values) > 1:
        raise ConfigError(f"{key} takes one value.")
    elif section == "servers":
        with suppress(ValueError):
            value = json.loads(value)

    def check(new: _settings.Settings) -> None:
        if section == "middleware":
            new.apply(registry)
        elif section != "options":
            new.define_servers(registry)
            if section != "servers":
                new.find_model(parts[1] if section == "aliases" else value, registry)

    before = _store.read(_settings.path()).get(section) if section == "middleware" else None
    _settings.change(parts, value, check)
    # `modelhook history on` writes this list too, so its owner may not know all that it held.
    if isinstance(before, list) and (dropped := [str(name) for name in before if name not in value]):
        note(f"This turned off {', '.join(dropped)}. To keep one on, name it too.", fg="yellow")


def _option(name: str, option: str, values: tuple[str, ...], registry: Registry) -> Any:
    stored = _settings.load()
    stored.define_servers(registry)
    model = stored.find_model(name, registry)
    kind: Any = model.config_type
    if model.embedder and option in model.embedder.config_type.model_fields:
        kind = model.embedder.config_type
    made = config_of(kind, [(option, each) for each in values])
    kind(**made)
    return made[option]


@config.command("unset")
@click.argument("key")
def unset_setting(key: str) -> None:
    """Remove a setting, or a whole table such as servers.NAME."""
    _stored(parts := _parts(key))
    _settings.change(parts, None)


@config.command("path")
def settings_path() -> None:
    """Print where the settings are kept."""
    click.echo(_settings.path())


@click.group(invoke_without_command=True)
@click.pass_context
def keys(ctx: click.Context) -> None:
    """Store API keys, for you alone to read.

    The key NAME stands in for the variable NAME_API_KEY, which wins where it is set.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_keys)


@keys.command("list")
def list_keys() -> None:
    """List the names of the stored keys."""
    for variable in _keys.stored():
        name = variable.removesuffix("_API_KEY").lower() if variable.endswith("_API_KEY") else variable
        click.echo(f"{name} (not used, since {variable} is set)" if os.environ.get(variable) else name)


@keys.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@click.argument("name")
@click.pass_context
def set_key(ctx: click.Context, name: str) -> None:
    """Ask for a key without showing it, or read it from a pipe."""
    if ctx.args:
        raise ConfigError("A key on the command line stays in the shell's history. Give only its name.")
    variable = _keys.variable_of(name)
    if sys.stdin.isatty():
        key = click.prompt(f"Key for {name}", hide_input=True, err=True).strip()
    else:
        key = sys.stdin.buffer.read(2**16).decode("utf-8-sig", "replace").strip()
    if not key or not key.isascii() or not key.isprintable() or " " in key:
        raise ConfigError("That is not a key, which is one word of plain ASCII. Nothing was stored.")
    _keys.store(name, key)
    if os.environ.get(variable):
        note(f"{variable} is set, and wins over the stored key.", fg="yellow")


def _key(name: str) -> str:
    if (key := _keys.stored().get(_keys.variable_of(name))) is None:
        raise ConfigError(f"No key is stored for {name}.")
    return key


@keys.command("get")
@click.argument("name")
def get_key(name: str) -> None:
    """Print a stored key."""
    click.echo(_key(name))


@keys.command("delete")
@click.argument("name")
def delete_key(name: str) -> None:
    """Remove a stored key."""
    _key(name)
    _keys.store(name, None)


@keys.command("path")
def keys_path() -> None:
    """Print where the keys are kept."""
    click.echo(_keys.path())
