"""Looks through partials, decorators and callable objects at the function within."""

import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import typing_extensions

from .._base.errors import ConfigError

T = TypeVar("T")

_UNPACK = (typing.Unpack, typing_extensions.Unpack)
_UNEVALUATED: dict[str, Any] = {}
if sys.version_info >= (3, 14):  # by default, one name that is known only to mypy fails the whole signature
    from annotationlib import Format

    _UNEVALUATED["annotation_format"] = Format.FORWARDREF


def layers(function: Any) -> Iterator[Any]:
    """A callable, and then each one that it wraps."""
    while function is not None:
        yield function
        if isinstance(function, partial):
            function = function.func
        elif isinstance(function, FunctionType | MethodType) or "__wrapped__" in getattr(
            function, "__dict__", ()
        ):
            function = getattr(function, "__wrapped__", None)
        else:
            call = type(function).__call__
            function = call if isinstance(call, FunctionType) and not isinstance(function, type) else None


def cached(read: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remembers what was read from each function, for as long as the function lives."""
    # A bound method is a new object each time, so it is kept under its function, in a table of its own.
    functions: WeakKeyDictionary[Any, T] = WeakKeyDictionary()
    methods: WeakKeyDictionary[Any, T] = WeakKeyDictionary()

    def look_up(function: Any) -> T:
        table, key = (methods, function.__func__) if type(function) is MethodType else (functions, function)
        try:
            return table[key]
        except (KeyError, TypeError):  # TypeError: it cannot be hashed or weakly referenced
            pass
        found = read(function)
        with suppress(TypeError):
            table[key] = found
        return found

    return look_up


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def bound_names(function: Any) -> set[str]:
    """The keywords that the caller has fixed with a partial."""
    return {name for each in layers(function) if isinstance(each, partial) for name in each.keywords}


def name_of(function: Any) -> str:
    """A callable object goes by its class."""
    if (name := next(_own(function, "__name__"), "__call__")) != "__call__":
        return name
    return next((type(each).__name__ for each in layers(function) if _is_object(each)), name)


def docstring_of(function: Any) -> str:
    """A callable object's is that of its class, and then that of its `__call__`."""
    *outer, source = layers(function)
    inherited = "" if isinstance(source, type) else inspect.getdoc(source) or ""
    found = [inspect.cleandoc(each) for each in _own(function, "__doc__")] or [inherited]
    return "\n\n".join(found) if any(map(_is_object, outer)) else found[0]


def _is_object(layer: Any) -> bool:
    return not (isinstance(layer, partial) or hasattr(layer, "__name__") or hasattr(layer, "__wrapped__"))


def _own(function: Any, attribute: str) -> Iterator[str]:
    """Each layer's value, unless the layer only copied it from the one that it wraps."""
    for layer in layers(function):
        value = vars(layer).get(attribute) if isinstance(layer, partial) else getattr(layer, attribute, None)
        copied = hasattr(layer, "__wrapped__") and getattr(layer.__wrapped__, attribute, value) == value
        if isinstance(value, str) and not copied:
            yield value


def open_signature(function: Callable[..., Any]) -> inspect.Signature:
    """The parameters that no partial has bound, with each annotation resolved if it can be."""
    if isinstance(function, partial):  # without a `__wrapped__`, which would hide what it binds
        function = partial(function.func, *function.args, **function.keywords)
    try:
        signature = inspect.signature(function, **_UNEVALUATED)
    except (ValueError, TypeError) as error:
        raise ConfigError("A tool has no readable signature. Wrap it in a function.") from error
    *_, source = layers(function)
    parameters = [
        each.replace(annotation=_resolved(each.annotation, source)) for each in signature.parameters.values()
    ]
    if (
        parameters
        and typing.get_origin((rest := parameters[-1]).annotation) in _UNPACK
        and rest.kind is rest.VAR_KEYWORD
    ):
        parameters[-1:] = _keywords(*typing.get_args(rest.annotation))
    bound = bound_names(function)
    return signature.replace(parameters=[each for each in parameters if each.name not in bound])


def _keywords(typed_dict: Any) -> list[inspect.Parameter]:
    """The parameters that `**options: Unpack[SomeTypedDict]` stands for."""
    parameters = []
    for name, hint in typing.get_type_hints(typed_dict, include_extras=True).items():
        marker = typing.get_origin(hint)
        required = marker is typing.Required or (
            name in typed_dict.__required_keys__ and marker is not typing.NotRequired
        )
        hint = typing.get_args(hint)[0] if marker in (typing.Required, typing.NotRequired) else hint
        default = inspect.Parameter.empty if required else object()
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)
        )
    return parameters


def _resolved(annotation: Any, source: Any) -> Any:
    """Each is resolved alone, so that a type known only to mypy does no harm. On failure it is a `str`."""
    if isinstance(annotation, type):
        return annotation
    scope = getattr(source, "__globals__", None) or vars(inspect.getmodule(source) or typing)
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    try:
        return typing.get_type_hints(holder, scope, _local_names(source), include_extras=True)["hint"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return str(getattr(annotation, "__forward_arg__", annotation))


def _local_names(source: Any) -> dict[str, Any]:
    """What a nested function can see of those around it: its closure, and their frames while they run."""
    names: dict[str, Any] = {}
    if inspect.isfunction(source) and "<locals>" in (path := source.__code__.co_qualname):
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_globals is source.__globals__ and path.startswith(
                f"{frame.f_code.co_qualname}.<locals>"
            ):
                names = {**frame.f_locals, **names}
        for name, cell in zip(source.__code__.co_freevars, source.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                names[name] = cell.cell_contents
    return names
