"""A request's settings, in OpenAI's names, as the options of a call."""

from collections.abc import AsyncIterator
from typing import Any

import modelhook
from modelhook import ConfigError, Event, Handler, Request, Tool, ToolCall

from .._web.errors import invalid, unsupported
from .._web.fields import Fields
from .exchange import Exchange

_MOST_TOOLS = 1024
_EFFORTS = ("reasoning_effort", "effort", "thinking_level", "think")


def set_option(exchange: Exchange, param: str, option: str, value: Any, usual: Any = None) -> None:
    """Clients reach only the options that are named in this package, and never one such as extra_body.

    Many send a field's `usual` value to every model, so it is passed on only to undo the served model's own.
    """
    if value is None or (value == usual and option not in exchange.offer.served.config):
        return
    model = exchange.offer.served.model
    if option not in model.config_type.model_fields:
        raise unsupported(param, f"{exchange.offer.name} has no such option.")
    try:
        model.config_type(**{option: value})
    except ConfigError as error:
        raise invalid(param, f"was refused. {error}") from None
    exchange.config[option] = value


def read_sampling(body: Fields, exchange: Exchange) -> None:
    for name in ("temperature", "top_p", "top_k", "seed"):
        set_option(exchange, name, name, body.take(name))
    for name in ("frequency_penalty", "presence_penalty"):
        set_option(exchange, name, name, body.take(name), usual=0)
    for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
        limit = body.take(name)
        if limit is not None and exchange.config.get("max_output_tokens", limit) != limit:
            raise invalid(name, "differs from the request's other limit on tokens. Send one of them.")
        set_option(exchange, name, "max_output_tokens", limit)
    if (stop := body.take("stop", str, list)) is not None:
        texts = [stop] if stop and isinstance(stop, str) else list(stop)
        set_option(exchange, "stop", "stop_sequences", texts, usual=[])


def read_effort(fields: Fields, field: str, exchange: Exchange) -> None:
    """Each provider has its own name for how hard a model thinks."""
    if (effort := fields.take(field, str)) is None:
        return
    known = exchange.offer.served.model.config_type.model_fields
    if effort == "none" and "think" in known:
        return set_option(exchange, fields.name(field), "think", False)
    option = next((each for each in _EFFORTS if each in known), None)
    if option or effort != "none":
        set_option(exchange, fields.name(field), option or "", effort)


def read_verbosity(fields: Fields, exchange: Exchange) -> None:
    set_option(exchange, fields.name("verbosity"), "verbosity", fields.take("verbosity", str), usual="medium")


def read_stream_options(body: Fields) -> bool:
    """Whether a stream ends with its usage."""
    fields = body.inner("stream_options")
    tells_usage = fields.take("include_usage", bool)
    fields.only("include_obfuscation", False)
    fields.done()
    return bool(tells_usage)


def read_labels(body: Fields, exchange: Exchange) -> str:
    """Passes them to observers, and gives what tells the end user from others."""
    labels = {name: label for name in ("user", "safety_identifier") if (label := body.take(name, str))}
    exchange.options["metadata"] = (body.take("metadata", dict) or {}) | labels
    body.ignore("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options")
    body.only("service_tier", "auto", "default")
    body.only("top_logprobs", 0)
    return "\n".join(labels.values())


def read_format(wanted: Fields, exchange: Exchange, nested: bool) -> None:
    """A reply is always held against its schema, so `strict` asks for nothing more."""
    kind = wanted.take("type", str)
    if kind == "json_schema":
        described = wanted.inner("json_schema") if nested else wanted
        schema, description = described.need("schema", dict), described.take("description", str)
        exchange.options["output"] = {"description": description, **schema} if description else schema
        try:
            modelhook.astream(exchange.offer.served.model, "?", output=schema)
        except ConfigError as error:
            raise invalid(described.name("schema"), f"was refused. {error}") from None
        described.ignore("name", "strict")
        described.done()
    elif kind == "json_object":
        exchange.options["output"] = {"type": "object"}
    elif kind not in (None, "text"):
        raise unsupported(wanted.name("type"), "it takes text, json_object or json_schema.")
    wanted.done()


def read_tools(body: Fields, exchange: Exchange, nested: bool) -> None:
    """The client's own functions. `nested` is for chat completions, which wrap each in `function`."""
    taken = {each.name for each in exchange.offer.served.tools if isinstance(each, Tool)}
    strict: dict[str, Tool] = {}
    if len(tools := body.each("tools")) > _MOST_TOOLS:
        raise invalid("tools", f"has more than the limit of {_MOST_TOOLS:,} tools.")
    for entry in tools:
        entry.only("type", "function")
        function = entry.inner("function") if nested else entry
        name, description = function.need("name", str), function.take("description", str)
        if name in taken:
            raise invalid(function.name("name"), f"is {name!r}, which another tool has. Rename it.")
        taken.add(name)
        parameters = function.take("parameters", dict) or {"type": "object", "properties": {}}
        try:
            exchange.tools.append(Tool(name, description or "", parameters))
        except ConfigError as error:
            raise invalid(function.path, f"was refused. {error}") from None
        if function.take("strict", bool):
            strict[name] = exchange.tools[-1]
        function.done()
        entry.done()
    _read_choice(body, exchange, nested)
    if body.take("parallel_tool_calls", bool) is False:
        exchange.middleware.append(_one_call_a_turn)
    if strict:
        exchange.middleware.append(_held_to_schemas(strict))


def _read_choice(body: Fields, exchange: Exchange, nested: bool) -> None:
    choice = body.take("tool_choice", str, dict)
    if isinstance(choice, dict):
        chosen = Fields(choice, "tool_choice")
        chosen.only("type", "function")
        function = chosen.inner("function") if nested else chosen
        choice = function.need("name", str)
        function.done()
        chosen.done()
    own = [tool.name for tool in exchange.tools]
    if choice not in (None, "auto", "none", *own) and not (choice == "required" and own):
        raise invalid("tool_choice", "must be auto or none, or ask for a function in this request's tools.")
    if choice not in (None, "auto"):
        exchange.options["tool_choice"] = choice


async def _one_call_a_turn(request: Request, call_next: Handler) -> AsyncIterator[Event]:
    """The model asks again for the others once it has the first one's result."""
    called = False
    async for event in call_next(request):
        if not (called and isinstance(event, ToolCall)):
            yield event
        called = called or isinstance(event, ToolCall)


def _held_to_schemas(tools: dict[str, Tool]) -> modelhook.Middleware:
    async def strictly(request: Request, call_next: Handler) -> AsyncIterator[Event]:
        async for event in call_next(request):
            if isinstance(event, ToolCall) and event.name in tools:
                _check_arguments(event, tools[event.name])
            yield event

    return strictly


def _check_arguments(call: ToolCall, tool: Tool) -> None:
    import jsonschema
    import referencing

    try:
        # An empty registry, since the default one would fetch a $ref that a client wrote.
        jsonschema.validate(call.arguments, tool.parameters, registry=referencing.Registry())
    except jsonschema.ValidationError as error:
        raise modelhook.MalformedReplyError(
            f"The model's arguments do not fit the strict tool {call.name}: {error.message}"
        ) from None
    except (jsonschema.SchemaError, referencing.exceptions.Unresolvable):
        raise ConfigError(f"The parameters of the tool {call.name} are not a whole JSON Schema.") from None
