"""Reads the tool calls that a model wrote as text. It does no I/O."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from .._base.exact_json import parse_json
from .._content.parts import ToolCall
from .._tools.kinds import Tool

TAGS = ("<tool_call>", "<tool_calls>", "<function_call>", "<|tool_call|>", "<|python_tag|>", "[TOOL_CALLS]")
XML_CALLS = ("<function=", "<function name=")
NAME_KEYS = ("name", "tool", "tool_name", "function")
ARGUMENT_KEYS = ("arguments", "parameters", "args")
WRAPPER_KEYS = ("function", "tool_call", "tool_calls", "function_call")
IDLE_KEYS = ("type", "id")

_TAG = "|".join(re.escape(tag).replace("<", "</?") for tag in TAGS)
_GAP = re.compile(rf"(?:{_TAG}|```\w*|[\s,;\[\]])*+(?=.)", re.DOTALL)
_XML_CALL = re.compile(r"<function=([^<>\s]+)>(.*?)</function>", re.DOTALL)
_NAME = re.compile(r"([\w.:-]*)\s*(?:\[ARGS\])?(?=[({])")
_TOKEN = re.compile(r"""[\[\](){}]|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?""", re.DOTALL)
_JSON_WORDS = {"true": True, "false": False, "null": None}


class Written:
    """What a text holds, read from its start."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        """The calls that name an offered tool and fit its parameters."""
        self.flawed: list[str] = []
        """The text of whatever else stands where a call would."""
        self.prose = ""
        """All that follows."""


def read_calls(text: str, tools: Mapping[str, Tool]) -> Written:
    """Takes JSON, Python calls and XML, bare or in a list, tags or a code fence."""
    written = Written()
    end = 0
    while found := _GAP.match(text, end):
        start = found.end()
        if match := _XML_CALL.match(text, start):
            end, read, body = match.end(), _xml_call, match[2]
        elif match := _NAME.match(text, start):
            end = _end_of_brackets(text, match.end())
            read, body = _bracketed_calls, text[match.end() : end]
        elif text.startswith(XML_CALLS, start):
            written.flawed.append(text[start:])
            break
        else:
            written.prose = text[start:]
            break
        try:
            written.calls += [_fitting(call, tools) for call in read(match[1], body, tools)]
        except (ValueError, LookupError, TypeError, SyntaxError, RecursionError, MemoryError):
            written.flawed.append(text[start:end])  # the last two are Python's answer to deep nesting
    return written


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if not depth:
            return token.end()
    return len(text)


def _fitting(call: ToolCall, tools: Mapping[str, Tool]) -> ToolCall:
    """Values are checked later, like those of any call."""
    schema = tools[call.name].parameters
    given = call.arguments.keys()
    is_open = schema.get("additionalProperties", "properties" not in schema) is not False
    unknown = given - schema.get("properties", {}).keys()
    if not given >= set(schema.get("required", ())) or (unknown and not is_open):
        raise ValueError
    return call


def _bracketed_calls(name: str, body: str, tools: Mapping[str, Tool]) -> list[ToolCall]:
    if not name:
        return _json_calls(_value(body))
    if body.startswith("{"):
        return [ToolCall(name, {**_value(body)})]
    call = ast.parse(source := f"f{body}", mode="eval").body
    if not isinstance(call, ast.Call):
        raise ValueError
    names = list(tools[name].parameters.get("properties", ()))
    pairs = [
        *zip(names[: len(call.args)], call.args, strict=True),
        *((k.arg, k.value) for k in call.keywords),
    ]
    arguments = {key: _argument(node, source) for key, node in pairs if key}
    if len(arguments) < len(pairs):
        raise ValueError
    return [ToolCall(name, arguments)]


def _argument(node: ast.expr, source: str) -> Any:
    value = _literal(node)
    if isinstance(value, float):  # read again, with all its digits
        return _value(ast.get_source_segment(source, node) or "")
    return value


def _json_calls(data: Any) -> list[ToolCall]:
    if isinstance(data, list):
        return [call for each in data for call in _json_calls(each)]
    if not isinstance(data, dict):
        raise TypeError
    keys = [key for key in data if key not in IDLE_KEYS]
    if len(keys) == 1 and keys[0] in WRAPPER_KEYS:
        return _json_calls(data[keys[0]])
    name, arguments = sorted(keys, key=lambda key: key in ARGUMENT_KEYS)
    if name not in NAME_KEYS or arguments not in ARGUMENT_KEYS:
        raise ValueError
    given = parse_json(data[arguments]) if isinstance(data[arguments], str) else data[arguments]
    return [ToolCall(data[name], {**given})]


def _xml_call(name: str, body: str, tools: Mapping[str, Tool]) -> list[ToolCall]:
    before, *parameters = body.split("<parameter=")
    if before.strip():
        return [ToolCall(name, {**_value(body.strip())})]
    arguments = {}
    for parameter in parameters:
        key, _, rest = parameter.partition(">")
        text = rest.rstrip().removesuffix("</parameter>").removeprefix("\n").removesuffix("\n")
        schema = tools[name].parameters["properties"][key]
        arguments[key] = text
        if isinstance(schema, dict) and all(
            each.get("type") != "string" for each in schema.get("anyOf", [schema])
        ):
            with suppress(ValueError, LookupError, SyntaxError):
                arguments[key] = _value(text)
    return [ToolCall(name, arguments)]


def _value(text: str) -> Any:
    try:
        return parse_json(text, allow_inf_nan=False)
    except ValueError:
        return _literal(ast.parse(text, mode="eval").body)


def _literal(node: ast.expr) -> Any:
    """A Python literal as JSON data. Nothing is run."""
    return from_json(to_json(ast.literal_eval(_JsonWords().visit(node))), allow_inf_nan=False)


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_JSON_WORDS[node.id])
