"""A server's loose JSON Schema as a valid one. What is left out of it, the server still checks."""

import json
import re
from collections.abc import Callable
from typing import Any

from modelhook import schema

Schema = dict[str, Any]

_SPELLINGS = {
    "string": "str text",
    "integer": "int long int32 int64",
    "number": "float double decimal",
    "boolean": "bool",
    "array": "list tuple set",
    "object": "dict map",
    "null": "none nil",
}
_TYPES = {each: name for name, others in _SPELLINGS.items() for each in (name, *others.split())}
_ONE_SCHEMA = (
    *("items", "contains", "unevaluatedItems", "additionalProperties", "unevaluatedProperties"),
    *("propertyNames", "not", "if", "then", "else"),
)
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
# These choose another draft, or change what references mean.
_DROPPED = re.compile(r"\$(?!ref$|defs$).*|dependencies|contentSchema|additionalItems")
_IS_REQUIRED = "$required"


def _is_pattern(value: Any) -> bool:
    try:
        return isinstance(value, str) and bool(re.compile(value))
    except (re.error, OverflowError):  # also one that only JavaScript reads, such as \p{L}
        return False


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_names(value: Any) -> bool:
    return (
        isinstance(value, list)
        and all(isinstance(each, str) for each in value)
        and len({*value}) == len(value)
    )


_RULES: dict[str, Callable[[Any], bool]] = {
    "minimum maximum exclusiveMinimum exclusiveMaximum": lambda value: type(value) in (int, float),
    "multipleOf": lambda value: type(value) in (int, float) and value > 0,
    "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains": _is_count,
    "title description format contentEncoding contentMediaType $ref": lambda value: isinstance(value, str),
    "uniqueItems deprecated readOnly writeOnly": lambda value: isinstance(value, bool),
    "enum examples": lambda value: isinstance(value, list) and bool(value),
    "pattern": _is_pattern,
    "patternProperties": lambda value: all(map(_is_pattern, value)),
    "dependentRequired": lambda value: isinstance(value, dict) and all(map(_is_names, value.values())),
}
_FITS = {keyword: rule for keywords, rule in _RULES.items() for keyword in keywords.split()}


@schema.cached
def repaired(original: Schema) -> Schema:
    """An object schema of draft 2020-12 that takes whatever the original was meant to."""
    root = dict(original)
    if isinstance(inner := schema.resolve(root, str(root.get("$ref"))), dict):
        root = inner | {key: value for key, value in root.items() if key != "$ref"}
    if isinstance(openapi := schema.resolve(root, "#/components/schemas"), dict):
        del root["components"]
        root.setdefault("$defs", openapi)
    nodes: list[Schema] = []

    def repair(node: Schema) -> Schema:
        nodes.append(_repair(node))
        return node

    root = schema.transform(root, repair)
    known = set(map(id, nodes))
    for node in nodes:
        node.pop(_IS_REQUIRED, None)
        if reference := node.pop("$ref", None):
            name = reference.rpartition("/")[2]
            places = reference, f"#/$defs/{name}", f"#/definitions/{name}"
            if found := [each for each in places if id(schema.resolve(root, each)) in known]:
                node["$ref"] = found[0]
    return {"type": "object", "properties": {}} | root | {"type": "object"}


def _repair(node: Schema) -> Schema:
    """Changes one subschema, whose own subschemas are repaired already."""
    for key in [key for key, value in node.items() if _DROPPED.fullmatch(key) or value is None]:
        if key not in ("default", "const"):
            del node[key]
    _repair_subschemas(node)
    _repair_type(node)
    _repair_required(node)
    for flag, bound in ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"):  # as in draft 4
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    unfit = {key: node.pop(key) for key in list(node) if key in _FITS and not _FITS[key](node[key])}
    notes = [
        f"It must match {value}" if key == "pattern" else f"({key}: {json.dumps(value, ensure_ascii=False)})"
        for key, value in unfit.items()
        if value != []
    ]
    if notes:
        node["description"] = " ".join([node.get("description", ""), *notes]).lstrip()
    return node


def _repair_subschemas(node: Schema) -> None:
    if isinstance(node.get("items"), list):  # a tuple, as in draft 7
        node["prefixItems"] = node.pop("items")
    for key in node.keys() & _ONE_SCHEMA:
        if not isinstance(node[key], dict | bool):
            node[key] = _subschema(node[key])
            if key == "not":
                del node[key]
    for key in node.keys() & _SCHEMA_LISTS:
        if isinstance(node[key], list) and node[key]:
            node[key] = [_subschema(each) for each in node[key]]
        else:
            del node[key]
    for key in node.keys() & _SCHEMA_MAPS:
        members = node[key] if isinstance(node[key], dict) else {}
        node[key] = {name: _subschema(each) for name, each in members.items()}


def _subschema(value: Any) -> Schema:
    """Some servers write just the name of a type."""
    if isinstance(value, dict):
        return value
    return {"not": {}} if value is False else _repair({"type": value})


def _repair_type(node: Schema) -> None:
    given = node.pop("type", None)
    kinds = [_TYPES.get(str(each).lower()) for each in (given if isinstance(given, list) else [given])]
    if given is None or not kinds or None in kinds:  # such as "any"
        return
    if node.get("nullable") is True:
        kinds.append("null")
    kinds = list(dict.fromkeys(kinds))
    node["type"] = kinds if len(kinds) > 1 else kinds[0]
    if "array" in kinds:
        node.setdefault("items", {})  # OpenAI refuses an array without it


def _repair_required(node: Schema) -> None:
    """A property's own `required: true` moves to the object that has the property."""
    given = node.pop("required", None)
    if given is True:
        node[_IS_REQUIRED] = True
    fields = node.get("properties", {})
    names = (
        given if isinstance(given, list) else [given] if isinstance(given, str) and given in fields else []
    )
    names = [*names, *(name for name, field in fields.items() if _IS_REQUIRED in field)]
    if names := [name for name in names if isinstance(name, str)]:
        node["required"] = list(dict.fromkeys(names))
