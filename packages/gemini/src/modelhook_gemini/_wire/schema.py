"""JSON Schema in the keywords that Gemini honours. The core validates replies against the original."""

import json
import math

from modelhook import ConfigError, schema

from .references import Schema, loops

# Gemini ignores these, so the description tells the model.
_DESCRIBED = (
    *("pattern", "minLength", "maxLength", "multipleOf", "uniqueItems", "contains", "minProperties"),
    *("maxProperties", "propertyNames", "patternProperties", "dependentRequired"),
    *("not", "if", "then", "else"),
)
_MOVED = ("const", "exclusiveMinimum", "exclusiveMaximum", "allOf", "examples")
_TYPES = {type(None): "null", bool: "boolean", list: "array", dict: "object"}


@schema.cached
def translate(original: Schema) -> Schema:
    try:
        return _translate(original)
    except (TypeError, AttributeError, ValueError) as error:
        raise ConfigError(f"A keyword of a JSON Schema has a value of the wrong kind ({error}).") from None


def _translate(original: Schema) -> Schema:
    root = dict(original)
    if "definitions" in root:
        root["$defs"] = root.pop("definitions") | root.get("$defs", {})
    references: list[object] = []

    def translate_node(node: Schema) -> Schema:
        node = _translate_node(node)
        references.append(node.get("$ref"))
        if "$ref" in node and not all(key.startswith("$") for key in node):  # it may have no other siblings
            node["anyOf"] = [{"$ref": node.pop("$ref")}]
        return node

    root = schema.transform(root, translate_node)
    for node, name in list(loops(root, {each for each in references if isinstance(each, str)})):
        if name is None:
            node["additionalProperties"] = True
        elif name in node["required"]:
            node["required"] = [each for each in node["required"] if each != name]
            describe(node, {"also required": name})
    return root


def _translate_node(node: Schema) -> Schema:
    node = _merge_all_of(node)
    node.pop("discriminator", None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    _translate_choices(node)
    _translate_bound(node, "exclusiveMinimum", "minimum", 1)
    _translate_bound(node, "exclusiveMaximum", "maximum", -1)
    notes = {key: node[key] for key in _DESCRIBED if key in node}
    notes |= {key: node.pop(key) for key in _MOVED if key in node}
    describe(node, notes)
    if isinstance(reference := node.get("$ref"), str) and reference.startswith("#/definitions/"):
        node["$ref"] = reference.replace("definitions", "$defs", 1)
    return node


def describe(node: Schema, notes: Schema) -> None:
    """Tells the model in the description what the schema cannot say."""
    if notes:
        note = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in notes.items())
        node["description"] = f"{node.get('description', '')} ({note})".lstrip()


def _merge_all_of(node: Schema) -> Schema:
    """One schema in place of `allOf`, unless its members disagree on a keyword."""
    merged = {key: value for key, value in node.items() if key != "allOf"}
    for member in node.get("allOf", ()):
        for key, value in member.items() if isinstance(member, dict) else ():
            mine = merged.setdefault(key, value)
            if key == "required":
                merged[key] = list(dict.fromkeys([*mine, *value]))
            elif key == "properties" and mine | value == value | mine:
                merged[key] = mine | value
            elif mine != value and key not in ("title", "description"):
                return node
    return merged


def _translate_choices(node: Schema) -> None:
    """`const` becomes `enum`, which takes only strings and numbers."""
    if "const" in node:
        node["enum"] = [node.pop("const")]
    values = node.get("enum") or ()
    if others := [each for each in values if type(each) in _TYPES]:
        del node["enum"]
        node.pop("type", None)
        options: list[Schema] = [{"type": name} for name in dict.fromkeys(_TYPES[type(v)] for v in others)]
        if plain := [each for each in values if type(each) not in _TYPES]:
            options.insert(0, _typed({"enum": plain}))
        node.update(options[0] if len(options) == 1 else {"anyOf": options})
        if others != [None]:
            describe(node, {"one of": values})
    elif values:
        _typed(node)


def _typed(node: Schema) -> Schema:
    kinds = {"string" if isinstance(each, str) else "number" for each in node["enum"]}
    if len(kinds) == 1:
        node.setdefault("type", kinds.pop())
    return node


def _translate_bound(node: Schema, exclusive: str, inclusive: str, step: int) -> None:
    bound = node.get(exclusive)
    if bound is None or isinstance(bound, bool):
        return
    if node.get("type") == "integer":
        del node[exclusive]
        bound = math.floor(bound) + 1 if step > 0 else math.ceil(bound) - 1
    if inclusive not in node or (bound - node[inclusive]) * step > 0:
        node[inclusive] = bound
