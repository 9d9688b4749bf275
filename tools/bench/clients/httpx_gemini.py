import json

import httpx
from jobs import BLOCKING, GEMINI, URL, awaitable, declaration

client = (httpx.Client if BLOCKING else httpx.AsyncClient)(base_url=f"{URL}/v1beta", timeout=60)
send = awaitable(client.post)


def message(from_user, text):
    return {"role": "user" if from_user else "model", "parts": [{"text": text}]}


async def post(contents, **fields):
    reply = await send(f"/models/{GEMINI}:generateContent", json={"contents": contents, **fields})
    return reply.raise_for_status().json()["candidates"][0]["content"]


async def ask(prompt, earlier, **fields):
    return (await post([*earlier, message(True, prompt)], **fields))["parts"][0]["text"]


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [{"functionDeclarations": [declaration(function) for function in functions]}]

    async def ask(prompt):
        contents = [message(True, prompt)]
        while call := (reply := await post(contents, tools=tools))["parts"][0].get("functionCall"):
            result = {
                "name": call["name"],
                "response": {"result": await by_name[call["name"]](**call["args"])},
            }
            contents += [reply, {"role": "user", "parts": [{"functionResponse": result}]}]
        return reply["parts"][0]["text"]

    return ask


def with_output(cls):
    config = {"responseMimeType": "application/json", "responseJsonSchema": cls.model_json_schema()}

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], generationConfig=config))

    return typed


async def stream(prompt):
    path = f"/models/{GEMINI}:streamGenerateContent?alt=sse"
    async with client.stream("POST", path, json={"contents": [message(True, prompt)]}) as reply:
        chunks = [json.loads(line[5:]) async for line in reply.aiter_lines() if line]
    return [chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks]
