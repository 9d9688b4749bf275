"""Streams a conversation in which a model calls a Python function and ends with a typed result."""

import os
import sys
from contextlib import suppress
from typing import Literal

import ollama_server
from pydantic import BaseModel

import modelhook
import modelhook_mock
import modelhook_ollama


class Order(BaseModel):
    order_id: str
    status: Literal["packing", "shipped", "delivered"]


def get_order_status(order_id: str) -> str:
    """Look up the status of an order by its id."""
    return f"Order {order_id} has been shipped."


def choose_model() -> tuple[str | modelhook.Model, str]:
    if name := os.environ.get("MODELHOOK_MODEL"):
        return name, "MODELHOOK_MODEL names it"
    if os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY"):
        return "gemini/gemini-flash-latest", "a Gemini key is set"
    for config in modelhook_ollama.Config(), modelhook_ollama.Config(host=ollama_server.URL):
        registry = modelhook.Registry()
        modelhook_ollama.init(config, registry=registry)
        with suppress(modelhook.ModelhookError):
            if model := modelhook.run_sync(first_with_tools(registry)):
                return model, "Ollama is running"
    script = (
        modelhook.ToolCall("get_order_status", {"order_id": "123"}),
        '{"order_id": "123", "status": "shipped"}',
    )
    return modelhook_mock.scripted(*script), "there is no Gemini key, and no Ollama with a model"


async def first_with_tools(registry: modelhook.Registry) -> modelhook.Model | None:
    for model in sorted(await registry.list_models("ollama"), key=lambda each: each.name.partition(":")):
        if (await model.resolve_capabilities()).tools:
            return model
    return None


def main() -> None:
    model, why = choose_model()
    print(f"Model: {getattr(model, 'id', model)} ({why})")
    prompt = "Where is order 123?"
    print(f"> {prompt}")
    turn = 1
    with modelhook.stream(
        model,
        prompt,
        tools=[get_order_status],
        tool_choice="required",
        output=Order,
        config={"temperature": 0},
    ) as stream:
        for chunk in stream:
            if chunk.turn != turn:
                turn = chunk.turn
                print()
            if isinstance(chunk.part, modelhook.ToolCall):
                print(f"[call] {chunk.part.name}({chunk.part.arguments})")
            elif isinstance(chunk.part, modelhook.ToolResult):
                print(f"[result] {chunk.part.content!r}")
            print(
                "".join(each for each in chunk.text if each.isprintable() or each == "\n"), end="", flush=True
            )
    print(f"\n\nResult: {stream.response.output!r}")


if __name__ == "__main__":
    try:
        main()
    except modelhook.ModelhookError as error:
        sys.exit(f"Error: {error}")
