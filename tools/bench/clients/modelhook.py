from jobs import BLOCKING, MODELS, PROVIDER, STYLE

import modelhook

MODEL = MODELS[PROVIDER]


async def read(prompt, **options):
    if BLOCKING:
        with modelhook.stream(MODEL, prompt, **options) as chunks:
            return [chunk.text for chunk in chunks], chunks.response
    async with modelhook.astream(MODEL, prompt, **options) as chunks:
        return [chunk.text async for chunk in chunks], chunks.response


async def generate(prompt, **options):
    if STYLE == "async":
        return await modelhook.agenerate(MODEL, prompt, **options)
    if STYLE == "sync":
        return modelhook.generate(MODEL, prompt, **options)
    return (await read(prompt, **options))[1]


def message(from_user, text):
    return modelhook.Message.user(text) if from_user else modelhook.Message.model(text)


async def ask(prompt, earlier):
    return (await generate(prompt, messages=earlier)).text


def batch(prompts, concurrency):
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
