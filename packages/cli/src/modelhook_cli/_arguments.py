"""Turns flags into the arguments of a call."""

import gc
import inspect
import json
import re
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, cast, get_args, get_origin

from modelhook._api.generate import Options
from modelhook._base.errors import ConfigError, InputError
from modelhook._base.names import did_you_mean
from modelhook._content.parts import Media
from modelhook._engine.toolbox import ToolLike
from modelhook._models import plugins as _plugins
from modelhook._models.model import Model
from modelhook._models.registry import as_model
from modelhook._tools.kinds import ServerTool, Tool, Toolset

from ._text import note

TOOLSETS = "modelhook.toolsets"

_QUIET_SECONDS = 3


def find_model(name: str | None) -> Model:
    if not name:
        raise ConfigError("Name a model with -m or MODELHOOK_MODEL. `modelhook models` lists them.")
    model = as_model(name, None)
    gc.freeze()  # what is imported by now stays, so the collector need not walk it, now or at exit
    return model


def call_options(
    model: Model,
    *,
    options: Sequence[tuple[str, str]],
    tools: Sequence[str],
    mcp: Sequence[str],
    **as_given: Any,
) -> Options:
    config = config_of(model.config_type, options) if options else {}
    made = {"config": config, "tools": tools_of(tools, mcp), **as_given}
    return cast(Options, made)


def config_of(config_type: type[Any], pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """A value is JSON or text, whichever its option takes. A list grows when its option is repeated."""
    config: dict[str, Any] = {}
    for key, text in pairs:
        key = key.replace("-", "_")
        field = config_type.model_fields.get(key)
        value = _value(text, field.annotation if field else Any)
        earlier = config.get(key)
        config[key] = earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
    return config


def _value(text: str, annotation: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError

    readings: list[Any] = [text]
    with suppress(ValueError, RecursionError):
        readings.insert(0, json.loads(text))
    if any(get_origin(each) in (list, tuple) for each in (annotation, *get_args(annotation))):
        readings.append([text])
    adapter = TypeAdapter[Any](annotation)
    for reading in readings:
        with suppress(ValidationError):
            adapter.validate_python(reading)
            return reading
    return readings[0]  # the config says what is wrong with it


def schema_of(given: str | None) -> dict[str, Any] | None:
    if given is None:
        return None
    inline = given.lstrip().startswith(("{", "["))
    try:
        schema = json.loads(given if inline else Path(given).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{'--schema' if inline else given} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise ConfigError('--schema takes a JSON Schema, which is an object such as {"type": "string"}.')
    return schema


def tools_of(names: Sequence[str], servers: Sequence[str]) -> list[ToolLike]:
    tools: list[ToolLike] = []
    modules: dict[Path, dict[str, Any]] = {}
    for name in names:
        if file := re.fullmatch(r"(.+\.py)(?::(\w+))?", name):
            path = Path(file[1]).expanduser().resolve()
            if path not in modules:
                modules[path] = _run_file(path, f"modelhook_tools_{len(modules)}")
            tools += _tools_in(modules[path], file[1], file[2])
        else:
            tools.append(name)
    if servers:
        entries = _plugins.installed(TOOLSETS).get("mcp")
        if not entries:
            raise ConfigError("--mcp needs the package modelhook-mcp. Install it.")
        tools += map(_plugins.load(entries), servers)
    return tools


def approved_names(approve: Sequence[str], tools: Sequence[str]) -> set[str]:
    """A tool may be approved as -T spelt it, such as ledger/pay or shop.py:pay. The model calls it pay."""
    return {re.split("[/:]", each)[-1] if each in tools else each for each in approve}


def _run_file(path: Path, name: str) -> dict[str, Any]:
    if not path.is_file():
        raise ConfigError(f"There is no tool file {path}.")
    spec = spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = module_from_spec(spec)
    sys.path.append(str(path.parent))  # it may import its neighbours, which shadow nothing installed
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    return vars(module)


def _tools_in(module: dict[str, Any], file: str, wanted: str | None) -> list[ToolLike]:
    """The names in `__all__`, or else the public ones. An imported function is never a tool unasked."""
    public = [
        name
        for name, value in module.items()
        if not name.startswith("_")
        and (
            isinstance(value, Tool | ServerTool | Toolset)
            or (inspect.isfunction(inspect.unwrap(value)) and value.__module__ == module["__name__"])
        )
    ]
    names = [wanted] if wanted else module.get("__all__", public)
    if not names:
        raise ConfigError(f"{file} defines no public function to use as a tool.")
    for name in names:
        if name not in module:
            raise ConfigError(f"{file} has no {name!r}.{did_you_mean(name, public)}")
    return [module[name] for name in names]


def piped_text() -> str:
    """Standard input without its last line ends, unless it is a terminal."""
    if sys.stdin.isatty():
        return ""
    # A slow command and a pipe that nobody will write to look alike, so all that can be done is to say so.
    waiting = "Waiting for standard input to end. If none is meant, add < /dev/null."
    hint = threading.Timer(_QUIET_SECONDS, note, [waiting])
    hint.start()
    try:
        return input_text(sys.stdin.buffer.read())
    finally:
        hint.cancel()


def input_text(data: bytes) -> str:
    if (text := _as_text(data)) is None:
        raise InputError("Standard input is not UTF-8 text. Convert it or, if it is media, pass -a -.")
    return text.rstrip("\r\n")


def attachment(source: str) -> str | Media:
    """A text file becomes part of the prompt, so that any model can read it."""
    if re.match(r"(?i)(https?|gs)://", source):
        return Media.from_url(source)
    if source == "-":
        name, data = "standard input", sys.stdin.buffer.read()
    else:
        name, data = Path(source).name, Media.from_path(source, "application/octet-stream").data or b""
    if text := _as_text(data):
        return f"<file name={json.dumps(name, ensure_ascii=False)}>\n{text}\n</file>\n\n"
    media = Media.from_bytes(data, name=name)
    if media.mime_type.startswith("text/"):
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.")
    return media


def _as_text(data: bytes) -> str | None:
    if b"\0" not in data and not data.startswith(b"%PDF-"):
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    return None
