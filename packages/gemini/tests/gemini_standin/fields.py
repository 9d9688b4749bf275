"""Normalises request bodies and refuses unknown fields. The official SDK's types say which are known."""

import base64
import enum
import functools
import json
import re
from types import NoneType, UnionType
from typing import Union, get_args, get_origin

from google.genai import types
from pydantic import BaseModel

from .wire import Refusal, refuse_if

SCALARS = {str: str, bool: bool, int: int | float | str, float: int | float | str}


@functools.cache
def fields_of(model, vertex=True):
    absent = "field is not supported in Gemini API"
    fields = model.model_fields.values()
    return {f.alias: f.annotation for f in fields if vertex or absent not in (f.description or "")}


def pick(model, names):
    return {name: fields_of(model)[name] for name in names.split()}


# The SDK has no types for whole bodies, so these put its pieces together.
PROMPT = {
    "contents": list[types.Content],
    "systemInstruction": types.Content,
    "tools": list[types.Tool],
    "generationConfig": fields_of(types.GenerationConfig) | pick(types.GenerateContentConfig, "imageConfig"),
}
GENERATE = PROMPT | pick(
    types.GenerateContentConfig,
    "toolConfig safetySettings cachedContent continuationToken labels serviceTier store cacheControl "
    "modelArmorConfig",
)
COUNT = {"contents": list[types.Content], "generateContentRequest": GENERATE | {"model": str}}
EMBED = {"model": str, "content": types.Content} | pick(
    types.EmbedContentConfig, "taskType title outputDimensionality"
)
CACHE = {"model": str, "contents": list[types.Content], "systemInstruction": types.Content} | pick(
    types.CreateCachedContentConfig, "ttl displayName tools toolConfig"
)
STORE = pick(types.CreateFileSearchStoreConfig, "displayName embeddingModel")
UPLOAD = pick(types.UploadToFileSearchStoreConfig, "displayName mimeType customMetadata chunkingConfig")
IMPORT = {"fileName": str} | pick(types.ImportFileConfig, "customMetadata chunkingConfig")
FILE = {"file": types.File}


def parse(request, shape, issued=lambda part: False):
    """Set and return `request.body`. Parts for which `issued` is true may hold anything."""

    def walk(value, shape, path):
        invalid = f"Invalid value at '{path}'"
        if get_origin(shape) in (Union, UnionType):
            options = [option for option in get_args(shape) if option is not NoneType]
            return walk(value, options[0], path) if len(options) == 1 else value
        if get_origin(shape) is list:
            items = value if isinstance(value, list) else [value]
            return [walk(item, get_args(shape)[0], f"{path}[{i}]") for i, item in enumerate(items)]
        if get_origin(shape) is dict:
            refuse_if(not isinstance(value, dict), f"{invalid}: expected an object.")
            return {key: walk(item, get_args(shape)[1], f"{path}.{key}") for key, item in value.items()}
        if shape is types.Part and isinstance(value, dict) and issued(value):
            return {k: standard_base64(v) if k == "thoughtSignature" else v for k, v in value.items()}
        if is_a(shape, BaseModel):
            shape = fields_of(shape, request.vertex)
        if isinstance(shape, dict):
            refuse_if(not isinstance(value, dict), f"{invalid}: expected an object.")
            for key in value:
                unknown = f"Unknown name \"{key}\" at '{path}': Cannot find field."
                refuse_if(camel(key) not in shape, f"Invalid JSON payload received. {unknown}")
            present = {camel(key): item for key, item in value.items() if item is not None}
            return {key: walk(item, shape[key], f"{path}.{key}".lstrip(".")) for key, item in present.items()}
        if is_a(shape, enum.Enum):
            known = {str(member.value).upper(): member.value for member in shape}
            refuse_if(str(value).upper() not in known, f"{invalid} ({shape.__name__}), {value!r}")
            return known[str(value).upper()]
        if shape is bytes:
            return standard_base64(value)
        refuse_if(not isinstance(value, SCALARS.get(shape, object)), f"{invalid}, {value!r}")
        return value

    try:
        request.body = json.loads(request.data or b"{}", parse_constant=int)  # int refuses NaN
    except ValueError as error:
        raise Refusal(f"Invalid JSON payload received. {error}") from None
    request.body = walk(request.body, shape, "")
    return request.body


def is_a(shape, base):
    return isinstance(shape, type) and issubclass(shape, base)


def camel(name):
    return re.sub(r"_([a-z0-9])", lambda match: match[1].upper(), name)


def standard_base64(text):
    try:
        data = base64.b64decode(
            str.translate(text, str.maketrans("-_", "+/")) + "=" * (-len(text) % 4), validate=True
        )
    except (TypeError, ValueError):
        raise Refusal(f"Invalid value (TYPE_BYTES), Base64 decoding failed for {text!r:.60}") from None
    return base64.b64encode(data).decode()
