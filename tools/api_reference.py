"""Writes docs/api.md and docs/api-plugins.md from the docstrings, so that they can be read in a checkout."""

from pathlib import Path

import griffe

ROOT = Path(__file__).parent.parent
SOURCES = sorted(ROOT.glob("packages/*/src"))
CORE = [
    "modelhook",
    *(f"modelhook.{each}" for each in ("hookspecs", "http", "schema", "adapters", "plugins", "testing")),
]
OTHERS = [
    *(each.name for source in SOURCES for each in source.glob("modelhook_*") if each.name != "modelhook_cli"),
    *(f"modelhook_cli.{each}" for each in ("settings", "flags", "text")),
]
PAGES = {
    "api.md": (
        "API reference",
        "the core. The other packages are in the [plugins' API](api-plugins.md)",
        CORE,
    ),
    "api-plugins.md": ("The plugins' API", "the packages other than [the core](api.md)", OTHERS),
}


def pages():
    loader = griffe.GriffeLoader(search_paths=SOURCES, allow_inspection=False)
    for package in {name.partition(".")[0] for name in CORE + OTHERS}:
        loader.load(package)
    for file, (title, subject, modules) in PAGES.items():
        blocks = [
            f"# {title}",
            f"These are the public names of {subject}. `tools/dev api` writes this page from the docstrings.",
        ]
        for name in modules:
            module = loader.modules_collection[name]
            blocks.append(f"## `{name}`")
            for each in sorted(module.members.values(), key=lambda each: each.name.lower()):
                if each.is_public and not each.is_module:
                    blocks += entry(each.name, each.final_target if each.is_alias else each)
        yield ROOT / "docs" / file, "\n\n".join(filter(None, blocks)) + "\n"


def entry(name, item):
    yield f"### {name}"
    yield f"`{signature(item, name)}`"
    yield prose(item)
    if item.is_class:
        own = {**inherited(item), **item.members}
        members = [each for key, each in own.items() if not key.startswith(("_", "test_", "model_config"))]
        lines = [(signature(each, each.name), " ".join(prose(each).split())) for each in members]
        yield "\n".join(f"- `{code}`{text and ': '}{text}" for code, text in lines)


def inherited(cls):
    """The members of its bases that have no entry of their own."""
    hidden = [
        base
        for base in cls.resolved_bases
        if base.name.startswith("_") or base.name in ("Spending", "Batching")
    ]
    return {key: each for base in hidden for key, each in {**inherited(base), **base.members}.items()}


def signature(item, name):
    if item.is_class:
        init = item.members.get("__init__")
        bases = [
            str(each)
            for each in item.bases
            if not str(each).startswith(("_", "Generic", "Portable", "Spending", "Batching"))
        ]
        return f"class {name}{parameters(init) if init else ''}{' extends ' * bool(bases)}{', '.join(bases)}"
    if item.is_function:
        returns = f" -> {item.returns}" if item.returns else ""
        return f"{'async ' * ('async' in item.labels)}{name}{parameters(item)}{returns}"
    if item.annotation:
        return f"{name}: {item.annotation}"
    return name if item.parent.is_class else f"{name} = {item.value}"


def parameters(function):
    written = []
    for each in function.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value, "")
        if each.kind.value == "keyword-only" and not any(earlier.startswith("*") for earlier in written):
            written.append("*")
        if each.name not in ("self", "cls") and str(each.annotation) != "Never":
            default = f" = {each.default}" if each.default and not stars else ""
            written.append(f"{stars}{each.name}{f': {each.annotation}' if each.annotation else ''}{default}")
    return f"({', '.join(written)})"


def prose(item):
    return item.docstring.value if item.docstring else ""


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, encoding="utf-8")
