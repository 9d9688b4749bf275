"""Keeps keys out of what is stored."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any
from urllib.parse import quote, unquote

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import modelhook
from modelhook import Model, Registry

_HIDDEN = "[key]"
_NAME = re.compile(
    r"((api|access|secret|private|subscription)[-_ ]?key|token|secret|passw(or)?d|authorization|cookie"
    r"|credentials?)$|^auth$",
    re.IGNORECASE,
)
_VARIABLE = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")
_IN_URL = re.compile(
    r"(?<=://)[^/\s:@]{0,200}:(?P<a>[^/\s]{1,500})(?=@)"
    r"|[?&][\w-]{0,40}(?:key|token|secret|password|signature|sig|credential)=(?P<b>[^&\s\"'<>#]+)"
    r"|\bBearer (?P<c>[\w.~+/=-]{12,})",
    re.IGNORECASE,
)


class Secrets:
    """The keys that this process is known to hold."""

    def __init__(self) -> None:
        self.known: set[str] = set()
        self._seen: set[tuple[int, str]] = set()
        for name in list(os.environ):
            if name.endswith(_VARIABLE):
                self._add(os.environ.get(name, ""))

    def learn_provider(self, model: Model, registry: Registry) -> None:
        if (seen := (id(registry), model.provider)) not in self._seen:
            self._seen.add(seen)
            self.learn(registry.config(model.provider, object))

    def learn(self, settings: Any) -> None:
        """Notes the keys in options, metadata or a provider's settings."""
        for each in _keys_in(settings, False, 6):
            self._add(each)

    def _add(self, key: str) -> None:
        """A placeholder such as "not-needed" is no key, and may well be in a prompt."""
        key = key.strip()
        if len(key) >= 16 or (len(key) >= 8 and any(map(str.isdigit, key))):
            self.known.add(key)

    def from_json(self, text: str) -> str:
        """JSON text without the known keys."""
        if any(
            json.dumps(key)[1:-1] in text or quote(key, "", errors="replace") in text for key in self.known
        ):
            return json.dumps(modelhook.http.scrub(json.loads(text), *self.known))
        return text

    def from_bytes(self, data: bytes) -> bytes:
        for key in self.known:
            data = data.replace(key.encode(errors="replace"), _HIDDEN.encode())
        return data

    def from_text(self, text: str) -> str:
        """Text without the known keys, or any in a URL or a header."""
        return _IN_URL.sub(_hidden, json.loads(self.from_json(json.dumps(text))))

    def from_settings(self, settings: Mapping[str, Any]) -> Any:
        """Options or metadata as JSON data, without whatever is named like a key."""
        return self._plain(settings, False, 20) if settings else {}

    def _plain(self, value: Any, secret: bool, depth: int) -> Any:
        if not depth:
            return "..."
        if (members := _members(value)) is not None:
            return {
                str(name): self._plain(each, secret or _is_secret(name), depth - 1) for name, each in members
            }
        if isinstance(value, list | tuple | set | frozenset):
            return [self._plain(each, secret, depth - 1) for each in value]
        if value is None or isinstance(value, bool | int | float):
            return value
        if secret:
            return _HIDDEN
        if not isinstance(value, str):  # an object's repr may show anything, and an iterator would be used up
            unknown = f"<{type(value).__name__}>"
            if isinstance(value, Iterator | bytes):
                return unknown
            value = str(to_jsonable_python(value, fallback=lambda _: unknown))
        return self.from_text(value)


def _hidden(found: re.Match[str]) -> str:
    return found[0][: found.start(found.lastgroup or 0) - found.start()] + _HIDDEN


def _is_secret(name: object) -> bool:
    return isinstance(name, str) and (name.lower().endswith("headers") or bool(_NAME.search(name)))


def _members(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, BaseModel):
        return list(value)
    if is_dataclass(value) and not isinstance(value, type):
        return [(each.name, getattr(value, each.name, None)) for each in fields(value)]
    return None


def _keys_in(value: Any, secret: bool, depth: int) -> Iterator[str]:
    if hasattr(value, "get_secret_value"):
        value, secret = value.get_secret_value(), True
    if isinstance(value, str):
        if secret:
            yield value.rpartition(" ")[2]
        for found in _IN_URL.finditer(value):
            yield unquote(found[found.lastgroup or 0])
    elif depth and isinstance(value, list | tuple):
        for each in value:
            yield from _keys_in(each, secret, depth - 1)
    elif depth:
        for name, each in _members(value) or ():  # a header such as a content type is no key to look for
            named = isinstance(name, str) and bool(_NAME.search(name) or (secret and "key" in name.lower()))
            if not isinstance(each, str):
                named = _is_secret(name)
            yield from _keys_in(each, named, depth - 1)
