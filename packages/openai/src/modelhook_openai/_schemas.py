"""JSON Schemas for OpenAI's strict mode, and for the engines that turn a schema into a grammar."""

import json
import re
from dataclasses import replace

from modelhook import Tool, schema

from ._config import Json

_STRICT = {
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs", "definitions"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems", "pattern", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_MOST_LEVELS, _MOST_PROPERTIES, _MOST_VALUES = 10, 5000, 250


class _NotStrict(Exception):
    pass


@schema.cached
def strictest(wanted: Json) -> tuple[Json, bool]:
    """The schema to send, and whether it is strict. It is strict only if that rules out no value."""
    root = {"type": "object", **wanted}
    counts = {"properties": 0, "enum": 0}

    def counted(node: Json) -> Json:
        node = _strict(node)
        for key in counts:
            counts[key] += len(node.get(key, ()))
        return node

    try:
        if "anyOf" in root or "$ref" in root:
            raise _NotStrict
        if root.get("properties") == {}:  # a function without parameters
            root.setdefault("additionalProperties", False)
        closed = schema.transform(root, counted)
        small = counts["properties"] <= _MOST_PROPERTIES and counts["enum"] <= _MOST_VALUES
        if small and _levels(closed) <= _MOST_LEVELS:
            return closed, True
    except (_NotStrict, TypeError, AttributeError):  # the last two for a keyword of the wrong shape
        pass
    return accepted(wanted), False


@schema.cached
def accepted(wanted: Json) -> Json:
    """Even outside strict mode, OpenAI refuses a choice at the root and an array without `items`."""

    def with_items(node: Json) -> Json:
        return {"items": {}, **node} if "array" in str(node.get("type")) else node

    return schema.flattened(schema.transform(wanted, with_items))


def _strict(node: Json) -> Json:
    nullable = "default" in node and node["default"] is None
    if (
        node.keys() - _STRICT - {"$schema", "default" if nullable else ""}
        or not node.keys() & {"type", "anyOf", "$ref"}
        or node.get("format", "uuid") not in _FORMATS
        or re.search(r"\(\?<?[=!]", node.get("pattern", ""))
        or not re.fullmatch(r"#(/(\$defs|definitions)/[^/]+)?", node.get("$ref", "#"))
    ):
        raise _NotStrict
    node = {key: value for key, value in node.items() if key in _STRICT}
    if "array" in node.get("type", ()) and not isinstance(node.get("items"), dict):
        raise _NotStrict
    if "object" in node.get("type", ()):
        properties, required = node.get("properties") or {}, node.get("required", ())
        if node.get("additionalProperties", not properties) or set(required) - properties.keys():
            raise _NotStrict
        # A field that may be left out must now be given, which changes nothing if null is its default.
        if not all(name in required or isinstance(each, _NullByDefault) for name, each in properties.items()):
            raise _NotStrict
        node |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    if "$ref" in node and len(node) > 1:  # it may have no siblings
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    takes_null = any("null" in each.get("type", ()) for each in (node, *node.get("anyOf", ())))
    return _NullByDefault(node) if nullable and takes_null else node


class _NullByDefault(Json):
    """Marks a schema whose `default` of null was taken out, since strict mode refuses that keyword."""


def _levels(node: object) -> int:
    if isinstance(node, dict):
        return ("properties" in node) + max(map(_levels, node.values()), default=0)
    return max(map(_levels, node), default=0) if isinstance(node, list) else 0


@schema.cached
def for_grammar(wanted: Json) -> Json | None:
    """The schema with the limits that break llama.cpp and crash Ollama put into words, if it has any."""
    safe = schema.transform(wanted, _in_words)
    return None if safe == wanted else safe


def tool_for_grammar(tool: Tool) -> Tool:
    safe = for_grammar(tool.parameters)
    return tool if safe is None else replace(tool, parameters=safe)


def _in_words(node: Json) -> Json:
    limits = ("minLength", "maxLength", "minItems", "maxItems", "pattern")
    safe = {key: schema.grammar_limit(node[key]) for key in limits if key in node}
    risky = [key for key in safe if safe[key] is None]
    node |= {key: safe[key] for key in safe if key not in risky}
    if risky:
        said = ", ".join(f"{key}: {json.dumps(node.pop(key))}" for key in risky)
        node["description"] = f"{node.get('description', '')} ({said})".strip()
    return node
