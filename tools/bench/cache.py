"""What the response cache adds to a call, and what a prompt file takes to render. CPU time, in ms."""

import asyncio
import itertools
import tempfile
import time
from pathlib import Path

import modelhook
import modelhook_prompts
from modelhook import Message, Tool
from modelhook_cache import Cache

HISTORY = [make(f"Message {n}. " * 10) for n in range(500) for make in (Message.user, Message.model)]
JOBS = {
    "short": (1, {}),
    "20 tools": (1, {"tools": [Tool(f"tool_{n}", "Does a thing. " * 10) for n in range(20)]}),
    "1,000 messages": (1, {"messages": HISTORY}),
    "1,000 chunks": (1000, {}),
}
ROUNDS = 40
numbers = itertools.count()


def model_of(chunks):
    async def play(request):
        for _ in range(chunks):
            yield "word "
        yield modelhook.Usage(1, chunks)

    can = modelhook.Capabilities(multiturn=True, tools=True)
    return modelhook.define_model("bench", f"m{chunks}", play, capabilities=can)


def whole(model, prompts, options):
    for prompt in prompts:
        modelhook.generate(model, prompt, **options)


def streamed(model, prompts, options):
    for prompt in prompts:
        with modelhook.stream(model, prompt, **options) as chunks:
            list(chunks)


def awaited(model, prompts, options):
    async def work():
        for prompt in prompts:
            await modelhook.agenerate(model, prompt, **options)

    asyncio.run(work())


def each_ms(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return f"{(time.process_time() - start) * 1000 / ROUNDS:.2f}"


def main():
    with tempfile.TemporaryDirectory() as folder:
        print("| Job | No cache | Memory miss | Memory hit | File miss | File hit |\n" + "|---" * 6 + "|")
        for (job, (chunks, options)), way in itertools.product(JOBS.items(), (whole, awaited, streamed)):
            model, row = model_of(chunks), []
            for middleware in [], [Cache()], [Cache(Path(folder, "cache.db"))]:
                given = options | {"middleware": middleware}
                way(model, ["warm"] * 2, given)
                prompts = [f"Question {next(numbers)}" for _ in range(ROUNDS)]
                row += [each_ms(way, model, prompts, given) for _ in range(1 + len(middleware))]
            print(f"| {job}, {way.__name__} | {' | '.join(row)} |")
        path = Path(folder, "list.prompt")
        path.write_text('{{role "system"}}Be brief.{{role "user"}}{{#each items}}- {{this}}\n{{/each}}')
        file = modelhook_prompts.load(path)
        for size in 1, 100, 1000:
            values = [{"items": ["An item."] * size}] * ROUNDS
            print(f"A prompt file with {size} items: {each_ms(list, map(file.messages, values))}")


if __name__ == "__main__":
    main()
