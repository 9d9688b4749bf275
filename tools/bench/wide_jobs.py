"""The jobs that only modelhook runs. Each gives a coroutine function and the result that it must give."""

import json

import jobs
from clients import modelhook as client

import modelhook


def partial(prompt, size, answer):
    order = jobs.order_type()

    async def run():  # as a reader would, it keeps only the latest object
        if jobs.BLOCKING:
            with modelhook.stream(client.MODEL, prompt, output=order) as chunks:
                for chunk in chunks:
                    latest = chunk.partial
        else:
            async with modelhook.astream(client.MODEL, prompt, output=order) as chunks:
                async for chunk in chunks:
                    latest = chunk.partial
        return latest, len(chunks.response.output.items)

    return run, (json.loads(answer), size)


def media(prompt, size, answer):
    image = jobs.image(size)
    return lambda: client.ask([image, prompt], []), answer


def embed(prompt, size, answer):
    model, texts = jobs.EMBEDDERS[jobs.PROTOCOL], jobs.texts(size)

    async def run():
        if jobs.BLOCKING:
            vectors = modelhook.embed(model, texts)
        else:
            vectors = await modelhook.aembed(model, texts)
        return len(vectors), vectors[-1]

    return run, (size, jobs.VECTOR)
