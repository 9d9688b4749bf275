"""Reads a prompt file, and the YAML at its top."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from dotpromptz import FrontmatterError, ParsedPrompt, parse_document, picoschema_to_json_schema
from jsonschema import Draft202012Validator, SchemaError
from pydantic import TypeAdapter

from modelhook import ConfigError, InputError, Media, run_sync
from modelhook.plugins import did_you_mean

from ._genkit import CALL_OPTIONS

_MOST_BYTES = 1024**2
_NOTES = ("name", "description", "variant", "version", "metadata", "ext")
_KEYS = ("model", "config", "input", "output", "tools", *CALL_OPTIONS, *_NOTES)
# To Genkit, which reads YAML 1.2, these are words. PyYAML makes booleans, octals and dates of them.
_MISREAD = re.compile(r"(?i:yes|no|on|off)|0\d+|\d+(:\d+)+|\d+(_\d+)+|\d{4}-\d\d-\d\d.*")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > _MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MiB.")
    return re.sub(r"\r\n?", "\n", Media("text/plain", data, name=str(path)).read_text()) if data else ""


def split(source: str) -> tuple[dict[str, Any], str]:
    """The header and the template."""
    if not source.strip():
        raise ConfigError("The file is empty.")
    try:
        parsed: ParsedPrompt[Any] = parse_document(source)
    except FrontmatterError as error:  # the cause may be a character that an editor does not show
        line = source.split("\n")[error.line - 1 :][:1]
        odd = re.search(r"[^\S \n]|[\x00-\x08\x0e-\x1f]", source.partition("\n---")[0])
        hint = f" The header holds the character {odd[0]!r}." if odd else ""
        raise ConfigError(f"{error} The line is {''.join(line)[:80]!r}.{hint}") from None
    if parsed.raw is None:
        if re.match(r"\s*(#.*\n\s*)*---\s*\n\s*\w+:", source):
            raise ConfigError("The --- that opens the header must be alone on its line, with no indent.")
        return {}, source.strip()
    if (quoted := _quoted(source)) != source:
        parsed = parse_document(quoted)
    header = {key: value for key, value in (parsed.raw or {}).items() if value is not None}
    _refuse_others((key for key in header if "." not in key), _KEYS, "")  # a dotted key is another program's
    _refuse_others(header.get("input", ()), ("schema", "default"), "input.")
    _refuse_others(header.get("output", ()), ("schema", "format"), "output.")
    return header, parsed.template


def _quoted(source: str) -> str:
    pieces, done = [], 0
    with suppress(yaml.YAMLError):
        for token in yaml.scan(source[: [*re.finditer(r"(?m)^---[ \t]*$", source)][1].start()]):
            if isinstance(token, yaml.ScalarToken) and token.plain and _MISREAD.fullmatch(token.value):
                assert token.start_mark and token.end_mark  # noqa: PT018
                pieces += [source[done : token.start_mark.index], f'"{token.value}"']
                done = token.end_mark.index
    return "".join(pieces) + source[done:]


def _refuse_others(keys: Iterable[str], known: tuple[str, ...], within: str) -> None:
    for key in keys:
        if key not in known:
            raise ConfigError(f"The setting {within}{key} is not supported.{did_you_mean(key, known)}")


def schema_of(written: Any, named: Mapping[str, Any]) -> dict[str, Any] | None:
    """Picoschema or JSON Schema, as JSON Schema."""

    async def resolve(name: str) -> Any:
        if name not in named:
            unknown.append(name)  # dotpromptz would wrap an error from here in words of its own
        return _as_schema(named.get(name, str))

    unknown: list[str] = []
    schema: dict[str, Any] | None = run_sync(picoschema_to_json_schema(written, resolve))
    for name in unknown:
        types = ["string", "integer", "number", "boolean", "any", *named]
        raise ConfigError(
            f"{name!r} is not a type, nor one of the schemas= given to load.{did_you_mean(name, types)}"
        )
    if schema is None or schema.get("type") == "any":
        return None
    for each in named.values():  # a type's references start at the root
        if "$ref" in str(schema) and (definitions := _as_schema(each).get("$defs")):
            schema = {**schema, "$defs": definitions | schema.get("$defs", {})}
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ConfigError(f"A schema is not valid at {error.json_path}: {error.message}.") from None
    return schema


def _as_schema(given: Any) -> dict[str, Any]:
    return dict(given) if isinstance(given, Mapping) else TypeAdapter(given).json_schema()


def output_of(output: Mapping[str, Any], named: Mapping[str, Any]) -> Any:
    """What to pass as `output=`."""
    written, form = output.get("schema"), output.get("format")
    schema = schema_of(written, named)
    if form not in ((None, "json", "array", "enum") if schema else (None, "json", "text")):
        raise ConfigError(
            f"output.format {form!r} is not supported {'with' if schema else 'without'} a schema."
        )
    if isinstance(written, str) and written in named:
        return named[written]
    return schema or ({"type": "object"} if form == "json" else None)
