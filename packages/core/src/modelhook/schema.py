"""Helps a plugin fit JSON Schemas to what its provider takes. The schema given is never changed."""

import re
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic_core import from_json, to_json

from ._base.errors import ConfigError

__all__ = ["cached", "flattened", "grammar_limit", "resolve", "transform"]

Schema = dict[str, Any]
T = TypeVar("T")

_HOLDS_MAP = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_HOLDS_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_ATOM = r"(\\d|[\w @-]|\[(a-z|A-Z|a-f|A-F|0-9|1-9|\w)+\])"
_PLAIN_PATTERN = rf"(?a)\^({_ATOM}([+*?]|\{{[1-9]\d?\}})?){{1,20}}\$"
_MOST_REPEATS = 500


def transform(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Applies `change` to a copy of each subschema, innermost first.

    Property names, defaults and enum values are data, and are never mistaken for keywords.
    """

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return [visit(each) for each in node]
        if not isinstance(node, dict):
            return node
        copy = dict(node)
        for keyword, value in node.items():
            if keyword in _HOLDS_SCHEMAS:
                copy[keyword] = visit(value)
            elif keyword in _HOLDS_MAP and isinstance(value, dict):
                copy[keyword] = {name: visit(each) for name, each in value.items()}
        return change(copy)

    changed: Schema = visit(schema)
    return changed


def resolve(root: Schema, reference: str) -> Any:
    """The subschema of `root` that a `$ref` such as "#/$defs/City" points at, or None.

    No other document is fetched. The result may be `True` or `False`, which are schemas too.
    """
    start, *steps = unquote(reference).split("/")
    node: Any = root if start == "#" else None
    for step in steps:
        if isinstance(node, list):
            node = node[int(step)] if step.isdecimal() and int(step) < len(node) else None
        else:
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict | bool) else None


def flattened(schema: Schema) -> Schema:
    """An object's schema with no `$ref` or choice at its root, where many servers refuse one.

    It has the properties of every branch, and its description says how they combine.
    """

    def followed(node: Any) -> Schema:
        copy = dict(node) if isinstance(node, dict) else {}
        if "$ref" in copy and isinstance(target := resolve(schema, copy["$ref"]), dict):
            del copy["$ref"]
            return target | copy
        return copy

    root = followed(schema)
    forms: dict[str, list[Schema]] = {}
    for branch in root, *(followed(each) for key in _COMBINATIONS for each in root.get(key, ())):
        for name, form in (branch.get("properties") or {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    if rules := {key: root.pop(key) for key in (*_COMBINATIONS, "not", "enum", "const") if key in root}:
        said = f"It must also follow this schema: {to_json(rules).decode()}"
        root["description"] = f"{root.get('description', '')}\n\n{said}".lstrip()
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    return root | {"type": "object", "properties": properties}


def grammar_limit(value: object) -> str | int | None:
    """A `pattern`, or a count such as `maxLength`, as llama.cpp can enforce it. None if it cannot.

    Most patterns, and large counts, break llama.cpp and crash the servers that are built on it.
    """
    if isinstance(value, str):
        return value.replace("\\d", "[0-9]") if re.fullmatch(_PLAIN_PATTERN, value) else None
    return value if type(value) is int and value <= _MOST_REPEATS else None


def cached(convert: Callable[[Schema], T]) -> Callable[[Schema], T]:
    """Decorates a conversion so that it runs once for each distinct schema. Do not change what it returns."""

    @lru_cache(maxsize=2048)
    def by_text(text: bytes) -> T:
        try:
            schema = from_json(text)
        except ValueError:
            raise ConfigError("A JSON Schema is nested more than 200 levels deep.") from None
        return convert(schema)

    @wraps(convert)
    def by_schema(schema: Schema) -> T:
        try:
            text = to_json(schema)
        except ValueError as error:
            raise ConfigError(f"A JSON Schema is not JSON data, or is nested too deeply: {error}") from None
        return by_text(text)

    return by_schema
