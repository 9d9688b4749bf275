"""What each job sends, and what it must get back. Every contender imports this, so it imports little."""

import os
from collections import namedtuple

GEMINI, OLLAMA, GPT, CLAUDE = "gemini-3.8-flash", "qwen3", "gpt-5.5", "claude-sonnet-4-6"
MODELS = {
    "gemini": f"gemini/{GEMINI}",
    "ollama": f"ollama/{OLLAMA}",
    "chat": f"openai/{GPT}",
    "responses": f"openai/{GPT}",
    "anthropic": f"anthropic/{CLAUDE}",
}
EMBEDDERS = {"gemini": "gemini/gemini-embedding-001", "ollama": "ollama/all-minilm"}
PROTOCOL, URL = os.environ.get("BENCH_PROTOCOL", "ollama"), os.environ.get("BENCH_URL")
ON_GEMINI = PROTOCOL == "gemini"
KEY = "not-a-real-key"
TIMEOUT = 120  # for peers whose default of 5 s to connect would run out among 500 streams
STYLE = os.environ.get("BENCH_STYLE", "async")
BLOCKING = STYLE in ("sync", "stream")
VECTOR = [round(1 / (n + 3), 8) for n in range(384)]

Shape = namedtuple("Shape", "messages tools rounds schema media_bytes", defaults=[0] * 5)


def awaitable(function):
    """Lets a sync API stand in an `await`, so that each client is written once for both styles."""

    async def call(*arguments, **options):
        return function(*arguments, **options)

    return call if BLOCKING else function


def shape(job, size):
    return {
        "history": Shape(messages=size),
        "tools": Shape(tools=size, rounds=3),
        "start_tools": Shape(tools=size, rounds=1),
        "loop": Shape(tools=20, rounds=size),
        "typed": Shape(schema=True),
        "partial": Shape(schema=True),
        "media": Shape(media_bytes=size * 10**6),
    }.get(job, Shape())


def prompt(job, size):
    return f"Do the job {job} of size {size}"


def pieces(job, size):
    """The answer, as it is streamed."""
    if shape(job, size).schema:
        items = ",".join(f'{{"name":"Item {n}","quantity":{n}}}' for n in range(size))
        text = f'{{"customer":"Customer 7","items":[{items}]}}'
        step = 8 if job == "partial" else len(text)
        return [text[start : start + step] for start in range(0, len(text), step)]
    return [f" word{n}" for n in range(size)] if job in ("stream", "paced") else ["The job is done."]


def answer(job, size):
    return "".join(pieces(job, size))


def texts(count):
    return [
        f"Message {n}. " + "It says something about the weather in a few words. " * 3 for n in range(count)
    ]


def conversation(client, count):
    return [client.message(n % 2 == 0, text) for n, text in enumerate(texts(count))]


def image(megabytes):
    return b"\x89PNG\r\n\x1a\n".ljust(megabytes * 10**6, b"\0")


def functions(count):
    def define(name):
        async def awaited(city: str, days: int = 1) -> str:
            return f"Rain on day {days} in {city}"

        def plain(city: str, days: int = 1) -> str:
            return f"Rain on day {days} in {city}"

        function = plain if BLOCKING else awaited
        function.__name__ = function.__qualname__ = name
        function.__doc__ = "Gets the forecast for a city."
        return function

    return [define(f"tool_{n}") for n in range(count)]


def declaration(function):
    """A function's schema, for contenders that take it ready-made."""
    properties = {"city": {"type": "string"}, "days": {"type": "integer", "default": 1}}
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    return {"name": function.__name__, "description": function.__doc__, "parameters": parameters}


def order_type():
    from pydantic import BaseModel

    class Item(BaseModel):
        name: str
        quantity: int

    class Order(BaseModel):
        customer: str
        items: list[Item]

    return Order
