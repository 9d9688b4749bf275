"""Runs strict mypy and the rules of layout over whichever packages are in `packages/`.

With `--layout`, it leaves mypy out.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp

LAYERS = [  # a layer imports only those below it
    "testing",
    "_api",
    "_engine",
    "adapters",
    "_models",
    "_tools | plugins | hookspecs",
    "http | schema",
    "_content",
    "_base",
]
MOST_LOOSE_MODULES = 8
MAY_USE = {  # beyond this, no plugin imports another
    "modelhook_history": {"modelhook_cli"},
    "modelhook_serve": {"modelhook_cli", "modelhook_history"},
}

packages = {each.parent.name: each.parent for each in sorted(Path("packages").glob("*/src/*/__init__.py"))}


def contracts() -> str:
    return f"""
[tool.importlinter]
root_package = "modelhook"

[[tool.importlinter.contracts]]
name = "The core's layers"
type = "layers"
containers = ["modelhook"]
layers = {LAYERS}
exhaustive = true
exhaustive_ignores = ["__main__"]
"""


def declared(package: str) -> set[str]:
    """The packages that a package's pyproject.toml requires, in any extra too."""
    project = tomllib.loads((packages[package].parents[1] / "pyproject.toml").read_text())["project"]
    lists = [project.get("dependencies", []), *project.get("optional-dependencies", {}).values()]
    return {re.split(r"[^\w-]", each)[0].replace("-", "_") for listed in lists for each in listed}


def is_public(module: str) -> bool:
    return not any(part.startswith("_") for part in module.split("."))


def layout_faults() -> list[str]:
    """Imports count wherever they stand: in a function, and under TYPE_CHECKING too."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    faults = []
    for module, imported in sorted(imports.items()):
        own = module.partition(".")[0]
        for other in sorted(imported):
            theirs = other.partition(".")[0]
            if packages[theirs].parent == packages[own].parent or module == "modelhook.__main__":
                continue
            if not is_public(other):
                faults.append(f"{module} imports {other}, which is private.")
            elif theirs not in declared(own) & {"modelhook", *MAY_USE.get(own, ())}:
                faults.append(f"{module} imports {other}, which it may not use or does not declare.")
    try:
        TopologicalSorter(
            {each: imports[each] for each in imports if each.startswith("modelhook.")}
        ).prepare()
    except CycleError as error:
        faults.append(f"A circle of imports in the core: {' -> '.join(reversed(error.args[1]))}.")
    if len(loose := list(packages["modelhook"].glob("*.py"))) > MOST_LOOSE_MODULES:
        faults.append(f"The core has {len(loose)} loose modules. Put some in a folder.")
    return faults


with tempfile.TemporaryDirectory() as folder:
    (config := Path(folder, "contracts.toml")).write_text(contracts())
    failed = subprocess.call(["lint-imports", "--no-cache", config])
for fault in layout_faults():
    print(fault)
    failed = 1
if "--layout" not in sys.argv:
    failed = subprocess.call(["mypy", *sorted({each.parent for each in packages.values()})]) or failed
sys.exit(failed)
