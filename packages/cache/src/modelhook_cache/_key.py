"""A digest of all that decides a reply, and of whose it is. Nothing can be read back from it."""

import hashlib
import json
import os
import re
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from modelhook import (
    Media,
    Message,
    Model,
    Registry,
    Request,
    ServerTool,
    Text,
    ToolCall,
    ToolResult,
    dump_json,
)

_VERSION = 1
_ACCOUNT = re.compile(
    r"(?<!SESSION_)KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|^(GOOGLE|AWS|AZURE)_", re.IGNORECASE
)
_definitions: weakref.WeakKeyDictionary[Model, str] = weakref.WeakKeyDictionary()
_names: dict[int, str] = {}


def key_of(request: Request[Any], metadata: Mapping[str, Any]) -> bytes | None:
    """None if an attachment is given by URL, since what is behind that may have changed."""
    if (conversation := _conversation(request.messages)) is None:
        return None
    model, registry = request.model, request.registry
    settings = registry.config(model.provider, object)
    return _digest(
        _VERSION,
        _definition(model),
        model.server and model.server(registry),
        None if type(settings) is object else settings,
        {name: os.environ[name] for name in _account_variables(model.provider, tuple(os.environ))},
        _plain(sorted(metadata.items(), key=lambda item: repr(item[0]))),
        conversation,
        request.options,
        [(each.name, each.description, each.parameters, each.provider_options) for each in request.tools],
        request.server_tools,
        request.tool_choice,
        request.output_schema,
    )


def _digest(*values: Any) -> bytes:
    return hashlib.sha256(json.dumps(values, default=_plain, check_circular=False).encode()).digest()


@lru_cache(maxsize=64)
def _account_variables(provider: str, names: tuple[str, ...]) -> list[str]:
    """A plugin does not say which variables it reads, so all that may name an account count."""
    prefix = f"{provider.upper().replace('-', '_')}_"
    return sorted(name for name in names if name.startswith(prefix) or _ACCOUNT.search(name))


def _definition(model: Model) -> str:
    """What the model was defined with, such as a key of its own or the name that its server knows."""
    if model not in _definitions:
        try:
            found = _digest(model.id, model.capabilities, model.generate, model.server).hex()
        except (RecursionError, ValueError):  # it holds itself, or a variable that has no value yet
            found = _name(model)
        _definitions.setdefault(model, found)
    return _definitions[model]


def _conversation(messages: Sequence[Message]) -> list[Any] | None:
    """Tool calls are numbered, since their ids differ each time that the same conversation is had."""
    numbers: dict[str, int] = {}
    found: list[Any] = []
    for message in messages:
        found.append([message.role, message.citations])
        for part in message.parts:
            if type(part) is Text and part.provider_data is None:
                found.append(part.text)
            elif _is_link(part) or any(map(_is_link, getattr(part, "media", ()))):
                return None
            elif type(part) is ToolCall or type(part) is ToolResult:
                number = numbers.setdefault(part.id, len(numbers))
                more = (part.text, part.is_error, part.media) if type(part) is ToolResult else ()
                found.append([part.name, number, dump_json(part.arguments), part.provider_data, *more])
            else:
                found.append(part)
    return found


def _is_link(part: object) -> bool:
    return isinstance(part, Media) and part.data is None


def _plain(value: Any) -> Any:
    """The value as JSON data. One that cannot be seen through equals only itself."""
    match value:
        case None | str() | int() | float():
            return value
        case list() | tuple():
            return list(map(_plain, value))
        case bytes():
            return {"bytes": hashlib.sha256(value).hexdigest()}
        case Mapping():
            return {"items": _plain(list(value.items()))}
        case set() | frozenset():
            return {"set": sorted(json.dumps(_plain(each)) for each in value)}
        case SecretStr() | SecretBytes():
            return _plain(value.get_secret_value())
        case type() | ModuleType():
            return {"name": repr(value)}
    return {f"{type(value).__module__}.{type(value).__qualname__}": _plain(_state(value))}


def _state(value: Any) -> Any:
    match value:
        case Media():
            return value.mime_type, value.data, value.url, value.name, value.provider_data
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case FunctionType():
            held = [cell.cell_contents for cell in value.__closure__ or ()]
            code = value.__code__
            return code.co_filename, code.co_firstlineno, held, value.__defaults__, value.__kwdefaults__
        case BaseModel():
            return dict(value)
        case Model() | Registry():
            return _name(value)
        case _ if is_dataclass(value):
            return [getattr(value, each.name, None) for each in fields(value)]
        case ServerTool():
            return vars(value)
    if not hasattr(value, "__iter__"):  # pydantic would use up an iterator
        with_text = {name: each for name, each in getattr(value, "__dict__", {}).items() if type(each) is str}
        return to_jsonable_python(value, fallback=lambda _: [_name(value), with_text])
    return _name(value)


def _name(value: object) -> str:
    """A random name that lasts as long as the object does."""
    if id(value) not in _names:
        try:
            weakref.finalize(value, _names.pop, id(value), None)
        except TypeError:
            return os.urandom(16).hex()
    return _names.setdefault(id(value), os.urandom(16).hex())
