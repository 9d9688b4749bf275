"""The arguments of `modelhook.generate` as a request's body, for the requests that generate nothing."""

from collections.abc import Iterable
from typing import Any

import modelhook
from modelhook import ConfigError, InputError, Message, Model, Registry, Request, ServerTool, Tool

from .._config import PREFIX, config_of
from .._options import GenerationConfig
from .._storage.files import upload_once
from .._wire.body import build_body, too_large_to_inline
from .._wire.encode import Wire


def gemini_model(model: str | Model, registry: Registry | None) -> Model:
    if isinstance(model, str):
        model = modelhook.lookup_model(PREFIX, model.removeprefix(f"{PREFIX}/"), registry=registry)
    if not isinstance(model, Model) or model.provider != PREFIX:
        raise ConfigError("Give a Gemini model or its name.")
    return model


async def prompt_body(
    model: Model,
    prompt: Any,
    system: str | None,
    messages: Iterable[Message],
    tools: Iterable[Any],
    registry: Registry,
) -> Wire:
    history = [*([Message.system(system)] if system else []), *messages]
    history += [] if prompt is None else [Message.user(prompt)]
    if not history or not all(isinstance(each, Message) and each.parts for each in history):
        raise InputError("Give a prompt, or messages= with Message objects that are not empty.")
    found: list[Tool | ServerTool] = []
    for each in tools:
        tool = registry.lookup_tool(each, model) if isinstance(each, str) else modelhook.as_tool(each)
        found += [tool] if isinstance(tool, Tool | ServerTool) else await tool.list_tools()
    functions = [each for each in found if isinstance(each, Tool)]
    built_in = [each for each in found if isinstance(each, ServerTool)]
    request = Request(model, history, GenerationConfig(), registry, functions, built_in)
    config = config_of(registry, model.name)
    uploads = await upload_once(too_large_to_inline(history, config), registry)
    return build_body(request, config, uploads)[0]
