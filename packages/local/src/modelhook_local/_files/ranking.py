"""Puts passages in order for a query. Each function gives their ids, best first."""

from __future__ import annotations

import math
import sqlite3
from typing import TYPE_CHECKING

from .._cancellation import Cancellation
from .._words import query_phrases

if TYPE_CHECKING:
    from .vectors import Vector, Vectors

_MOST_TERMS = 64
_CANDIDATES = 50


def by_words(db: sqlite3.Connection, query: str, limit: int, cancellation: Cancellation) -> list[int]:
    telling, every = query_phrases(query)
    return list(_bm25(db, telling, limit, cancellation) or _bm25(db, every, limit, cancellation))


def by_words_and_meaning(
    db: sqlite3.Connection,
    query: str,
    vector: Vector,
    vectors: Vectors,
    limit: int,
    cancellation: Cancellation,
) -> list[int]:
    """Adds the two scores. Merging the two ranks would let one chance word outrank the closest passage."""
    most = max(limit, _CANDIDATES)
    words = _bm25(db, query_phrases(query)[0], most, cancellation)
    digests = {
        id: db.execute("SELECT digest FROM passages WHERE id = ?", (id,)).fetchone()[0] for id in words
    }
    closeness = vectors.closeness(vector, most, digests.values())
    for digest in closeness:
        same_text = db.execute("SELECT id FROM passages WHERE digest = ? LIMIT ?", (digest, limit))
        digests |= {id: digest for (id,) in same_text}
    return sorted(digests, key=lambda id: (-words.get(id, 0) - max(closeness[digests[id]], 0), id))[:limit]


def _bm25(
    db: sqlite3.Connection, words: list[str], limit: int, cancellation: Cancellation
) -> dict[int, float]:
    """The best passages with their scores, on which one that has each of the words once gets about 1."""
    counts: dict[str, int] = {}
    for word in words:
        cancellation.check()
        (counts[word],) = db.execute("SELECT count(*) FROM terms(?)", (word,)).fetchone()
    present = sorted(filter(counts.get, words), key=counts.__getitem__)[:_MOST_TERMS]
    if not present:
        return {}
    # BM25 gives no weight to a term that most passages have, and those are the slow ones.
    (total,) = db.execute("SELECT count(*) FROM passages").fetchone()
    rare = [word for word in present if counts[word] * 2 < total]
    chosen = rare if rare and counts[rare[-1]] >= limit else present
    full = sum(max(math.log((total - count + 0.5) / (count + 0.5)), 1e-6) for count in counts.values())
    ranked = "SELECT rowid, -bm25(terms) AS score FROM terms(?) ORDER BY score DESC, rowid LIMIT ?"
    return {id: score / full for id, score in db.execute(ranked, (" OR ".join(chosen), limit))}
