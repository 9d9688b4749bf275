"""The passages' embeddings: made once, kept in the index, and compared in memory."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import modelhook

from .._cancellation import Cancellation
from . import database

Vector = NDArray[np.float32]

_SAVED_AT_ONCE = 128


@dataclass(frozen=True)
class Embedding:
    """A model with its options."""

    model: modelhook.Model
    config: Mapping[str, Any]

    @property
    def key(self) -> str:
        return f"{self.model.id} {json.dumps(self.config, sort_keys=True, default=str)}"

    def vectors(self, texts: Sequence[str]) -> Vector:
        """A row of length 1 for each text. A text that is too long for the model is embedded in halves."""
        try:
            rows = np.array(modelhook.embed(self.model, texts, config=self.config), np.float32)
        except modelhook.ContextLengthError:
            if len(texts) > 1:
                middle = len(texts) // 2
                return np.concatenate([self.vectors(texts[:middle]), self.vectors(texts[middle:])])
            if not (middle := len(texts[0]) // 2):
                raise
            rows = self.vectors([texts[0][:middle], texts[0][middle:]]).sum(axis=0, keepdims=True)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        np.divide(rows, lengths, out=rows, where=lengths > 0)
        return rows


class Vectors:
    """One model's vectors, a row for each distinct passage."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.due: set[int] | None = None
        """The digests of the passages that came or went since the last update, or None if any may have."""
        self._matrix: Vector = np.empty((0, 0), np.float32)
        self._digests: list[int] = []
        self._rows: dict[int, int] = {}

    def update(self, db: sqlite3.Connection, embedding: Embedding, cancellation: Cancellation) -> None:
        if self.due is None:
            wanted = {digest for (digest,) in db.execute("SELECT digest FROM passages")}
            gone = self._rows.keys() - wanted
        else:
            wanted = {digest for digest in self.due if _text(db, digest)}
            gone = (self.due - wanted) & self._rows.keys()
        for digest in gone:
            self._remove(digest)
        new = sorted(digest for digest in wanted if digest not in self._rows)
        room = len(self._digests) + len(new)
        missing = []
        for digest in new:
            select = "SELECT vector FROM vectors WHERE digest = ? AND model = ?"
            if row := db.execute(select, (digest, self.key)).fetchone():
                self._add(digest, np.frombuffer(row[0], "<f4"), room)
            else:
                missing.append(digest)
        for start in range(0, len(missing), _SAVED_AT_ONCE):
            database.save(db)  # what has been paid for outlives a crash
            cancellation.check()
            digests = missing[start : start + _SAVED_AT_ONCE]
            vectors = embedding.vectors([_text(db, digest) for digest in digests])
            for digest, vector in zip(digests, vectors, strict=True):
                self._add(digest, vector, room)
                values = (digest, self.key, vector.astype("<f4").tobytes())
                db.execute("INSERT INTO vectors VALUES (?, ?, ?)", values)
        self.due = set()

    def closeness(self, query: Vector, limit: int, also: Iterable[int]) -> dict[int, float]:
        """Scores the closest passages and those in `also`: 1 for the closest, and 0 for an average one."""
        if not self._digests:
            return {}
        self._check_size(query)
        # Not `@`: one query gains little from BLAS's threads, and on a busy machine they wait for each other.
        scores = np.einsum("ij,j->i", self._matrix[: len(self._digests)], query)
        scores -= scores.mean()
        scores /= scores.max() or 1
        best = np.argpartition(-scores, min(limit, len(scores)) - 1)[:limit]
        return {self._digests[row]: float(scores[row]) for row in (*best, *map(self._rows.__getitem__, also))}

    def _add(self, digest: int, vector: Vector, room: int) -> None:
        count = len(self._digests)
        if count:
            self._check_size(vector)
        if not count or count == len(self._matrix):
            larger = np.empty((room + room // 4, len(vector)), np.float32)
            larger[:count] = self._matrix[:count] if count else 0
            self._matrix = larger
        self._matrix[count] = vector
        self._rows[digest] = count
        self._digests.append(digest)

    def _remove(self, digest: int) -> None:
        """The last row takes its place."""
        row, last = self._rows.pop(digest), self._digests.pop()
        if last != digest:
            self._matrix[row] = self._matrix[len(self._digests)]
            self._digests[row] = last
            self._rows[last] = row

    def _check_size(self, vector: Vector) -> None:
        if len(vector) != self._matrix.shape[1]:
            raise modelhook.ConfigError(
                f"The embedder now gives vectors of {len(vector)} dimensions, and the index holds vectors "
                f"of {self._matrix.shape[1]}. Delete the index, or give index= a new path."
            )


def _text(db: sqlite3.Connection, digest: int) -> str:
    row = db.execute("SELECT text FROM passages WHERE digest = ?", (digest,)).fetchone()
    return row[0] if row else ""
