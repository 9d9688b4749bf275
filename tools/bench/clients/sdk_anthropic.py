"""`create(stream=True)` keeps no message, so it costs less than `messages.stream`."""

from functools import partial

import anthropic
from jobs import CLAUDE, awaitable, declaration

from ._vendor import client_of

create = partial(awaitable(client_of(anthropic, "Anthropic").messages.create), model=CLAUDE, max_tokens=1024)


def message(from_user, text):
    return {"role": "user" if from_user else "assistant", "content": text}


async def ask(prompt, earlier, **options):
    return (await create(messages=[*earlier, message(True, prompt)], **options)).content[0].text


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    tools = [{"input_schema": each.pop("parameters"), **each} for each in map(declaration, functions)]

    async def ask(prompt):
        messages = [message(True, prompt)]
        while (block := (await create(messages=messages, tools=tools)).content[0]).type == "tool_use":
            result = await by_name[block.name](**block.input)
            answer = {"type": "tool_result", "tool_use_id": block.id, "content": result}
            messages += [message(False, [block]), message(True, [answer])]
        return block.text

    return ask


def with_output(cls):
    form = {"format": {"type": "json_schema", "schema": cls.model_json_schema()}}

    async def typed(prompt):
        return cls.model_validate_json(await ask(prompt, [], output_config=form))

    return typed


async def stream(prompt):
    events = await create(messages=[message(True, prompt)], stream=True)
    return [event.delta.text async for event in events if event.type == "content_block_delta"]
