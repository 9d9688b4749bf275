"""Claude, and other models on servers that speak Anthropic's Messages API."""

import modelhook
from modelhook import Registry

from ._builtins import AnthropicTool, CodeExecution, WebFetch, WebSearch
from ._config import PREFIX, Config, GenerationConfig
from ._provider import define_model, init, model, served_models
from ._tokens import acount_tokens, count_tokens

__all__ = [
    "AnthropicTool",
    "CodeExecution",
    "Config",
    "GenerationConfig",
    "WebFetch",
    "WebSearch",
    "acount_tokens",
    "count_tokens",
    "define_model",
    "init",
    "model",
]


@modelhook.hookimpl
def register_tools(registry: Registry) -> None:
    for tool in WebSearch(), WebFetch(), CodeExecution():
        registry.define_tool(PREFIX, tool)


@modelhook.hookimpl
def resolve_model(registry: Registry, name: str) -> modelhook.Model:
    return define_model(name, registry=registry)


@modelhook.hookimpl
async def list_models(registry: Registry) -> list[str]:
    return await served_models(registry)
