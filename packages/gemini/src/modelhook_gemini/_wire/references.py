"""The circles of references in a JSON Schema that Gemini refuses."""

from collections.abc import Iterator
from typing import Any

from modelhook.schema import resolve

Schema = dict[str, Any]


def loops(root: Schema, references: set[str]) -> Iterator[tuple[Schema, str | None]]:
    """The objects that Gemini refuses for leading back to themselves with no optional step on the way.

    Each comes with the required property that does so, or with None for its `additionalProperties`.
    """
    leads_to = {each: _references(resolve(root, each)) for each in references}
    for start in references:
        if start not in _reachable(leads_to[start], leads_to):
            continue
        for node in _unavoidable(resolve(root, start)):
            for name, value in _members(node).items():
                if start in _reachable(_references(value), leads_to):
                    yield node, name


def _members(node: Schema) -> dict[str | None, Any]:
    fields, required = node.get("properties") or {}, node.get("required")
    members = {name: fields.get(name) for name in required} if isinstance(required, list) else {}
    return members | {None: node.get("additionalProperties")}


def _unavoidable(node: Any) -> Iterator[Schema]:
    """The node, and those inside it that are not behind an optional property or a list that may be empty."""
    if isinstance(node, dict):
        yield node
        inner = [*node.get("anyOf", ()), *node.get("oneOf", ()), *_members(node).values()]
        if node.get("minItems"):
            inner += [node.get("items"), *node.get("prefixItems", ())]
        for each in inner:
            yield from _unavoidable(each)


def _references(node: Any) -> set[str]:
    return {each["$ref"] for each in _unavoidable(node) if isinstance(each.get("$ref"), str)}


def _reachable(first: set[str], leads_to: dict[str, set[str]]) -> set[str]:
    found, new = set(first), first
    while new := {each for reference in new for each in leads_to.get(reference, ())} - found:
        found |= new
    return found
