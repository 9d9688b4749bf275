"""Ranks tools by the words that they share with a text."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from modelhook import Tool

from .._words import query_phrases, terms

_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_NAME = re.compile(r"[\w.:-]*\w")
_MOST_CHARACTERS = 4000


class ToolIndex:
    """BM25 over each tool's name, description and parameters."""

    def __init__(self, tools: Sequence[tuple[str, str]]) -> None:
        self._names = [name for name, _ in tools]
        self._identifiers = {name for name in self._names if not (name.isalpha() and name.islower())}
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close).atexit = False
        with self._db as db:
            db.execute("CREATE VIRTUAL TABLE tools USING fts5(words, tokenize='porter ascii')")
            words = (" ".join(terms(_with_humps_split(text))) for _, text in tools)
            db.executemany("INSERT INTO tools (rowid, words) VALUES (?, ?)", enumerate(words))
        self.best = lru_cache(1024)(self._best)  # each turn asks again about every earlier message

    def _best(self, text: str, limit: int, share: float = 0) -> list[str]:
        """The tools that the text names, then those that score at least `share` of the best score."""
        if len(text) > _MOST_CHARACTERS:  # a request stands before or after a pasted document
            text = f"{text[: _MOST_CHARACTERS // 2]} {text[-_MOST_CHARACTERS // 2 :]}"
        named = [word for word in _NAME.findall(text) if word in self._identifiers]
        rows = []
        if phrases := query_phrases(_with_humps_split(text))[0]:
            ranked = "SELECT rowid, -bm25(tools) FROM tools(?) ORDER BY bm25(tools), rowid LIMIT ?"
            with self._lock:
                rows = self._db.execute(ranked, (" OR ".join(phrases), limit)).fetchall()
        matching = [self._names[row] for row, score in rows if score >= share * rows[0][1]]
        return list(dict.fromkeys(named + matching))[:limit]


def index_of(tools: Sequence[Tool]) -> ToolIndex:
    """It is built once for the same tools, though a toolset lists them anew for each call."""
    return _built(
        tuple((tool.name, " ".join([tool.name, tool.description, *_said(tool.parameters)])) for tool in tools)
    )


_built = lru_cache(16)(ToolIndex)


def _said(schema: Any) -> Iterator[str]:
    """The names, descriptions and choices in a JSON Schema, without its keywords."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in ("description", "enum", "const"):
            yield str(value)
        elif key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            for name, each in value.items():
                yield name
                yield from _said(each)
        elif key in ("items", "anyOf", "oneOf", "allOf"):
            for each in value if isinstance(value, list) else [value]:
                yield from _said(each)


def _with_humps_split(text: str) -> str:
    """`getWeather` is two words and `GitHub` is one, so such a word counts both ways."""
    humped = [word for word in re.findall(r"\w+", text) if _CAMEL_HUMP.search(word)]
    return " ".join([text, *(_CAMEL_HUMP.sub(" ", word) for word in humped)])
