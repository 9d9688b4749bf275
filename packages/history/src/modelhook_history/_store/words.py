"""Cuts text into words here, so that both databases find the same calls."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from .pieces import digest

_MOST_BYTES = 500_000  # PostgreSQL takes 1 MB for a row's words, with 4 bytes more for each
_MOST_WORDS = 100_000
_LONGEST = 60
_SHORTEST_START = 3
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese, Chinese...
_WORD = re.compile(f"[^\\W_{_UNSPACED}]+")
_ASCII_WORD = re.compile("[a-z0-9]+")


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    text = unicodedata.normalize("NFC", text)
    runs = re.findall(f"[{_UNSPACED}]+", text)  # each character, and each pair
    return [
        *_WORD.findall(text),
        *(run[at : at + n] for run in runs for at in range(len(run)) for n in (1, 2)),
    ]


def _labels(metadata: Mapping[str, Any]) -> list[str]:
    """A word for each value, which no text can hold."""
    return [f"§{digest(ascii((str(name), str(value))).encode())[:20]}" for name, value in metadata.items()]


def indexed(texts: Iterable[str], metadata: Mapping[str, Any]) -> str:
    found = dict.fromkeys(word[:_LONGEST] for word in dict.fromkeys(_words(" ".join(texts))))
    words = " ".join([*_labels(metadata), *found][:_MOST_WORDS])
    return words.encode()[:_MOST_BYTES].decode(errors="ignore")


def wanted(text: str, metadata: Mapping[str, Any]) -> list[tuple[str, bool]]:
    """Each word, and whether it may be the start of a longer one."""
    words = [(word[:_LONGEST], len(word) >= _SHORTEST_START) for word in dict.fromkeys(_words(text))]
    return [*words, *((label, False) for label in _labels(metadata))]
