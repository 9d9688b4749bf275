from jobs import BLOCKING, MODELS, PROTOCOL, STYLE

import modelhook

MODEL = MODELS[PROTOCOL]


async def read(prompt, model=MODEL, **options):
    if BLOCKING:
        with modelhook.stream(model, prompt, **options) as chunks:
            return [chunk.text for chunk in chunks], chunks.response
    async with modelhook.astream(model, prompt, **options) as chunks:
        return [chunk.text async for chunk in chunks], chunks.response


async def generate(prompt, model=MODEL, **options):
    if STYLE == "async":
        return await modelhook.agenerate(model, prompt, **options)
    if STYLE == "sync":
        return modelhook.generate(model, prompt, **options)
    return (await read(prompt, model, **options))[1]


def message(from_user, text):
    return modelhook.Message.user(text) if from_user else modelhook.Message.model(text)


async def ask(prompt, earlier):
    return (await generate(prompt, messages=earlier)).text


async def batch(prompts, concurrency):
    return [each.unwrap().text for each in modelhook.batch(MODEL, prompts, concurrency=concurrency)]


def with_tools(functions):
    async def ask(prompt):
        return (await generate(prompt, tools=functions, max_turns=101)).text

    return ask


def with_output(cls):
    async def ask(prompt):
        return (await generate(prompt, output=cls)).output

    return ask


async def stream(prompt):
    return (await read(prompt))[0]
