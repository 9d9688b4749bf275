import json
from functools import partial

import openai
from jobs import GPT, awaitable, declaration

from ._vendor import client_of

create = partial(awaitable(client_of(openai, "OpenAI").chat.completions.create), model=GPT)


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def ask(prompt, earlier, **options):
    return (await create(messages=[*earlier, message(True, prompt)], **options)).choices[0].message.content


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [{"type": "function", "function": declaration(function)} for function in functions]

    async def ask(prompt):
        messages = [message(True, prompt)]
        while (reply := (await create(messages=messages, tools=tools)).choices[0].message).tool_calls:
            messages.append(reply)
            for call in reply.tool_calls:
                result = await by_name[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return reply.content

    return ask


def with_output(cls):
    form = {"type": "json_schema", "json_schema": {"name": "order", "schema": cls.model_json_schema()}}

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], response_format=form))

    return typed


async def stream(prompt):
    chunks = await create(messages=[message(True, prompt)], stream=True)
    return [chunk.choices[0].delta.content async for chunk in chunks]
