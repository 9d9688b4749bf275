"""Runs strict mypy and the layer rule over whichever packages are in `packages/`."""

import subprocess
import sys
import tempfile
from pathlib import Path

packages = sorted(each.parent for each in Path("packages").glob("*/src/modelhook*/__init__.py"))
plugins = [each.name for each in packages if each.name != "modelhook"]
private = [f"modelhook.{each.stem}" for each in Path("packages/core/src/modelhook").glob("_[a-z]*")]
contracts = f"""
[tool.importlinter]
root_packages = {["modelhook", *plugins]}

[[tool.importlinter.contracts]]
name = "The core imports no plugin, and no plugin imports another"
type = "layers"
layers = ["{" | ".join(plugins)}", "modelhook"]

[[tool.importlinter.contracts]]
name = "Plugins import only the core's public names"
type = "forbidden"
source_modules = {plugins}
forbidden_modules = {[*private, "modelhook.http.*", "modelhook.adapters.*", "modelhook.testing.*"]}
allow_indirect_imports = true
"""

with tempfile.TemporaryDirectory() as folder:
    (config := Path(folder, "contracts.toml")).write_text(contracts)
    layers = subprocess.call(["lint-imports", "--no-cache", "--config", config])
sys.exit(subprocess.call(["mypy", *sorted({each.parent for each in packages})]) or layers)
