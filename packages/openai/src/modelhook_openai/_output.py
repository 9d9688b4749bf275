"""OpenAI takes only an object as the output, so any other value travels as {"value": ...}."""

import re
from typing import Any

from modelhook import schema

Schema = dict[str, Any]

_OPENING = re.compile(r'\s*\{\s*"value"\s*:\s*')
_DEFINITIONS = ("$defs", "definitions")


def needs_wrapping(wanted: Schema | None) -> bool:
    return wanted is not None and wanted.get("type") != "object"


@schema.cached
def as_object(wanted: Schema) -> Schema:
    if not needs_wrapping(wanted):
        return wanted
    value = schema.transform(wanted, _move_reference)
    definitions = {key: value.pop(key) for key in _DEFINITIONS if key in value}
    closed = {"required": ["value"], "additionalProperties": False}
    return {"type": "object", "properties": {"value": value}, **closed, **definitions}


def _move_reference(node: Schema) -> Schema:
    if (found := re.fullmatch(r"#(/([^/]*).*)?", node.get("$ref", ""))) and found[2] not in _DEFINITIONS:
        node["$ref"] = f"#/properties/value{found[1] or ''}"
    return node


class Unwrapper:
    """Passes on the value's text as it arrives. Text that is not wrapped comes whole, at the end."""

    def __init__(self) -> None:
        self._held = ""
        self._inside = False

    def feed(self, text: str) -> str:
        self._held += text
        if not self._inside:
            if not (opening := _OPENING.match(self._held, 0, 256)):
                return ""
            self._inside, self._held = True, self._held[opening.end() :]
        ready = self._held.rstrip().removesuffix("}")  # which may close the wrapper
        self._held = self._held[len(ready) :]
        return ready

    def flush(self) -> str:
        return "" if self._inside else self._held
