"""settings.toml."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

import modelhook
from modelhook import ConfigError, Model, ModelhookError, Registry, UnknownNameError
from modelhook.plugins import did_you_mean

from .. import _plugins
from . import _keys, _store


def path() -> Path:
    return _store.folder() / "settings.toml"


@dataclass(frozen=True)
class Settings:
    """What `modelhook config` has stored."""

    model: str | None = None
    """The default model. MODELHOOK_MODEL wins over it."""
    embed_model: str | None = None
    """The default model for embeddings. MODELHOOK_EMBED_MODEL wins over it."""
    rerank_model: str | None = None
    """The default model for reranking. MODELHOOK_RERANK_MODEL wins over it."""
    middleware: list[str] = field(default_factory=list)
    """The names of the middleware and observers that every call goes through."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Short names for models."""
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Options by model or alias."""
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """OpenAI-compatible servers by prefix. Each has a `base_url`."""

    def apply(self, registry: Registry | None = None, *, use: Iterable[str] = ()) -> None:
        """Exports the stored keys, defines the servers, and turns on the middleware and that in `use`."""
        registry = registry or modelhook.default_registry
        self.define_servers(registry)
        for name in dict.fromkeys([*self.middleware, *use]):
            try:
                registry.use(name)
            except ModelhookError as error:
                if name in self.middleware:
                    error.add_note(f"It is named in {path()}.")
                raise

    def define_servers(self, registry: Registry | None = None) -> None:
        """`apply`, without the middleware."""
        _keys.export_keys()
        for name, given in self.servers.items():
            arguments = {"api_key": os.environ.get(_keys.variable_of(name)), **given}
            try:
                define = _plugins.load(_plugins.SERVERS, arguments.pop("protocol", "openai"))
                define(name, **arguments, registry=registry)
            except (ModelhookError, TypeError) as error:
                raise ConfigError(f"The server {name} in {path()}: {error}") from None

    def find_model(self, name: str | None = None, registry: Registry | None = None) -> Model:
        """The model with this name or alias, or else the default one."""
        name = name or os.environ.get("MODELHOOK_MODEL") or self.model
        if not name:
            raise ConfigError(
                "Name a model with -m, MODELHOOK_MODEL or `modelhook config set model NAME`. "
                "`modelhook models` lists them."
            )
        try:
            return modelhook.lookup_model(self.aliases.get(name, name), registry=registry)
        except UnknownNameError as error:
            if hint := did_you_mean(name, self.aliases.keys() - {name}):
                error.add_note(hint)
            raise

    def options_for(self, model: Model) -> dict[str, Any]:
        """The options stored for a model, to pass as `config=`."""
        tables = [table for name, table in self.options.items() if self.aliases.get(name, name) == model.id]
        return {option: value for table in tables for option, value in table.items()}


def load() -> Settings:
    """Reads the user's settings. Without a file, they are empty."""
    return checked(_store.read(path()))


def checked(data: dict[str, Any]) -> Settings:
    if not data:
        return Settings()
    known = [each.name for each in fields(Settings)]
    for name in data.keys() - known:
        hint = did_you_mean(name, known) or f" The settings are {', '.join(known)}."
        raise ConfigError(f"{path()}: there is no setting {name!r}.{hint}")
    try:
        found = TypeAdapter(Settings).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"{path()}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    for name, server in found.servers.items():
        if "api_key" in server:
            raise ConfigError(f"{path()} is no place for a key. Use `modelhook keys set {name}`.")
        if "base_url" not in server:
            raise ConfigError(f"{path()}: servers.{name} needs a base_url.")
    return found


def change(key: Sequence[str], value: Any, check: Callable[[Settings], object] = id) -> None:
    """Sets one value, such as `change(["aliases", "fast"], "ollama/qwen3")`. None removes it.

    Nothing is written if `check` raises for the new settings.
    """
    with _store.editing(path()) as document:
        _put(document, key, value)
        if value is not None:  # removing must work on a file that has several mistakes
            check(checked(document.unwrap()))


def _put(table: Any, key: Sequence[str], value: Any) -> None:
    name, *rest = key
    if rest:
        _put(table.setdefault(name, {}), rest, value)
    elif value is not None:
        table[name] = value
    if name in table and (not table[name] if rest else value is None):
        del table[name]


def turn_on(middleware: str) -> None:
    """Adds a name to the stored middleware, unless it is there."""
    with _store.editing(path()) as document:
        if middleware not in checked(document.unwrap()).middleware:
            document.setdefault("middleware", []).append(middleware)


def turn_off(middleware: str) -> None:
    """Takes a name out of the stored middleware, if it is there."""
    if middleware in load().middleware:
        with _store.editing(path()) as document:
            _put(
                document,
                ["middleware"],
                [each for each in document["middleware"] if each != middleware] or None,
            )
