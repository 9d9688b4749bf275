"""ollama, with ready-made declarations, which cost less than passing it functions."""

import ollama
from jobs import BLOCKING, OLLAMA, URL, awaitable, declaration

chat = awaitable(ollama.chat if BLOCKING else ollama.AsyncClient(URL).chat)


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def ask(prompt, earlier, **options):
    return (await chat(OLLAMA, [*earlier, message(True, prompt)], **options)).message.content


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [ollama.Tool(function=declaration(function)) for function in functions]

    async def ask(prompt):
        messages = [message(True, prompt)]
        while (reply := (await chat(OLLAMA, messages, tools=tools)).message).tool_calls:
            messages.append(reply)
            for call in reply.tool_calls:
                result = await by_name[call.function.name](**call.function.arguments)
                messages.append({"role": "tool", "tool_name": call.function.name, "content": result})
        return reply.content

    return ask


def with_output(cls):
    schema = cls.model_json_schema()

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], format=schema))

    return typed


async def stream(prompt):
    chunks = await chat(OLLAMA, [message(True, prompt)], stream=True)
    return [chunk.message.content async for chunk in chunks]
