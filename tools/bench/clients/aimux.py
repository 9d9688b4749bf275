"""The functions on plain dicts, which cost less than its typed wrapper. It has only a sync API."""

import aimux
from jobs import GPT, KEY, URL, awaitable, declaration

model = aimux.openai(KEY, GPT, URL)


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def ask(prompt, earlier, **options):
    return aimux.generate_text(model, [*earlier, message(True, prompt)], options or None)["text"]


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    declared = map(declaration, functions)
    options = {
        "tools": [{"type": "function", "input_schema": each.pop("parameters"), **each} for each in declared]
    }

    async def ask(prompt):
        messages = [message(True, prompt)]
        while calls := (reply := aimux.generate_text(model, messages, options))["tool_calls"]:
            call = {name: calls[0][name] for name in ("tool_call_id", "tool_name", "input")}
            result = await by_name[call["tool_name"]](**call["input"])
            answer = {"type": "tool_result", "tool_call_id": call["tool_call_id"], "result": result}
            messages += [
                message(False, [{"type": "tool_call", **call}]),
                {"role": "tool", "content": [answer]},
            ]
        return reply["text"]

    return ask


def with_output(cls):
    form = {"Json": {"schema": cls.model_json_schema()}}

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], response_format=form))

    return typed


async def stream(prompt):
    return [part["TextDelta"]["delta"] for part in aimux.stream_text(model, prompt) if "TextDelta" in part]
