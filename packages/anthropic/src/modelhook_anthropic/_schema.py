"""JSON Schemas in the form that Anthropic takes. The core still validates against the original. No I/O."""

import json
import re
from graphlib import CycleError, TopologicalSorter

from modelhook import schema

from ._config import Json

_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_ANNOTATIONS = {"title", "description", "$defs", "definitions"}
_ENFORCED = {"type", "properties", "required", "additionalProperties", "items", "enum", "const"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"}
_NOT_FOR_THE_MODEL = {"$schema", "$id", "$comment", "discriminator"}
_DEFINITION = re.compile(r"#/(\$defs|definitions)/[^/]+")
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class _Unenforceable(Exception):
    pass


@schema.cached
def enforceable(wanted: Json) -> Json | None:
    """The schema for constrained decoding, or None if that would rule out replies that `wanted` allows."""
    try:
        closed = schema.transform(wanted, _closed)
        uses = {
            f"#/{place}/{name}": _references(each)
            for place in ("$defs", "definitions")
            for name, each in closed.get(place, {}).items()
        }
        TopologicalSorter(uses).prepare()
    except (_Unenforceable, CycleError):
        return None
    return closed


def _references(node: Json) -> set[str]:
    found = set()

    def note(each: Json) -> Json:
        found.add(each.get("$ref", ""))
        return each

    schema.transform(node, note)
    return found


def _closed(node: Json) -> Json:
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    types = node.get("type", [])
    types = [types] if isinstance(types, str) else types
    shapes = [keyword for keyword in ("$ref", "anyOf", "allOf") if keyword in node]
    if shapes:
        alone = len(shapes) == 1 and not node.keys() & _ENFORCED and len(node.get("allOf", ())) < 2
        if not alone or ("$ref" in node and not _DEFINITION.fullmatch(node["$ref"])):
            raise _Unenforceable
    elif "enum" in node or "const" in node:
        if any(isinstance(each, list | dict) for each in node.get("enum", [node.get("const")])):
            raise _Unenforceable
        if len(types) > 1:  # refused beside values, which say as much
            del node["type"]
    elif not types or ("array" in types and ("prefixItems" in node or type(node.get("items")) is not dict)):
        raise _Unenforceable  # any value, or a tuple
    if "object" in types:
        properties = node.setdefault("properties", {})
        if (
            node.get("additionalProperties", not properties) is not False
            or "patternProperties" in node
            or not all(
                isinstance(properties.get(name), dict) for name in [*properties, *node.get("required", ())]
            )
        ):
            raise _Unenforceable  # it has keys that the schema does not name
        node["additionalProperties"] = False
    kept = {*_ANNOTATIONS, *_ENFORCED, *shapes}
    if "$ref" in node:
        node.pop("title", None)
    if node.get("format") in _FORMATS:
        kept.add("format")
    if node.get("minItems") in (0, 1):
        kept.add("minItems")
    return _described(node, [keyword for keyword in node if keyword not in kept])


def _described(node: Json, keywords: list[str]) -> Json:
    """Moves keywords to the description, where the model still reads them."""
    moved = {keyword: node.pop(keyword) for keyword in keywords}
    if rules := {keyword: value for keyword, value in moved.items() if keyword not in _NOT_FOR_THE_MODEL}:
        text = f"It must also follow this schema: {json.dumps(rules, ensure_ascii=False)}"
        node["description"] = f"{node.get('description', '')}\n\n{text}".lstrip()
    return node


def parameters(wanted: Json) -> tuple[Json, dict[str, str]]:
    """A tool's schema as a plain object whose keys Anthropic takes, and each changed key's alias."""
    plain = wanted.keys().isdisjoint((*_COMBINATIONS, "$ref")) and "type" in wanted
    if plain and all(map(_PARAMETER.fullmatch, wanted.get("properties") or ())):
        return wanted, {}
    return _refitted(wanted)


@schema.cached
def _refitted(wanted: Json) -> tuple[Json, dict[str, str]]:
    root = schema.flattened(wanted)
    forms = root["properties"]
    aliases: dict[str, str] = {}
    for name in [name for name in forms if not _PARAMETER.fullmatch(name)]:
        alias = stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:56] or "_"
        number = 1
        while alias in forms or alias in aliases.values():
            alias = f"{stem}_{(number := number + 1)}"
        aliases[name] = alias
    properties = {}
    for name, form in forms.items():
        titled = name in aliases and isinstance(form, dict)
        properties[aliases.get(name, name)] = {**form, "title": name} if titled else form
    root["properties"] = properties
    if root.get("required"):
        root["required"] = [aliases.get(name, name) for name in root["required"]]
    return root, aliases
