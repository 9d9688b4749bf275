"""Searches the user's files."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import modelhook
from modelhook import Citation, ConfigError, Model, Tool, ToolOutput, Toolset

from .._builtin import builtin, check_limits
from .._cancellation import Cancellation, off_loop

if TYPE_CHECKING:
    from .index import Index
    from .vectors import Embedding

StrPath = str | os.PathLike[str]

_DESCRIPTION = "Search the user's documents."
_RERANKED = 25


class FileSearch(Toolset):
    """Searches text, Markdown, HTML and PDF files. Every search first takes in what has changed.

    Args:
        paths: A folder or file, or a list of them.
        index: A file that keeps the index, with its text and vectors, between runs. Else it is in memory.
        embedder: An embedding model, so that passages also match by meaning. It is sent each passage once.
        embed_config: That model's options, such as `{"dimensions": 256}`.
        reranker: A model that puts the best passages in their final order.
        max_results: How many passages a search returns.
        name: The tool's name, to tell two collections apart.
        description: What the model is told about the tool.
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        index: StrPath | None = None,
        embedder: str | Model | None = None,
        embed_config: Mapping[str, Any] | None = None,
        reranker: str | Model | None = None,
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
        for option, model in ("embedder", embedder), ("reranker", reranker):
            if not isinstance(model, str | Model | None):
                raise ConfigError(f"{option}= takes a model or its name, not {type(model).__name__}.")
        if embed_config is not None and not (embedder and isinstance(embed_config, Mapping)):
            raise ConfigError("embed_config= takes a dict of options for the model in embedder=.")
        self._embedder, self._embed_config, self._reranker = embedder, dict(embed_config or {}), reranker
        self._max_results = max_results
        query = {"type": "string", "description": "The question to look up."}
        self._tool = builtin(name, description, self._run, repeatable=True, query=query)
        self._indexes: dict[int, Index] = {}

    async def list_tools(self) -> list[Tool]:
        return [self._tool]

    def refresh(self) -> dict[Path, str]:
        """Brings the index up to date now. Returns what was left out: each file, with the reason."""
        index = self._index()
        index.refresh(self._embedding(), Cancellation())
        return {Path(path): reason for path, reason in index.skipped.items()}

    def search(self, query: str) -> list[Citation]:
        """The passages that the model would get, best first."""
        return self._search(query, Cancellation())

    async def asearch(self, query: str) -> list[Citation]:
        """`search` for async code."""
        return await off_loop(lambda cancellation: self._search(query, cancellation))

    def __repr__(self) -> str:
        return f"FileSearch({list(map(str, self._roots))})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_indexes": {}}

    async def _run(self, query: str) -> ToolOutput:
        found = await self.asearch(query)
        content: dict[str, Any] = {
            "passages": [
                {"file": each.title, **({"page": each.page} if each.page else {}), "text": each.excerpt}
                for each in found
            ]
        }
        if skipped := self._index().skipped:
            examples = {self._title(path): skipped[path] for path in heapq.nsmallest(3, skipped)}
            content["not_searched"] = {"count": len(skipped), "such_as": examples}
        return ToolOutput(content, citations=found)

    def _search(self, query: str, cancellation: Cancellation) -> list[Citation]:
        if not isinstance(query, str):
            raise ConfigError(f"A search takes a string, not {type(query).__name__}.")
        if not (query := _text(query).strip()):
            return []
        limit = max(_RERANKED, 2 * self._max_results) if self._reranker else self._max_results
        found = self._index().search(query, limit, self._embedding(), cancellation)
        if self._reranker and found:
            texts = [each.text for each in found]
            ranked = modelhook.rerank(_model(self._reranker), query, texts, top_n=self._max_results)
            found = [found[each.index] for each in ranked]
        return [
            Citation("file", self._title(path), Path(path).as_uri(), excerpt=text, page=page, id=_text(path))
            for path, page, text in found
        ]

    def _index(self) -> Index:
        from .index import Index

        pid = os.getpid()  # a forked child cannot use its parent's connection
        return self._indexes.get(pid) or self._indexes.setdefault(pid, Index(self._roots, self._file))

    def _embedding(self) -> Embedding | None:
        if self._embedder is None:
            return None
        from .vectors import Embedding

        return Embedding(_model(self._embedder), self._embed_config)

    def _title(self, path: str) -> str:
        """The path inside its folder, so that the provider does not learn where the folder is."""
        file = Path(path)
        root = next(root for root in self._roots if file.is_relative_to(root))
        base = root if len(self._roots) == 1 and root != file else root.parent
        return _text(file.relative_to(base).as_posix())


def _model(given: str | Model) -> Model:
    """A name is looked up in the registry of the call that is searching."""
    if isinstance(given, Model):
        return given
    call = modelhook.current_call()
    return modelhook.lookup_model(given, registry=call.registry if call else None)


def _absolute(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or path == "":  # "" would mean the whole working directory
        raise ConfigError(f"FileSearch takes paths, not {path!r}.")
    return Path(os.path.realpath(os.path.expanduser(path)))


def _text(path: str) -> str:
    """A file's name, or a query, need not be valid Unicode."""
    return path.encode(errors="replace").decode()
