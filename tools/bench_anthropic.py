"""Prints the client's CPU time for warm async calls on the Messages API, beside Anthropic's SDK.

Pydantic AI is timed too where it is installed. The server is a loopback stand-in in another process.
"""

import asyncio
import json
import multiprocessing
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parent.parent / "tests/support"))
from anthropic_standin import StandIn, events, framed, message

NAME = "claude-sonnet-4-6"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
# For each job: the tools, the earlier exchanges, the chunks of a stream, and the calls to time.
JOBS = {
    "Short call": (0, 0, 0, 60),
    "20 tools": (20, 0, 0, 40),
    "200 earlier messages": (0, 100, 0, 15),
    "Stream of 10 chunks": (0, 0, 10, 40),
    "Stream of 1,000 chunks": (0, 0, 1000, 3),
}


class Server(StandIn):
    def answer(self, path, body):
        if not body.get("stream"):
            return 200, "application/json", json.dumps(message("Hello."))
        last = body["messages"][-1]["content"]
        chunks = int(last if isinstance(last, str) else last[0]["text"])
        return 200, "text/event-stream", framed(events(message("word " * chunks), 5))


def serve(addresses):
    server = Server()
    addresses.put(server.url)
    server.serve_forever()


def ours(tools, earlier, chunks):
    import modelhook

    history = [modelhook.Message.user("Question"), modelhook.Message.model("Answer")] * earlier
    declared = [modelhook.Tool(f"tool_{number}", "Does it.", SCHEMA) for number in range(tools)]
    options = {"tools": declared, "messages": history, "config": {"max_output_tokens": 1024}}

    async def call():
        if not chunks:
            return (await modelhook.agenerate(f"anthropic/{NAME}", "0", **options)).text
        async with modelhook.astream(f"anthropic/{NAME}", str(chunks), **options) as stream:
            return "".join([chunk.text async for chunk in stream])

    return call


def sdk(tools, earlier, chunks):
    import anthropic

    messages = anthropic.AsyncAnthropic().messages
    history = [{"role": "user", "content": "Question"}, {"role": "assistant", "content": "Answer"}] * earlier
    declared = [
        {"name": f"tool_{n}", "description": "Does it.", "input_schema": SCHEMA} for n in range(tools)
    ]
    options = {"model": NAME, "max_tokens": 1024, "tools": declared}
    options["messages"] = [*history, {"role": "user", "content": str(chunks)}]

    async def call():
        if not chunks:
            return (await messages.create(**options)).content[0].text
        stream = await messages.create(**options, stream=True)  # its quickest way, which keeps no message
        return "".join([each.delta.text async for each in stream if each.type == "content_block_delta"])

    return call


def framework(tools, earlier, chunks):
    from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, Tool, UserPromptPart

    declared = [Tool.from_schema(dict, f"tool_{number}", "Does it.", SCHEMA) for number in range(tools)]
    agent = Agent(f"anthropic:{NAME}", tools=declared, model_settings={"max_tokens": 1024})
    history = [ModelRequest([UserPromptPart("Question")]), ModelResponse([TextPart("Answer")])] * earlier

    async def call():
        if not chunks:
            return (await agent.run("0", message_history=history)).output
        async with agent.run_stream(str(chunks)) as stream:
            return "".join([each async for each in stream.stream_text(delta=True, debounce_by=None)])

    return call


async def main():
    clients = {"modelhook": ours, "anthropic": sdk}
    clients |= {"Pydantic AI": framework} if find_spec("pydantic_ai") else {}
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


if __name__ == "__main__":
    addresses = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(addresses,), daemon=True).start()
    os.environ |= {"ANTHROPIC_BASE_URL": addresses.get(), "ANTHROPIC_API_KEY": StandIn.key}
    asyncio.run(main())
