"""The jobs and clients that the benchmarks of single protocols share."""

import time
from statistics import median

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
# For each job: the tools, the earlier exchanges, the chunks of a stream, and the calls to time.
JOBS = {
    "Short call": (0, 0, 0, 60),
    "20 tools": (20, 0, 0, 40),
    "200 earlier messages": (0, 100, 0, 15),
    "Stream of 10 chunks": (0, 0, 10, 40),
    "Stream of 1,000 chunks": (0, 0, 1000, 3),
}


def ours(model, tools, earlier, chunks):
    import modelhook

    history = [modelhook.Message.user("Question"), modelhook.Message.model("Answer")] * earlier
    declared = [modelhook.Tool(f"tool_{number}", "Does it.", SCHEMA) for number in range(tools)]
    options = {"tools": declared, "messages": history, "config": {"max_output_tokens": 1024}}

    async def call():
        if not chunks:
            return (await modelhook.agenerate(model, "0", **options)).text
        async with modelhook.astream(model, str(chunks), **options) as stream:
            return "".join([chunk.text async for chunk in stream])

    return call


def framework(model, tools, earlier, chunks):
    from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, Tool, UserPromptPart

    declared = [Tool.from_schema(dict, f"tool_{number}", "Does it.", SCHEMA) for number in range(tools)]
    agent = Agent(model, tools=declared, model_settings={"max_tokens": 1024})
    history = [ModelRequest([UserPromptPart("Question")]), ModelResponse([TextPart("Answer")])] * earlier

    async def call():
        if not chunks:
            return (await agent.run("0", message_history=history)).output
        async with agent.run_stream(str(chunks)) as stream:
            return "".join([each async for each in stream.stream_text(delta=True, debounce_by=None)])

    return call


async def compare(clients):
    """Prints a table. A client is a function of a job's shape, which gives the call to time."""
    print("| CPU ms a call |", " | ".join(clients), "|\n|---" + "|--:" * len(clients) + "|")
    for job, (*shape, count) in JOBS.items():
        times = {make(*shape): [] for make in clients.values()}
        for _ in range(5):
            for call, taken in times.items():
                assert await call() == ("word " * shape[2] or "Hello.")
                start = time.process_time()
                for _ in range(count):
                    await call()
                taken.append((time.process_time() - start) / count * 1000)
        print(f"| {job} |", " | ".join(f"{median(each):.2f}" for each in times.values()), "|")
