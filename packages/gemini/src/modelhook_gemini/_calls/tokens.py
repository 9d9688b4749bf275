"""Token counts."""

from collections.abc import Iterable
from typing import Any

from modelhook import Message, Model, Registry

from .._client.endpoint import model_path, post
from .._client.sdk import attempt, blocking
from .._config import config_of
from .prompt import gemini_model, prompt_body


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
    model = gemini_model(model, registry)
    registry, name = registry or model.registry, model.name
    config = config_of(registry, name)
    body = await prompt_body(model, prompt, system, messages, tools, registry)
    body.pop("generationConfig", None)
    # Not through the SDK, which refuses tools, a system message and parts that it does not know.
    if config.vertex:
        body.pop("toolConfig", None)
    elif body.keys() != {"contents"}:
        body = {"generateContentRequest": {"model": model_path(config, name), **body}}

    async def count() -> int:
        async with post(config, name, "countTokens", body) as response:
            return int((await response.json()).get("totalTokens", 0))

    return await attempt(count)


count_tokens = blocking(acount_tokens)
