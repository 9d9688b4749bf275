"""Fills in the templates."""

import json
import re
from importlib import metadata, resources
from pathlib import Path
from string import Template
from urllib.parse import urlsplit
from urllib.request import url2pathname

from modelhook import ConfigError

_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_MOST_CHARACTERS = 32
_CORE_FOLDER = "packages/core"

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    ".gitignore": "gitignore",
    ".github/workflows/ci.yml": "ci.yml",
    "src/$module/__init__.py": "$kind.py",
    "src/$module/py.typed": None,
    "tests/test_plugin.py": "$kind-test.py",
}
_STUB_SERVER = {"tests/conftest.py": "http-conftest.py"}


def write_project(name: str, kind: str, core: str | None) -> Path:
    prefix = _prefix(name)
    url = _given_core(core) if core else _installed_core()
    dev = ["mypy", "pytest", "ruff"]
    if url.endswith(_CORE_FOLDER):
        root = url.removesuffix(_CORE_FOLDER)
        dev += [f"modelhook-{each} @ {root}packages/{each}" for each in ("cli", "mock")]
    values = {
        "kind": kind,
        "prefix": prefix,
        "project": f"modelhook-{prefix}",
        "module": f"modelhook_{prefix.replace('-', '_')}",
        "variable": prefix.replace("-", "_").upper(),
        # By URL, since by name an installer would take whatever an index has under that name.
        "core": json.dumps(f"modelhook @ {url}"),
        "dev": json.dumps(dev),
    }
    values["usage"] = _render(f"{kind}-usage.md", values).strip()
    folder = Path(values["project"])
    try:
        folder.mkdir()
        for target, template in (_FILES | (_STUB_SERVER if kind == "http" else {})).items():
            file = folder / Template(target).substitute(values)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(_render(template, values).encode() if template else b"")
    except FileExistsError:
        raise ConfigError(f"{folder} already exists. Choose another name, or move it away.") from None
    return folder


def _render(template: str, values: dict[str, str]) -> str:
    file = resources.files(__package__) / "templates" / f"{Template(template).substitute(values)}.tmpl"
    return Template(file.read_text(encoding="utf-8")).safe_substitute(values)


def _prefix(name: str) -> str:
    prefix = name.lower().replace("_", "-").removeprefix("modelhook-")
    if not _NAME.fullmatch(prefix) or len(prefix) > _MOST_CHARACTERS:
        raise ConfigError(
            f"{name!r} cannot name a plugin. Use up to {_MOST_CHARACTERS} ASCII letters, digits and single "
            "hyphens, starting with a letter, as in acme or my-plugin."
        )
    return prefix


def _given_core(place: str) -> str:
    if "://" in place:
        if not re.fullmatch(r"(git\+)?(https?|ssh|file)://[!-~]+", place):
            raise ConfigError("--core takes a git URL such as https://host/owner/modelhook.git, or a folder.")
        parts = urlsplit(place)
        if parts.password or (parts.username and "http" in parts.scheme):
            raise ConfigError("The --core URL holds a credential, which would be saved. Leave it out.")
        return f"git+{place.removeprefix('git+').partition('#')[0]}#subdirectory={_CORE_FOLDER}"
    for folder in Path(place, _CORE_FOLDER), Path(place):
        if (folder / "src" / "modelhook").is_dir():
            return folder.resolve().as_uri()
    raise ConfigError(f"{place!r} is not a clone of modelhook. Give --core a clone, or a git URL.")


def _installed_core() -> str:
    """Where the installer got this package from, as it recorded in direct_url.json."""
    # pip builds a git install of the workspace in a temporary folder, so only the workspace knows its URL.
    for package in "modelhook", "modelhook-workspace":
        for found in metadata.distributions(name=package):
            source = json.loads(found.read_text("direct_url.json") or "{}")
            url: str = source.get("url", "")
            if vcs := source.get("vcs_info"):
                return f"{vcs['vcs']}+{url}@{vcs['commit_id']}#subdirectory={_CORE_FOLDER}"
            present = not url.startswith("file:") or Path(url2pathname(urlsplit(url).path)).exists()
            if package == "modelhook" and url and present:
                return url
    raise ConfigError("Cannot tell where modelhook was installed from. Give --core a clone, or a git URL.")
