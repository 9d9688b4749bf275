"""Rebuilds the requests that OpenAI took from other clients, and compares ours with them."""

import json
from base64 import b64decode

import pytest

import modelhook
from modelhook import Media, Message, Retry, Text, Tool, ToolCall


class OutOfScope(Exception):
    """The request has no prompt, or uses stored state, an uploaded file or a server's own item."""


def piece(block):
    if "text" in block:
        return block["text"]
    block = block.get("file", block)
    where = block.get("image_url") or block.get("file_data") or block.get("file_url")
    if not where:
        raise OutOfScope
    return "image" if "image_url" in block else "file", where["url"] if isinstance(where, dict) else where


def pieces(content):
    return [content] if isinstance(content, str) else list(map(piece, content))


def meaning(body):
    """A request of either protocol, without what may be spelt in several ways."""
    items = body.get("messages") or body["input"]
    steps = [("system", [body["instructions"]])] if body.get("instructions") else []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        kind = item.get("type", "message")
        if kind == "function_call":
            steps.append(("call", item["call_id"], item["name"], json.loads(item["arguments"])))
        elif kind == "function_call_output":
            steps.append(("result", item["call_id"], pieces(item["output"])))
        elif kind != "message":
            raise OutOfScope
        elif item["role"] == "tool":
            steps.append(("result", item["tool_call_id"], pieces(item["content"])))
        elif item.get("content"):
            steps.append((item["role"], pieces(item["content"])))
        for call in item.get("tool_calls") or ():
            steps.append(
                ("call", call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            )
    if any(each["type"] != "function" for each in body.get("tools") or ()):
        raise OutOfScope
    functions = [each.get("function", each) for each in body.get("tools") or ()]
    choice = body.get("tool_choice") or "auto"
    choice = choice if isinstance(choice, str) else choice.get("function", choice).get("name")
    if choice is None or steps[-1][0] == "system" or body.keys() & {"previous_response_id", "conversation"}:
        raise OutOfScope
    return steps, functions, choice


def part(given):
    if isinstance(given, str):
        return Text(given)
    kind, where = given
    if not where.startswith("data:"):
        return Media("image/png" if kind == "image" else "application/pdf", url=where)
    head, _, data = where.partition(";base64,")
    if not head.startswith(("data:image/", "data:application/pdf")):
        raise OutOfScope
    return Media(head.removeprefix("data:"), b64decode(data))


def conversation(steps):
    turns, calls = [], {}
    for kind, *rest in steps:
        if kind == "call":
            calls[rest[0]] = ToolCall(rest[1], rest[2], rest[0])
            role, parts = "model", [calls[rest[0]]]
        elif kind == "result":
            text, *media = rest[1]
            if media or not isinstance(text, str):
                raise OutOfScope
            role, parts = "tool", [calls[rest[0]].result(text)]
        else:
            role, parts = {"assistant": "model"}.get(kind, kind), list(map(part, rest[0]))
        if kind in ("call", "result") and turns[-1][0] == role:
            turns[-1][1].extend(parts)
        else:
            turns.append((role, parts))
    return [Message(role, tuple(parts)) for role, parts in turns]


def outline(function):
    """Strict mode may close a schema and require more, but names and types stay."""
    fields = (function.get("parameters") or {}).get("properties") or {}
    return function["name"], {name: each.get("type") for name, each in fields.items()}


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_our_requests_say_what_the_recorded_ones_said(data_folder, canned, fits_sdk, api):
    made, compared, wrong = canned((400, {"error": {"message": "No."}}), api=api), 0, []
    for line in (data_folder / f"recordings/{api}.jsonl").read_text(encoding="utf-8").split("\n")[:-1]:
        found = json.loads(line)
        if (
            "//api.openai.com" not in (found["request"] or {}).get("url", "")
            or found["response"]["status"] != 200
        ):
            continue
        try:
            steps, functions, choice = meaning(found["request"]["body"])
            messages = conversation(steps)
        except (OutOfScope, KeyError):
            continue
        tools = [
            Tool(each["name"], each.get("description") or "", each.get("parameters") or {})
            for each in functions
        ]
        options = {"tools": tools, "tool_choice": choice, "middleware": [Retry(1)]}
        with pytest.raises(modelhook.ModelhookError) as raised:
            await modelhook.agenerate(made.model, messages=messages, **options)
        if raised.type is not modelhook.ProviderError:
            wrong.append((found["source"]["path"], raised.value))
            continue
        fits_sdk(made.bodies[-1])
        our_steps, our_functions, our_choice = meaning(made.bodies[-1])
        if (our_steps, [*map(outline, our_functions)], our_choice) != (
            steps,
            [*map(outline, functions)],
            choice,
        ):
            wrong.append((found["source"]["path"], str(our_steps)[:400], str(steps)[:400]))
        compared += 1
    assert not wrong
    assert compared > 100
