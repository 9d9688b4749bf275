"""Token counts."""

from collections.abc import AsyncIterator, Iterable, Mapping
from functools import partial
from typing import Any

import modelhook
from modelhook import ConfigError, InputError, Message, Model, Registry, Request, ServerTool, Tool, Usage
from modelhook.adapters import with_safe_names

from ._body import encode
from ._config import PREFIX, GenerationConfig
from ._server import Endpoint, Server

_NOT_COUNTED = {
    "max_tokens",
    "stream",
    "temperature",
    "top_p",
    "top_k",
    "stop_sequences",
    "service_tier",
    "container",
}


async def acount_tokens(
    model: str | Model,
    prompt: Any = None,
    *,
    system: str | None = None,
    messages: Iterable[Message] = (),
    tools: Iterable[Any] = (),
    config: GenerationConfig | Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> int:
    """`count_tokens` for async code."""
    if isinstance(model, str):
        model = modelhook.lookup_model(PREFIX, model.removeprefix(f"{PREFIX}/"), registry=registry)
    if not isinstance(model, Model) or not isinstance(model.server, Endpoint):
        raise ConfigError("count_tokens takes an Anthropic model or its name.")
    registry = registry or model.registry
    history = [Message.system(system)] if system else []
    history += [*messages, *([] if prompt is None else [Message.user(prompt)])]
    if not history or not all(isinstance(each, Message) for each in history):
        raise InputError("count_tokens takes a prompt, or messages= with Message objects.")
    functions: list[Tool] = []
    built_in: list[ServerTool] = []
    for each in tools:
        tool = registry.lookup_tool(each, model) if isinstance(each, str) else modelhook.as_tool(each)
        if isinstance(tool, ServerTool):
            built_in.append(tool)
        else:
            functions += [tool] if isinstance(tool, Tool) else await tool.list_tools()
    options = config if isinstance(config, GenerationConfig) else GenerationConfig(**dict(config or {}))
    request = Request(model, history, options, registry, functions, built_in)
    counter = with_safe_names(partial(_count, model.server.resolve(registry)))

    async def attempt() -> int:
        return sum([each.input_tokens async for each in counter(request) if isinstance(each, Usage)])

    return await modelhook.Retry().run(attempt)


def count_tokens(model: str | Model, prompt: Any = None, **options: Any) -> int:
    """The input tokens that `modelhook.generate` would spend on these arguments. Nothing is generated."""
    return modelhook.run_sync(acount_tokens(model, prompt, **options))


async def _count(server: Server, request: Request[GenerationConfig]) -> AsyncIterator[Usage]:
    body = {
        key: value for key, value in encode(request, server.issuer).body.items() if key not in _NOT_COUNTED
    }
    async with server.send("messages/count_tokens", body, request.config.betas) as response:
        yield Usage(int((await response.json())["input_tokens"]))
