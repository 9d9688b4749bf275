"""Turns flags and settings into the model and options of a call."""

import gc
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic import TypeAdapter, ValidationError

from modelhook import Fallback, Model, Options

from .. import settings
from .optional import PromptFile
from .tools import tools_of

Pairs = Sequence[tuple[str, str]]


def start(use: Sequence[str] = ()) -> settings.Settings:
    """Puts the user's settings to work."""
    found = settings.load()
    found.apply(use=use)
    return found


def find_model(stored: settings.Settings, name: str | None) -> Model:
    model = stored.find_model(name)
    gc.freeze()  # what is imported by now stays, so the collector need not walk it, now or at exit
    return model


def call_options(
    stored: settings.Settings,
    model: Model,
    file: PromptFile | None,
    *,
    options: Pairs,
    tools: Sequence[str],
    toolsets: Pairs,
    fallback: Sequence[str],
    **as_given: Any,
) -> Options:
    offered = tools_of(tools, toolsets)
    names = {getattr(each, "name", None) or getattr(each, "__name__", each) for each in offered}
    offered += [
        each for each in (file.tools if file else ()) if not isinstance(each, str) or each not in names
    ]
    own = model_options(stored, model, file, options, fallback) | {"tools": offered}
    for name, value in file.options.items() if file else ():
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            as_given[name] = value
    return cast(Options, own | as_given)


def model_options(
    stored: settings.Settings, model: Model, file: PromptFile | None, options: Pairs, fallback: Sequence[str]
) -> dict[str, Any]:
    """Each model has its own stored options, under those of a prompt file and then of the flags."""

    def config(each: Model) -> dict[str, Any]:
        return (
            stored.options_for(each)
            | dict(file.config if file else {})
            | config_of(each.config_type, options)
        )

    others = [(each, config(each)) for each in map(stored.find_model, fallback)]
    return {"config": config(model), "middleware": [Fallback(*others)] if others else []}


def config_of(config_type: type[Any], pairs: Pairs) -> dict[str, Any]:
    """A value is JSON or text, whichever its option takes. A list grows when its option is repeated."""
    config: dict[str, Any] = {}
    for key, text in pairs:
        key = key.replace("-", "_")
        field = config_type.model_fields.get(key)
        value = _value(text, field.annotation if field else Any)
        earlier = config.get(key)
        config[key] = earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
    return config


def _value(text: str, annotation: Any) -> Any:
    readings: list[Any] = [text]
    with suppress(ValueError, RecursionError):
        readings.insert(0, json.loads(text))
    if any(get_origin(each) in (list, tuple) for each in (annotation, *get_args(annotation))):
        readings.append([text])
    adapter = TypeAdapter[Any](annotation)
    for reading in readings:
        with suppress(ValidationError):
            adapter.validate_python(reading)
            return reading
    return readings[0]  # the config says what is wrong with it
