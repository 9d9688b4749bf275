"""What a tool returned, as JSON data that can be both sent and saved."""

import re
from collections.abc import Iterable, Iterator, MappingView, Sequence
from typing import Any, cast

from pydantic_core import SchemaSerializer, core_schema, from_json, to_json, to_jsonable_python

_ANY = SchemaSerializer(core_schema.any_schema())
_MEDIA = re.compile(rb'"kind":"media",(?:"base64"|"mime_type":"[^"]*","data"):"')


def as_json_data(value: Any) -> Any:
    if type(value) is str:
        return encodable(value)
    if isinstance(value, Iterator):
        value = list(value)
    try:  # this comes first, since a generator inside it can be read only once
        data = to_jsonable_python(value, inf_nan_mode="strings", fallback=_as_data)
    except ValueError as error:
        if "surrogates" not in str(error):
            raise
        data = _all_encodable(_ANY.to_python(value, fallback=_as_data))  # which does not encode keys
    try:
        text = to_json(data, inf_nan_mode="strings")
    except ValueError:
        text = to_json(_all_encodable(data), inf_nan_mode="strings")
    if _MEDIA.search(text):  # the model would get its bytes as text
        raise ValueError("it has Media deep inside it; return that in ToolOutput(media=...)")
    return from_json(text)


def encodable(text: str) -> str:
    """Spells out lone surrogates, which UTF-8 cannot hold. `os.listdir` gives one for each stray byte."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _all_encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_all_encodable(key): _all_encodable(each) for key, each in value.items()}
    if isinstance(value, list | set | frozenset):
        return list(map(_all_encodable, value))
    if isinstance(value, tuple):
        return tuple(map(_all_encodable, value))
    if isinstance(value, Iterator):
        raise ValueError("a key holds a lone surrogate, and a generator cannot be read again; return a list")
    value = to_jsonable_python(value, inf_nan_mode="strings")
    return encodable(value) if isinstance(value, str) else value


def _as_data(value: Any) -> Any:
    if hasattr(value, "keys"):  # a mapping, a database row or a data frame
        if len(data := dict(value)) < len(value.keys()):
            raise ValueError(f"two keys of a {type(value).__name__} are the same")
        return data
    if isinstance(value, Sequence | MappingView):
        return list(cast(Iterable[Any], value))
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise ValueError(f"{type(value).__name__} has no JSON form")
