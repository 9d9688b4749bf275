"""Keeps keys out of a recording."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import accumulate
from typing import Any

from pydantic import SecretStr

_SECRET_NAME = re.compile(r"(^key|_KEY|(?i:api.?key|token|secret|password|authorization))$")
# These keys name a column or an entry, and these tokens are pieces of text.
_DATA_NAME = re.compile(
    r"(^|_)((SORT|ORDER|GROUP|PRIMARY|FOREIGN|PARTITION|RANGE|INDEX|UNIQUE|JOIN|LOOKUP|ROW|SHARD|CACHE|ROUTING"
    r"|OBJECT|IDEMPOTENCY|PROJECT|ISSUE|PUBLIC)_KEY|(STOP|START|END|BOS|EOS|PAD|MASK|SEP)_TOKEN)$",
    re.IGNORECASE,
)
_SHORTEST = 10  # anything shorter is a dummy, and may be an ordinary word
_SHORTEST_START = 16  # longer than a prefix that all of a provider's keys share
_HIDDEN = "[key]"


class Keys:
    """The values that are named like keys, in the environment and in the settings that it is shown."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by value
        self._data: set[str] = set()  # values that only version 1 took for keys

    def learn(self, **settings: object) -> None:
        for name, value in [*_named_like_keys(os.environ), *_named_like_keys(settings)]:
            if _DATA_NAME.search(name.rpartition(".")[2]):
                self._data.add(value)
            else:
                self._names.setdefault(value, name)

    def hidden(self, request: Any, *, version: int) -> Any:
        """A request with "[key]" for each key, so that it matches whichever keys are set."""
        for message in request.get("messages", ()):
            self._mend([part for part in message["parts"] if part["kind"] == "text"])
            self._mend([part for part in message["parts"] if part["kind"] == "thinking"])
        return _replaced(
            request, dict.fromkeys([*self._names, *(self._data if version == 1 else ())], _HIDDEN)
        )

    def named(self, call: dict[str, Any]) -> dict[str, Any]:
        """A call with "[key NAME]" for each key in its answer, and those names under "keys"."""
        answer = {name: value for name, value in call.items() if name != "request"}
        if "events" in answer:
            events = [
                {"kind": "text", "text": each} if isinstance(each, str) else each.get("part", {})
                for each in answer["events"]
            ]
            for kind in "text", "thinking":
                self._mend([each for each in events if each.get("kind") == kind])
            answer["events"] = [
                mended["text"] if isinstance(each, str) else each
                for each, mended in zip(answer["events"], events, strict=True)
            ]
        text = json.dumps(answer)
        found = {value: name for value, name in self._names.items() if json.dumps(value)[1:-1] in text}
        answer = _replaced(answer, {value: f"[key {name}]" for value, name in found.items()})
        names = {"keys": sorted(found.values())} if found else {}
        return {"request": self.hidden(call["request"], version=2), **names, **answer}

    def restored(self, call: dict[str, Any]) -> dict[str, Any]:
        """A recorded call with its keys put back. One that is not set now becomes "[key]"."""
        values = {name: value for value, name in self._names.items()}
        marks = {f"[key {name}]": values.get(name, _HIDDEN) for name in call.get("keys", ())}
        restored: dict[str, Any] = _replaced(call, marks)
        return restored

    def _mend(self, pieces: list[dict[str, Any]]) -> None:
        """Moves the cuts between pieces of text, so that each key lies in one piece and can be found."""
        text = "".join(piece["text"] for piece in pieces)
        cuts = list(accumulate((len(piece["text"]) for piece in pieces), initial=0))
        for key in self._names:
            for found in re.finditer(re.escape(key), text):
                cuts = [found.end() if found.start() < cut < found.end() else cut for cut in cuts]
        for key in self._names:  # a reply may be cut off inside a key
            start = text.rfind(key[:_SHORTEST_START]) if len(key) > _SHORTEST_START else -1
            if start >= 0 and key[:-1].startswith(text[start:]):
                text = text[:start] + _HIDDEN
                cuts = [len(text) if cut > start else cut for cut in cuts]
        for piece, start, end in zip(pieces, cuts, cuts[1:], strict=False):
            piece["text"] = text[start:end]


def _named_like_keys(holder: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if is_dataclass(holder):
        holder = {each.name: getattr(holder, each.name) for each in fields(holder)}
    for name, value in (holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})).items():
        if isinstance(value, SecretStr) or (isinstance(value, str) and _SECRET_NAME.search(str(name))):
            key = value if isinstance(value, str) else value.get_secret_value()
            if len(key := key.strip().removeprefix("Bearer ")) >= _SHORTEST:
                yield f"{path}{name}", key
        elif isinstance(value, Mapping) or not (path or isinstance(value, str)):
            yield from _named_like_keys(value, f"{path}{name}.")


def _replaced(data: Any, changes: dict[str, str]) -> Any:
    if not changes:
        return data
    spelt = {json.dumps(old)[1:-1]: json.dumps(new)[1:-1] for old, new in changes.items()}
    pattern = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True)))
    return json.loads(re.sub(pattern, lambda found: spelt[found[0]], json.dumps(data)))
