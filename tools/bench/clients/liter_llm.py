"""Each read of an attribute copies it out of Rust, so none is read twice."""

import json

import liter_llm
from jobs import GPT, KEY, URL, awaitable, declaration
from liter_llm._internal_bindings import ChatCompletionRequest  # the client refuses the exported class

client = liter_llm.create_client(KEY, base_url=URL)


def request(messages, **options):
    return ChatCompletionRequest.from_json(json.dumps({"model": GPT, "messages": messages, **options}))


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def ask(prompt, earlier, **options):
    return (
        (await client.chat(request([*earlier, message(True, prompt)], **options))).choices[0].message.text()
    )


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [{"type": "function", "function": declaration(function)} for function in functions]

    async def ask(prompt):
        messages = [message(True, prompt)]
        while calls := (
            reply := (await client.chat(request(messages, tools=tools))).choices[0].message
        ).tool_calls:
            function = calls[0].function
            asked = {"name": function.name, "arguments": function.arguments}
            call = {"id": calls[0].id, "type": "function", "function": asked}
            result = await by_name[asked["name"]](**json.loads(asked["arguments"]))
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return reply.text()

    return ask


def with_output(cls):
    form = {"type": "json_schema", "json_schema": {"name": "order", "schema": cls.model_json_schema()}}

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], response_format=form))

    return typed


async def stream(prompt):
    return [
        chunk.choices[0].delta.content async for chunk in client.chat_stream(request([message(True, prompt)]))
    ]
