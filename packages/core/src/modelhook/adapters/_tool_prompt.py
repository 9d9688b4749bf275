"""Tools as text and as a schema, for a model that has no other way to take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._base.exact_json import dump_json
from .._content.messages import Message
from .._content.parts import Part, Text, ToolCall, ToolResult
from .._tools.kinds import Tool
from ..schema import transform

_HOW_TO_CALL = (
    "If a function fits the request, call it. Reply with only this, and no other text:\n"
    '{"name": "...", "arguments": {...}}'
)
_GO_ON = "Now answer my question in words, unless you need another function."


def with_tools_described(messages: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
    """The conversation in plain text. It only ever grows at its end, which keeps a prompt cache valid."""
    plain = [_plain(message) for message in messages]
    if tools:
        listing = "\n".join(map(_described, tools))
        offer = f"You can call these functions:\n\n{listing}\n\n{_HOW_TO_CALL}"
        own = f"{plain.pop(0).text}\n\n" if plain[0].role == "system" else ""
        plain.insert(0, Message.system(own + offer))
    return plain


def _plain(message: Message) -> Message:
    if message.role == "tool":
        results = message.tool_results
        said = "\n".join(f"{result.name} returned: {result.text}" for result in results)
        return Message.user(f"{said}\n\n{_GO_ON}", [media for result in results for media in result.media])
    if message.role == "model" and (calls := message.tool_calls):
        parts: list[Part] = [part for part in message.parts if type(part) is not ToolCall]
        lines = [dump_json({"name": call.name, "arguments": call.arguments}) for call in calls]
        return Message.model(parts, Text("\n" * bool(message.text) + "\n".join(lines)))
    return message


def with_calls_retold(messages: Sequence[Message]) -> list[Message]:
    """The conversation with its tool calls told in words, so that a small model has none to copy."""
    retold: list[Message] = []
    arguments: dict[str, dict[str, Any]] = {}
    for message in messages:
        arguments |= {call.id: call.arguments for call in message.tool_calls}
        if results := message.tool_results:
            said = "\n".join(_retold(each, arguments.get(each.id, {})) for each in results)
            retold.append(Message.user(said, [media for each in results for media in each.media]))
        elif not message.tool_calls:
            retold.append(message)
        elif message.text.strip():
            retold.append(Message.model(message.text))
    return retold


def _retold(result: ToolResult, arguments: dict[str, Any]) -> str:
    given = ", ".join(f"{name} {dump_json(value)}" for name, value in arguments.items())
    return f"The result of {result.name}{' for ' * bool(given)}{given} was: {result.text}"


def _described(tool: Tool) -> str:
    """A line for the tool and one for each parameter, which small models follow better than a schema."""
    schema = tool.parameters
    plain = {"type", "properties", "required", "title", "additionalProperties"}
    lines = [f"{tool.name}: {tool.description} {_rest(schema, plain)}"]
    for name, each in schema.get("properties", {}).items():
        each = each if isinstance(each, dict) else {}
        kind = [str(each["type"])] if "type" in each else []
        kind += [] if name in schema.get("required", ()) else ["optional"]
        rest = _rest(each, {"type", "description"})
        lines.append(f"  - {name} ({', '.join(kind) or 'required'}): {each.get('description', '')} {rest}")
    return "\n".join(line.rstrip() for line in lines)


def _rest(schema: dict[str, Any], said: set[str]) -> str:
    rest = {key: value for key, value in schema.items() if key not in said}
    return dump_json(rest) if rest else ""


def call_schema(tools: Sequence[Tool]) -> dict[str, Any]:
    """The schema of one call to any of the tools.

    It asks for each optional argument or a null, since a small model otherwise stops after the required ones.
    """
    referred: dict[str, Any] = {}
    calls = [_call_to(tool, referred) for tool in tools]
    return {"anyOf": calls, "$defs": referred} if referred else {"anyOf": calls}


def _call_to(tool: Tool, referred: dict[str, Any]) -> dict[str, Any]:
    def moved(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("$ref", "").startswith("#"):
            node["$ref"] = f"#/$defs/{tool.name}{node['$ref'][1:]}"
            referred[tool.name] = {}
        return node

    schema = transform(tool.parameters, moved)
    if tool.name in referred:
        referred[tool.name] = schema
    arguments = {"type": "object", **{key: each for key, each in schema.items() if key != "$defs"}}
    if optional := _optional(tool):
        nullable = {name: {"anyOf": [schema["properties"][name], {"type": "null"}]} for name in optional}
        arguments["properties"] = schema["properties"] | nullable
        arguments["required"] = [*schema.get("required", ()), *optional]
    return {
        "type": "object",
        "properties": {"name": {"enum": [tool.name]}, "arguments": arguments},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }


def without_nulls(call: ToolCall, tool: Tool) -> ToolCall:
    """A call that followed `call_schema`, as its tool takes it."""
    unset = {name for name in _optional(tool) if call.arguments.get(name) is None}
    return replace(call, arguments={name: each for name, each in call.arguments.items() if name not in unset})


def _optional(tool: Tool) -> list[str]:
    """The optional parameters for which null could only mean "not given"."""
    return [
        name
        for name, each in tool.parameters.get("properties", {}).items()
        if name not in tool.parameters.get("required", ())
        and isinstance(each, dict)
        and (each.get("default") is None or "null" not in dump_json(each))
    ]
