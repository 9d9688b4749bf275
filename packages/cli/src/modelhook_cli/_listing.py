"""`modelhook plugins`, `models` and `tools`. One plugin's failure hides nothing of the others."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import EntryPoint
from typing import Any

import click

from modelhook import (
    Capabilities,
    Model,
    ModelhookError,
    ServerTool,
    Tool,
    Toolset,
    as_tool,
    plugins,
    run_sync,
)
from modelhook import default_registry as registry

from . import _plugins, settings
from ._call.tools import tools_of
from ._terminal.errors import explained
from ._terminal.text import as_json, note, one_line, print_table, tool_prints_aside

_PROBES_AT_ONCE = 8
_COMPLETION_SECONDS = 1
_SHOWN_APART = ("takes_text", "gives", "context_window")
_OTHER_GROUPS = {
    _plugins.PORTABLE_TOOLS: "a tool for any model",
    _plugins.TOOLSETS: "tools, with --{}",
    _plugins.COMMANDS: "the command modelhook {}",
    _plugins.SERVERS: "named servers",
    _plugins.TEMPLATES: "prompt files, with --prompt",
    _plugins.CONVERSATIONS: "stored conversations, with -c",
    "modelhook.prices": "prices",
}


def _prefixes() -> list[str]:
    return sorted(plugins.installed())


def _print(rows: list[dict[str, Any]], json: bool, cells: Callable[[dict[str, Any]], list[str]]) -> None:
    if json:
        click.echo(as_json(rows, indent=2))
    else:
        print_table(list(map(cells, rows)))


def show_plugins(json: bool) -> None:
    with tool_prints_aside():
        rows = [
            _plugin(group, name, entries)
            for group in (_plugins.PLUGINS, *_OTHER_GROUPS)
            for name, entries in sorted(plugins.installed(group).items())
        ]
    _print(rows, json, lambda row: [row["name"], f"{row['package']} {row['version']}", _state(row)])


def _state(row: dict[str, Any]) -> str:
    return f"BROKEN: {row['error']}" if row["error"] else "; ".join(row["offers"]) or "nothing"


def _plugin(group: str, name: str, entries: list[EntryPoint]) -> dict[str, Any]:
    dist = entries[0].dist
    row = {"name": name, "group": group, "package": dist and dist.name, "version": dist and dist.version}
    try:
        if group == _plugins.PLUGINS:
            offers = _offers(name)
        else:
            registry.lookup_tool(name) if group == _plugins.PORTABLE_TOOLS else plugins.load(entries)
            offers = [_OTHER_GROUPS[group].format(name)]
    except ModelhookError as error:
        return row | {"offers": [], "error": explained(error)}
    return row | {"offers": offers, "error": None}


def _offers(prefix: str) -> list[str]:
    earlier_loaders = set(registry.loaders())
    hooks = registry.load_plugin(prefix)
    own = f"{prefix}/"
    named = {
        "models": [model.name for model in registry.models() if model.provider == prefix],
        "tools": [name.removeprefix(own) for name in registry.tools() if name.startswith(own)],
        "middleware": [name for name in registry.middleware() if name.startswith(own)],
        "loaders": [
            f"{name}:" for name in registry.loaders() if name == prefix or name not in earlier_loaders
        ],
        "commands": list(_plugins.prefix_commands(prefix).commands),
    }
    offers = [
        f"{len(names)} {kind}" if kind == "models" and len(names) > 3 else f"{kind}: {', '.join(names)}"
        for kind, names in named.items()
        if names
    ]
    return ["models by name", *offers] if "resolve_model" in hooks else offers


def show_models(provider: str | None, timeout: float, json: bool) -> None:
    async def ask_all() -> list[tuple[list[dict[str, Any]], ModelhookError | None]]:
        return await asyncio.gather(*(_models(prefix, timeout) for prefix in prefixes))

    (stored := settings.load()).define_servers()
    known = sorted([*_prefixes(), *stored.servers])
    if provider == "list" and provider not in known:  # as llm spells it
        provider = None
    prefixes = [provider.removesuffix("/")] if provider else known
    with tool_prints_aside():
        for prefix in prefixes:  # importing one plugin must not use up the time of another
            with suppress(ModelhookError):
                registry.load_plugin(prefix)
        answers = run_sync(ask_all())
    rows = [row for found, _ in answers for row in found]
    for row in rows:
        row["aliases"] = [alias for alias, model in stored.aliases.items() if model == row["id"]]
    _print(rows, json, lambda row: [", ".join([row["id"], *row["aliases"]]), _abilities(row["capabilities"])])
    for prefix, (_, error) in zip(prefixes, answers, strict=True):
        if error is not None:
            if provider:
                raise error
            note(f"{prefix}: {explained(error)}", fg="yellow")


async def _models(prefix: str, timeout: float) -> tuple[list[dict[str, Any]], ModelhookError | None]:
    """The models that are known, and the first thing that went wrong."""
    errors: list[ModelhookError] = []
    found: dict[Model, Capabilities | None] = {}
    probing = asyncio.Semaphore(_PROBES_AT_ONCE)

    async def probe(model: Model) -> None:
        try:
            async with probing:
                found[model] = await model.resolve_capabilities()
        except Exception as error:
            errors.append(ModelhookError(explained(error)))

    async def ask() -> None:
        found.update(dict.fromkeys(await registry.list_models(prefix)))
        await asyncio.gather(*map(probe, list(found)))

    try:
        await asyncio.wait_for(ask(), timeout)
    except TimeoutError:
        errors.append(ModelhookError(f"Listing the models of {prefix} took over {timeout:g} s."))
    except Exception as error:
        errors.append(ModelhookError(explained(error)))
    for model in registry.models():
        if model.provider == prefix:
            found.setdefault(model, None if model.probe else model.capabilities)
    rows = [
        {"id": model.id, "label": model.label, "capabilities": can and asdict(can)}
        for model, can in found.items()
    ]
    return rows, errors[0] if errors else None


def _abilities(capabilities: dict[str, Any] | None) -> str:
    if capabilities is None:
        return "(unknown)"
    shown = [name for name, value in capabilities.items() if value and name not in _SHOWN_APART]
    if tuple(capabilities["gives"]) not in (("text",), ()):
        shown.insert(0, f"gives={','.join(capabilities['gives'])}")
    if capabilities["context_window"]:
        shown.append(f"context_window={capabilities['context_window']}")
    return " ".join(shown) or "(one text prompt)"


def model_names(incomplete: str) -> list[str]:
    """For shell completion. A plugin is loaded only once no other prefix fits."""
    stored = settings.Settings()
    with suppress(Exception):
        (stored := settings.load()).define_servers()
    aliases = [one_line(each) for each in stored.aliases if each.startswith(incomplete)]
    prefixes = [*_prefixes(), *stored.servers]
    fitting = [each for each in prefixes if f"{each}/".startswith(incomplete[: len(each) + 1])]
    if len(fitting) != 1:
        return aliases + [f"{each}/" for each in fitting]
    with suppress(Exception):
        run_sync(asyncio.wait_for(registry.list_models(fitting[0]), _COMPLETION_SECONDS))
    return aliases + [one_line(model.id) for model in registry.models() if model.id.startswith(incomplete)]


def show_tools(tools: Sequence[str], toolsets: Sequence[tuple[str, str]], json: bool) -> None:
    rows: list[dict[str, Any]] = []
    with tool_prints_aside():
        for given in tools_of(tools, toolsets):
            found = registry.lookup_tool(given) if isinstance(given, str) else as_tool(given)
            listed = run_sync(found.list_tools()) if isinstance(found, Toolset) else [found]
            rows += [_tool(each.name, each) for each in listed]
        if not tools and not toolsets:
            rows = [_tool(name, tool) for name, tool in _installed_tools().items()]
    _print(rows, json, lambda row: [row["name"], row["works_with"], _summary(row)])


def _installed_tools() -> dict[str, Tool | ServerTool | Toolset]:
    portable = {}
    for name in sorted(plugins.installed(_plugins.PORTABLE_TOOLS)):
        try:
            portable[name] = registry.lookup_tool(name)
        except ModelhookError as error:
            note(explained(error), fg="yellow")
    for prefix in _prefixes():
        try:
            registry.load_plugin(prefix)
        except ModelhookError as error:
            note(explained(error), fg="yellow")
    return portable | registry.tools()


def _tool(name: str, tool: Tool | ServerTool | Toolset) -> dict[str, Any]:
    plain = tool if isinstance(tool, Tool) else None
    return {
        "name": name,
        "works_with": f"{tool.provider} models" if isinstance(tool, ServerTool) else "any model",
        "description": plain.description if plain else inspect.getdoc(tool) or "",
        "confirm": bool(plain and plain.confirm),
        "parameters": plain and plain.parameters,
    }


def _summary(row: dict[str, Any]) -> str:
    first_sentence: str = row["description"].partition("\n\n")[0].partition(". ")[0].rstrip(".")
    return f"{first_sentence} (needs approval)" if row["confirm"] else first_sentence
