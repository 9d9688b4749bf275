"""Searches the user's files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelhook import Citation, ConfigError, Tool, ToolOutput, Toolset

from ._builtin import builtin, check_limits
from ._job import Job, off_loop

if TYPE_CHECKING:
    from ._index import Index

StrPath = str | os.PathLike[str]

_DESCRIPTION = "Search the user's documents."


class FileSearch(Toolset):
    """Searches text, Markdown, HTML and PDF files. Every search first takes in what has changed.

    Args:
        paths: A folder or file, or a list of them.
        index: A file that keeps the index, text included, between runs. By default it stays in memory.
        max_results: How many passages a search returns.
        name: The tool's name, to tell two collections apart.
        description: What the model is told about the tool.
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        index: StrPath | None = None,
        max_results: int = 5,
        name: str = "file_search",
        description: str = _DESCRIPTION,
    ) -> None:
        check_limits(max_results=max_results)
        given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
        self._roots = list(map(_absolute, given))
        if not self._roots:
            raise ConfigError("FileSearch needs at least one folder or file.")
        for root in self._roots:
            if not os.path.exists(root):
                raise ConfigError(f"FileSearch cannot find {root}. Give a folder or file that exists.")
        self._file = None if index is None else _absolute(index)
        self._max_results = max_results
        query = {"type": "string", "description": "The question to look up."}
        self._tool = builtin(name, description, self._run, query=query)
        self._indexes: dict[int, Index] = {}

    async def list_tools(self) -> list[Tool]:
        return [self._tool]

    def refresh(self) -> dict[Path, str]:
        """Brings the index up to date now. Returns the files that were left out, each with the reason."""
        return {Path(path): reason for path, reason in self._search("", Job())[1].items()}

    def search(self, query: str) -> list[Citation]:
        """The passages that the model would get, best first."""
        if not isinstance(query, str):
            raise ConfigError(f"search() takes a string, not {type(query).__name__}.")
        return self._search(query, Job())[0]

    def __repr__(self) -> str:
        return f"FileSearch({list(map(str, self._roots))})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_indexes": {}}

    async def _run(self, query: str) -> ToolOutput:
        found, skipped = await off_loop(lambda job: self._search(query, job))
        content: dict[str, Any] = {
            "passages": [
                {"file": each.title, **({"page": each.page} if each.page else {}), "text": each.excerpt}
                for each in found
            ]
        }
        if skipped:
            examples = {self._title(path): skipped[path] for path in sorted(skipped)[:3]}
            content["not_searched"] = {"count": len(skipped), "such_as": examples}
        return ToolOutput(content, citations=found)

    def _search(self, query: str, job: Job) -> tuple[list[Citation], dict[str, str]]:
        from ._index import Index

        pid = os.getpid()  # a forked child cannot use its parent's connection
        index = self._indexes.get(pid) or self._indexes.setdefault(pid, Index(self._roots, self._file))
        rows, skipped = index.search(query, self._max_results, job)
        return [
            Citation("file", self._title(path), Path(path).as_uri(), excerpt=text, page=page, id=_text(path))
            for path, page, text in rows
        ], skipped

    def _title(self, path: str) -> str:
        """The path inside its folder, so that the provider does not learn where the folder is."""
        file = Path(path)
        root = next(root for root in self._roots if file.is_relative_to(root))
        base = root if len(self._roots) == 1 and root != file else root.parent
        return _text(file.relative_to(base).as_posix())


def _absolute(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or path == "":  # "" would mean the whole working directory
        raise ConfigError(f"FileSearch takes paths, not {path!r}.")
    return Path(os.path.realpath(os.path.expanduser(path)))


def _text(path: str) -> str:
    """A file's name need not be valid Unicode."""
    return path.encode(errors="replace").decode()
