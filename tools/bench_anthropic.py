"""Prints the client's CPU time for warm async calls on the Messages API, beside Anthropic's SDK.

Pydantic AI is timed too where it is installed. The server is a loopback stand-in in another process.
"""

import asyncio
import json
import multiprocessing
import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from bench_protocol import SCHEMA, compare, framework, ours

sys.path.append(str(Path(__file__).parent.parent / "tests/support"))
from anthropic_standin import StandIn, events, framed, message

NAME = "claude-sonnet-4-6"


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


async def main():
    clients = {"modelhook": partial(ours, f"anthropic/{NAME}"), "anthropic": sdk}
    if find_spec("pydantic_ai"):
        clients["Pydantic AI"] = partial(framework, f"anthropic:{NAME}")
    await compare(clients)


if __name__ == "__main__":
    addresses = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(addresses,), daemon=True).start()
    os.environ |= {"ANTHROPIC_BASE_URL": addresses.get(), "ANTHROPIC_API_KEY": StandIn.key}
    asyncio.run(main())
