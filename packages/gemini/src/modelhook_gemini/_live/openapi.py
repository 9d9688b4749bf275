"""JSON Schema as the OpenAPI subset that Live takes. The core validates calls against the original."""

from typing import Any

from modelhook import UnsupportedError, schema

from .._wire.references import Schema
from .._wire.schema import describe, translate

MAX_NODES = 10_000
_KEPT = {
    *("description", "default", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"),
    *("pattern", "nullable"),
}


@schema.cached
def openapi(original: Schema) -> Schema:
    root = translate({"type": "object", **original})
    nodes = 0

    def convert(node: Any, inside: tuple[str, ...]) -> Schema:
        nonlocal nodes
        if (nodes := nodes + 1) > MAX_NODES:
            raise UnsupportedError(f"written out without references, it has over {MAX_NODES} parts")
        if not isinstance(node, dict):
            return {}
        if isinstance(reference := node.get("$ref"), str):
            if reference in inside:
                raise UnsupportedError(f"{reference} contains itself, and Live takes no references")
            if (found := schema.resolve(root, reference)) is None:
                raise UnsupportedError(f"the reference {reference} points at nothing in it")
            return convert(found, (*inside, reference))
        kinds = node.get("type") or ("object" if "properties" in node else [])
        if isinstance(kinds, list) and kinds:
            shared = {key: node[key] for key in node.keys() - {"description", "default"}}
            options = [{**shared, "type": kind} for kind in kinds]
            node = {key: node[key] for key in ("description", "default") if key in node} | {"anyOf": options}
        result = {key: value for key, value in node.items() if key in _KEPT}
        notes = {key: node[key] for key in ("format", "enum") if key in node}
        if kinds and isinstance(kinds, str):
            result["type"] = kinds.upper()
        if kinds == "string" and "enum" in notes:
            result["enum"] = notes.pop("enum")
        elif kinds == "array":
            members = [*node.get("prefixItems", ()), *([node["items"]] if node.get("items") else [])]
            result["items"] = convert({"anyOf": members}, inside)
        elif kinds == "object":
            if fields := node.get("properties"):
                result["properties"] = {name: convert(each, inside) for name, each in fields.items()}
                if required := [name for name in node.get("required", ()) if name in fields]:
                    result["required"] = required
            if isinstance(values := node.get("additionalProperties"), dict) and values:
                notes["other values"] = convert(values, inside)
        describe(result, notes)
        options = [convert(each, inside) for each in (*node.get("anyOf", ()), *node.get("oneOf", ()))]
        return _with_options(result, options)

    return convert(root, ("#",))


def _with_options(node: Schema, options: list[Schema]) -> Schema:
    """Null is a flag here, and no type."""
    others = [each for each in options if each.get("type") != "NULL"]
    if len(others) < len(options):
        node["nullable"] = True
    if len(others) != 1:
        return node | {"anyOf": others} if others else node
    descriptions = [each["description"] for each in (node, others[0]) if "description" in each]
    return others[0] | node | ({"description": " ".join(descriptions)} if descriptions else {})
