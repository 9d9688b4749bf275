"""For a server that is no known service, and so may be llama.cpp, Ollama or LM Studio."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from functools import partial

from modelhook import Event, Handler, Message, Request, ToolCall, UnsupportedError, Usage, estimate_tokens
from modelhook.adapters import with_output_schema, with_tool_calling

from . import _schemas
from ._config import Json
from ._server import Server

_LONGEST_PREAMBLE = 200


def send_to_any_engine(send: Handler, server: Server, request: Request) -> AsyncGenerator[Event, None]:
    """Says the same in a form that these engines take."""
    send = partial(_with_safe_schema, send)
    if request.tool_choice == "none":  # Ollama would ignore it
        request = request.replace(tools=(), tool_choice="auto")
    if not request.tools:
        return send(request)
    request = request.replace(tools=list(map(_schemas.tool_for_grammar, request.tools)))
    return send(request) if request.tool_choice == "auto" else _forced(send, server, request)


def _with_safe_schema(send: Handler, request: Request) -> AsyncGenerator[Event, None]:
    if request.output_schema is not None and (looser := _schemas.for_grammar(request.output_schema)):
        return with_output_schema(lambda asked: send(asked.replace(output_schema=looser)))(request)
    return send(request)


async def _forced(send: Handler, server: Server, request: Request) -> AsyncGenerator[Event, None]:
    """Asks the server to force the call, and forces it with an output schema if none comes.

    llama.cpp takes no name here, and under "required" lets a model write on for as long as it makes no
    call, so that reply is streamed and left early. Ollama ignores the choice.
    """
    tools = [tool for tool in request.tools if request.tool_choice in ("required", tool.name)]
    stream = request.stream or server.address.url.startswith("http://")
    held: list[Event] = []
    text, called = "", False
    async with aclosing(send(request.replace(tools=tools, tool_choice="required", stream=stream))) as events:
        async for event in events:
            called = called or isinstance(event, ToolCall)
            if isinstance(event, Usage):
                yield event
            else:
                held.append(event)
            text += event if isinstance(event, str) else ""
            if stream and len(text) > _LONGEST_PREAMBLE and not called:
                said = estimate_tokens([Message.model(text)])
                yield Usage(estimate_tokens(request.messages), said, estimated=True)
                break
    if called or not text.strip():
        for event in held:
            yield event
        return
    async with aclosing(with_tool_calling(send)(request)) as events:
        async for event in events:
            yield event


def mend_for_llama_cpp(body: Json, headers: Mapping[str, str]) -> bool:
    """Its /responses ignores built-in tools, and a schema that is not spelt as for chat completions."""
    if headers.get("server") != "llama.cpp" or "input" not in body:
        return False
    refuse_builtins(body.get("tools") or ())
    if "response_format" in body or not (wanted := (body.get("text") or {}).get("format")):
        return False
    body["response_format"] = {"type": wanted.get("type"), "json_schema": wanted}
    return True


def refuse_builtins(tools: Iterable[Json]) -> None:
    for tool in tools:
        if tool["type"] != "function":
            raise UnsupportedError(
                f'This server has no built-in {tool["type"]}. Use api="chat" for a portable one.'
            )
