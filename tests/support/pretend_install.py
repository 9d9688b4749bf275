"""Stands in for `pip install -e` on the pages about plugins, which would take seconds each time."""

import os
import sys
import tomllib
from pathlib import Path


def install(folder, monkeypatch):
    """Puts a project's modules and entry points on the path, for this process and those that it starts."""
    root = Path(folder).absolute()
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    module = project["name"].replace("-", "_")
    (info := root / f"{module}-{project['version']}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    groups = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in project["entry-points"].items()
    ]
    (info / "entry_points.txt").write_text("".join(groups))
    monkeypatch.syspath_prepend(root)
    monkeypatch.setenv("PYTHONPATH", str(root), prepend=os.pathsep)
    sys.modules.pop(module, None)
