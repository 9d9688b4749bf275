import json

import httpx
from jobs import BLOCKING, OLLAMA, URL, awaitable, declaration

client = (httpx.Client if BLOCKING else httpx.AsyncClient)(base_url=URL, timeout=60)
send = awaitable(client.post)


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def post(messages, **fields):
    body = {"model": OLLAMA, "messages": messages, "stream": False, **fields}
    return (await send("/api/chat", json=body)).raise_for_status().json()["message"]


async def ask(prompt, earlier, **fields):
    return (await post([*earlier, message(True, prompt)], **fields))["content"]


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [{"type": "function", "function": declaration(function)} for function in functions]

    async def ask(prompt):
        messages = [message(True, prompt)]
        while "tool_calls" in (reply := await post(messages, tools=tools)):
            call = reply["tool_calls"][0]["function"]
            result = await by_name[call["name"]](**call["arguments"])
            messages += [reply, {"role": "tool", "tool_name": call["name"], "content": result}]
        return reply["content"]

    return ask


def with_output(cls):
    schema = cls.model_json_schema()

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], format=schema))

    return typed


async def stream(prompt):
    body = {"model": OLLAMA, "messages": [message(True, prompt)]}
    async with client.stream("POST", "/api/chat", json=body) as reply:
        return [json.loads(line)["message"]["content"] async for line in reply.aiter_lines()]
