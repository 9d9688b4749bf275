"""Checks the values of a prompt's variables, and turns those for media into attachments."""

import os
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from modelhook import InputError, Media, dump_json, parse_json

_READERS = {"integer": TypeAdapter(int).validate_python, "boolean": TypeAdapter(bool).validate_python}


class Attached(str):
    """A value that the caller gave as a file or as media. To a schema, and in text, it is a name."""

    source: Media | bytes | os.PathLike[str]


def as_data(value: Any) -> Any:
    if isinstance(value, Media | bytes | os.PathLike):
        name = os.fspath(value) if isinstance(value, os.PathLike) else getattr(value, "name", None)
        attached = Attached(name or "attachment")
        attached.source = value
        return attached
    if isinstance(value, Mapping):
        return {key: as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_data, value))
    return value if isinstance(value, str | int | float | None) else to_jsonable_python(value)


def _types(schema: dict[str, Any]) -> list[str]:
    kinds = [each.get("type") for each in (schema, *schema.get("anyOf", ())) if isinstance(each, dict)]
    return [name for each in kinds for name in (each if isinstance(each, list) else [each]) if name]


def is_numeric(schema: Any) -> bool:
    types = _types(schema) if isinstance(schema, dict) else []
    return "string" not in types and ("integer" in types or "number" in types)


def converted(value: Any, schema: Any) -> Any:
    """A command line and a CSV file have only text, and a spreadsheet makes numbers of some text."""
    if not isinstance(schema, dict) or value is None:
        return value
    if "enum" in schema:
        return next((each for each in schema["enum"] if value in (each, dump_json(each))), value)
    types = _types(schema)
    if not isinstance(value, str):
        is_text = type(value) in (int, float) and set(types) - {"null"} == {"string"}
        return dump_json(value) if is_text else value
    if "string" not in types:
        for name in types or (["object"] if "$ref" in schema else []):
            with suppress(ValueError, RecursionError):
                read = _READERS.get(name)
                return read(value.strip()) if read else parse_json(value, allow_inf_nan=False)
    return value


def media_of(value: Any, mime_type: str | None, folder: Path | None) -> Media:
    """Text names a file only inside `folder`."""
    if isinstance(value, Attached):
        source = value.source
        if isinstance(source, Media):
            return source
        return (
            Media.from_bytes(source, mime_type)
            if isinstance(source, bytes)
            else Media.from_path(source, mime_type)
        )
    if not isinstance(value, str):
        raise InputError(f"Media is a URL, a Path, bytes or Media, not {type(value).__name__}.")
    if value.lower().startswith(("https://", "http://", "gs://")):
        return Media.from_url(value, mime_type)
    if value.lower().startswith("data:"):
        head, _, body = value[5:].partition(",")
        data = unquote_to_bytes(body)
        try:
            data = b64decode(b"".join(data.split()), validate=True) if head.endswith(";base64") else data
        except ValueError:
            raise InputError("A data: URL is not valid base64.") from None
        return Media.from_bytes(data, mime_type or head.removesuffix(";base64") or None)
    if folder is None:
        raise InputError(
            f"{value[:80]!r} is not a URL, and text does not open a file. Pass a Path, or name the "
            "folder that such files are in, with files= or batch --files."
        )
    return Media.from_path(inside(folder, value), mime_type)


def inside(folder: Path, name: str) -> Path:
    with suppress(OSError, ValueError, RuntimeError):
        if (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
            return path
    raise InputError(f"{name[:80]!r} is outside {folder}.")
