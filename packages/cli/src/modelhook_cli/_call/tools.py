"""The tools that flags name."""

import inspect
import re
import sys
from collections.abc import Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from modelhook import ConfigError, ServerTool, Tool, ToolLike, Toolset
from modelhook.plugins import did_you_mean

from .. import _plugins


def tools_of(names: Sequence[str], toolsets: Sequence[tuple[str, str]]) -> list[ToolLike]:
    """The tools for the values of -T, and for the `toolsets` that `WithToolsets` passes on."""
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
    return tools + [_plugins.load(_plugins.TOOLSETS, flag)(text) for flag, text in toolsets]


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
