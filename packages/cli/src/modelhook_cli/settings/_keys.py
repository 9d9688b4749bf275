"""Stored keys. Each stands in for an environment variable, so that every plugin finds it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from modelhook import ConfigError

from . import _store

_VARIABLE = re.compile(r"[A-Z0-9_]+_(KEY|TOKEN|SECRET)")


def path() -> Path:
    return _store.folder() / "keys.toml"


def variable_of(name: str) -> str:
    """GEMINI_API_KEY for "gemini". A variable's own name, such as HF_TOKEN, stays."""
    if not re.fullmatch(r"[A-Za-z][\w.-]{0,31}", name, re.ASCII):  # not shown, as it may be the key itself
        raise ConfigError("Name a key after its provider, such as gemini, or its variable, such as HF_TOKEN.")
    upper = re.sub(r"\W", "_", name).upper()
    return upper if _VARIABLE.fullmatch(upper) else f"{upper}_API_KEY"


def stored() -> dict[str, str]:
    keys = _store.read(path())
    if not all(isinstance(each, str) and each.isprintable() for each in keys.values()):
        raise ConfigError(f'Each line of {path()} must be a name and a key, such as gemini = "KEY".')
    return {variable_of(name): key.strip() for name, key in keys.items()}


def export_keys() -> None:
    """Puts each stored key in this process's environment, unless its variable is set there already."""
    for variable, key in stored().items():
        if not os.environ.get(variable):
            os.environ[variable] = key


def store(name: str, key: str | None) -> None:
    variable = variable_of(name)
    with _store.editing(path()) as keys:
        with suppress(FileNotFoundError):
            path().chmod(0o600)
        for written in [each for each in keys if variable_of(each) == variable]:
            del keys[written]
        if key is not None:
            keys[variable] = key
