"""JSON Schemas as Ollama takes them: shown to the model for a tool, or as a grammar for `format`."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pydantic_core import to_json

from modelhook import ConfigError
from modelhook.schema import cached, grammar_limit, resolve, transform

Schema = dict[str, Any]

_MOST_INLINED_BYTES = 20_000
_DEFINITIONS = ("$defs", "definitions")
_NOISE = {"title", "$schema", "$id", "$comment", "discriminator"}

_KEPT_AT_ROOT = {"type", "properties", "required", "$defs"}
_KEPT_BELOW = {"type", "properties", "required", "description", "enum", "items", "anyOf"}

_STRUCTURE = {
    *("type", "enum", "anyOf", "$ref", "$defs"),
    *("properties", "required", "additionalProperties", "items", "prefixItems"),
}
_ANY = {"type": ["string", "number", "boolean", "null", "object", "array"]}
_BOUNDS = [
    ("minLength", "maxLength", 0),
    ("minItems", "maxItems", 0),
    ("minimum", "maximum", 0),
    ("minimum", "exclusiveMaximum", 1),
    ("exclusiveMinimum", "maximum", 1),
    ("exclusiveMinimum", "exclusiveMaximum", 2),
]


@cached
def tool_parameters(schema: Schema) -> tuple[Schema, str]:
    """The parameters in the keywords that the server passes on, and the rest of the root's as text."""
    root = {"type": "object", "properties": {}, **_inlined(schema)}
    if root.get("additionalProperties") is False:  # goes without saying
        del root["additionalProperties"]
    shown = _shown(root, _KEPT_AT_ROOT)
    return shown, shown.pop("description", "")


def _shown(node: Any, kept: set[str] = _KEPT_BELOW) -> Schema:
    """Moves to the description what the server would drop. It passes on `items` and `$defs` untouched."""
    if not isinstance(node, dict):
        return {} if node else {"description": "Not allowed."}
    shown = {key: value for key, value in node.items() if key in kept}
    if "properties" in shown:
        required = shown.get("required", ())
        shown["properties"] = {
            name: _shown(each if name in required else _without_null(each))
            for name, each in shown["properties"].items()
        }
    if "anyOf" in shown:
        shown["anyOf"] = [_shown(each) for each in shown["anyOf"]]
    dropped = [key for key in node if key not in kept and key != "description"]
    # A default alone rules nothing out, and a small model chooses its tool no better for hearing of it.
    rest = [f"{key}: {to_json(node[key]).decode()}" for key in dropped if dropped != ["default"]]
    if description := f"{node.get('description', '')} {'(' + ', '.join(rest) + ')' if rest else ''}".strip():
        shown["description"] = description
    return shown


def _without_null(node: Any) -> Any:
    """An optional `X | None = None` as a plain X, since leaving it out says the same as null."""
    match node:
        case {"default": None, "anyOf": [dict(kind), {"type": "null"}], **rest}:
            return {**kind, **rest}
    return node


@cached
def grammar(schema: Schema) -> tuple[Schema, bool]:
    """The part of a schema that the server can enforce, and whether the schema says more than that.

    Much of the rest would crash it: most patterns, a large count, and a schema that nothing can fit.
    """
    says_more = False

    def enforceable(node: Schema) -> Schema:
        nonlocal says_more
        _check_bounds(node)
        kept = {key: value for key, value in node.items() if key in _STRUCTURE or _is_safe(key, node)}
        if "anyOf" in kept and "properties" in kept:  # the server would read only the anyOf
            del kept["anyOf"]
        says_more = says_more or bool(node.keys() - kept.keys() - {"default"})
        for key in kept.keys() & {"anyOf", "prefixItems"}:
            kept[key] = [_ANY if each is True else each for each in kept[key] if each is not False]
        if "pattern" in kept:
            kept["pattern"] = grammar_limit(kept["pattern"])
        if "properties" in kept or "required" in kept:
            named = {name: each for name, each in kept.get("properties", {}).items() if each is not False}
            named = {name: named.get(name, True) for name in [*named, *kept.get("required", ())]}
            properties = {name: _ANY if each is True else each for name, each in named.items()}
            return {"type": "object", **kept, "properties": properties}
        if isinstance(kept.get("items"), bool):
            del kept["items"]
        return kept if kept.keys() & {"type", "enum", "anyOf", "$ref", "items"} else {**kept, **_ANY}

    enforced = transform(_inlined(schema), enforceable)
    definitions = enforced.get("$defs", {})
    try:
        TopologicalSorter({name: _stands_for(each) for name, each in definitions.items()}).prepare()
    except CycleError as error:
        raise ConfigError(f"A JSON Schema defines {error.args[1][0]} as itself.") from None
    return enforced, says_more


def _stands_for(node: Schema) -> list[str]:
    """The definitions that a value may be as a whole, and not in a part of it."""
    own = [node["$ref"].rpartition("/")[2]] if "$ref" in node else []
    return own + [name for each in node.get("anyOf", ()) for name in _stands_for(each)]


def _check_bounds(node: Schema) -> None:
    for low, high, gap in _BOUNDS:
        if _is_safe(low, node) and _is_safe(high, node) and node[low] + gap > node[high]:
            raise ConfigError(f"No value fits a JSON Schema with {low} {node[low]} and {high} {node[high]}.")


def _is_safe(key: str, node: Schema) -> bool:
    value = node.get(key)
    if key in ("minLength", "maxLength", "minItems", "maxItems", "pattern"):
        return grammar_limit(value) is not None
    if key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        return node.get("type") == "integer" and type(value) is int and abs(value) < 2**31
    return key == "format" and value in ("date", "time", "date-time", "uuid")


def _inlined(root: Schema) -> Schema:
    """The schema without `oneOf`, `const` or references, but to types that are recursive or huge."""
    expanded: dict[str, Schema | None] = {}
    names: dict[str, str] = {}

    def expand(schema: Schema) -> Schema:
        return transform(transform(schema, _plain), follow)

    def follow(node: Schema) -> Schema:
        if len(node.get("allOf", ())) == 1 and isinstance(node["allOf"][0], dict):
            return {**node.pop("allOf")[0], **node}
        if (reference := node.pop("$ref", None)) is None:
            return node
        if reference not in expanded:
            expanded[reference] = None
            expanded[reference] = expand(_target(root, reference))
        target = expanded[reference]
        if target is not None and len(to_json(target)) <= _MOST_INLINED_BYTES:
            return {**target, **node}
        name = re.sub(r"[^A-Za-z0-9]", "", reference.rpartition("/")[2]) or "Root"
        name = names.setdefault(reference, f"{name}{len(names)}" if name in names.values() else name)
        return {"$ref": f"#/$defs/{name}", **node}

    try:
        schema = expand(root)
    except RecursionError:
        raise ConfigError("A JSON Schema has too long a chain of references.") from None
    return {**schema, "$defs": {name: expanded[each] for each, name in names.items()}} if names else schema


def _plain(node: Schema) -> Schema:
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    return {key: value for key, value in node.items() if key not in _NOISE and key not in _DEFINITIONS}


def _target(root: Schema, reference: str) -> Schema:
    node = resolve(root, reference)
    if node is not True and not isinstance(node, dict):
        raise ConfigError(f"A JSON Schema refers to {reference}, which is no path to a part of it.")
    return {} if node is True else node
