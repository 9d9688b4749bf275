"""`--schema`: a JSON Schema, a file that holds one, or a short list of fields."""

import json
import os
import re
from typing import Any

from modelhook import ConfigError

from .._files import read_limited

_MOST_BYTES = 16 * 1024**2
_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPES |= {name: name for name in _TYPES.values()}
_FIELD = re.compile(r"(\w[\w-]*)(?:\s+(\w[\w|-]*?))?(\[\])?(\?)?\s*(?::(.*))?")


def schema_of(given: str | None) -> dict[str, Any] | None:
    if given is None:
        return None
    text: str | bytes = given.strip()
    if given.lstrip().startswith(("{", '["', "[{")):
        name = "--schema"
    elif (os.path.exists(given) and not os.path.isdir(given)) or re.fullmatch(r"[^:,]*[./\\][^:,]*", given):
        with open(given, "rb") as file:
            name, text = given, read_limited(file, given, _MOST_BYTES)
    else:
        return _short(given.strip())
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{name} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise ConfigError('--schema takes a JSON Schema, which is an object such as {"type": "string"}.')
    return schema


def _short(text: str) -> dict[str, Any]:
    """Fields are parted by commas or, so that descriptions may hold those, by lines."""
    if text.startswith("[") and text.endswith("]"):
        return {"type": "array", "items": _short(text[1:-1].strip())}
    properties: dict[str, Any] = {}
    for written in text.split("\n" if "\n" in text else ","):
        if not (written := written.strip(" \t\r,")):
            continue
        if not (found := _FIELD.fullmatch(written)) or not (kind := _kind(found[2] or "str")):
            raise ConfigError(
                f"--schema: {written!r} is not a field. Write NAME, NAME TYPE or NAME TYPE: DESCRIPTION. "
                "TYPE is str, int, float, bool or choices such as yes|no. If a description has a comma, put "
                "each field on its own line."
            )
        name, _, many, optional, description = found.groups("")
        if name in properties:
            raise ConfigError(f"--schema has two fields named {name!r}.")
        kind = {"type": "array", "items": kind} if many else kind
        kind = {"anyOf": [kind, {"type": "null"}]} if optional else kind
        properties[name] = kind | ({"description": description.strip()} if description.strip() else {})
    if not properties:
        raise ConfigError("--schema names no field. Give some, as in 'name, age int'.")
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _kind(word: str) -> dict[str, Any] | None:
    if word in _TYPES:
        return {"type": _TYPES[word]}
    choices = word.split("|")
    return {"type": "string", "enum": choices} if len(choices) > 1 and all(choices) else None
