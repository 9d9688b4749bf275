"""The TOML files in the user's folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from modelhook import ConfigError

from .._files import claimed, read_limited, replace

_MOST_BYTES = 1024**2
_WAIT_SECONDS = 10


def folder() -> Path:
    """Where settings and keys are kept: MODELHOOK_HOME, or else the system's usual folder for them."""
    if chosen := os.environ.get("MODELHOOK_HOME"):
        return Path(chosen).expanduser()
    usual = Path(click.get_app_dir("modelhook"))
    # An empty XDG_CONFIG_HOME would give the current folder, which may hold anyone's files.
    return usual if usual.is_absolute() else Path.home() / ".config" / "modelhook"


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_limited(file, path, _MOST_BYTES).decode("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read(path: Path) -> dict[str, Any]:
    if not (text := _text(path)):
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None


@contextmanager
def editing(path: Path) -> Iterator[Any]:
    """The file as a document to change. It keeps its comments, and two commands at once lose no change."""
    import tomlkit

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with claimed(str(path), _WAIT_SECONDS) as real:
        read(path)  # for its message
        yield (document := tomlkit.parse(_text(real)))
        replace(real, [tomlkit.dumps(document).encode()])
