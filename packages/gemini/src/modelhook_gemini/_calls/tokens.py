"""Token counts."""

from collections.abc import Iterable
from typing import Any

import modelhook
from modelhook import ConfigError, InputError, Message, Model, Registry, Request, ServerTool, Tool

from .._client.endpoint import post
from .._client.sdk import attempt, blocking
from .._config import PREFIX, config_of
from .._options import GenerationConfig
from .._storage.files import upload_once
from .._wire.body import build_body, too_large_to_inline


async def acount_tokens(
    model: str | Model,
    prompt: Any = None,
    *,
    system: str | None = None,
    messages: Iterable[Message] = (),
    tools: Iterable[Any] = (),
    registry: Registry | None = None,
) -> int:
    """The input tokens that `modelhook.generate` would spend on these arguments. Nothing is generated."""
    if isinstance(model, str):
        model = modelhook.lookup_model(PREFIX, model.removeprefix(f"{PREFIX}/"), registry=registry)
    if not isinstance(model, Model) or model.provider != PREFIX:
        raise ConfigError("count_tokens takes a Gemini model or its name.")
    registry = registry or model.registry
    history = [*([Message.system(system)] if system else []), *messages]
    history += [] if prompt is None else [Message.user(prompt)]
    if not history or not all(isinstance(each, Message) and each.parts for each in history):
        raise InputError("count_tokens takes a prompt, or messages= with Message objects that are not empty.")
    found = [
        registry.lookup_tool(each, model) if isinstance(each, str) else modelhook.as_tool(each)
        for each in tools
    ]
    functions = [each for each in found if isinstance(each, Tool)]
    built_in = [each for each in found if isinstance(each, ServerTool)]
    if len(functions) + len(built_in) < len(found):
        raise ConfigError("count_tokens takes no toolset. Pass the tools from its list_tools().")
    config, name = config_of(registry), model.name
    uploads = await upload_once(too_large_to_inline(history, config), registry)
    body, _ = build_body(
        Request(model, history, GenerationConfig(), registry, functions, built_in), config, uploads
    )
    # Not through the SDK, which refuses tools, a system message and parts that it does not know.
    if config.vertex:
        body.pop("toolConfig", None)
    elif body.keys() != {"contents"}:
        body = {"generateContentRequest": {"model": f"models/{name.removeprefix('models/')}", **body}}

    async def count() -> int:
        async with post(config, name, "countTokens", body) as response:
            return int((await response.json()).get("totalTokens", 0))

    return await attempt(registry, count)


count_tokens = blocking(acount_tokens)
