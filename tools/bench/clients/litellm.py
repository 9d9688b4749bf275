import json
from functools import partial

import litellm
from jobs import BLOCKING, GEMINI, OLLAMA, ON_GEMINI, URL, awaitable, declaration

completion = awaitable(litellm.completion if BLOCKING else litellm.acompletion)
if ON_GEMINI:
    complete = partial(completion, model=f"gemini/{GEMINI}", api_base=f"{URL}/v1beta")
else:
    complete = partial(completion, model=f"ollama_chat/{OLLAMA}", api_base=URL)


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def ask(prompt, earlier, **options):
    reply = await complete(messages=[*earlier, message(True, prompt)], **options)
    return reply.choices[0].message.content


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [{"type": "function", "function": declaration(function)} for function in functions]

    async def ask(prompt):
        messages = [message(True, prompt)]
        while (reply := (await complete(messages=messages, tools=tools)).choices[0].message).tool_calls:
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls:
                result = await by_name[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return reply.content

    return ask


def with_output(cls):
    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], response_format=cls))

    return typed


async def stream(prompt):
    chunks = await complete(messages=[message(True, prompt)], stream=True)
    return [chunk.choices[0].delta.content async for chunk in chunks]
