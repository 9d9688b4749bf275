import json
from functools import partial

import openai
from jobs import GPT, awaitable, declaration

from ._vendor import client_of

create = partial(awaitable(client_of(openai, "OpenAI").responses.create), model=GPT)


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def ask(prompt, earlier, **options):
    return (await create(input=[*earlier, message(True, prompt)], **options)).output_text


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [{"type": "function", "strict": False, **declaration(function)} for function in functions]

    async def ask(prompt):
        messages = [message(True, prompt)]
        while (reply := await create(input=messages, tools=tools)).output[0].type == "function_call":
            [call] = reply.output
            result = await by_name[call.name](**json.loads(call.arguments))
            messages += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]
        return reply.output_text

    return ask


def with_output(cls):
    form = {"format": {"type": "json_schema", "name": "order", "schema": cls.model_json_schema()}}

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], text=form))

    return typed


async def stream(prompt):
    events = await create(input=prompt, stream=True)
    return [event.delta async for event in events if event.type == "response.output_text.delta"]
