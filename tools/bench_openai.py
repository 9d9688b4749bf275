"""Prints the client's CPU time for warm async calls in both of OpenAI's protocols, beside its SDK.

Pydantic AI is timed too where it is installed. The server is a loopback stand-in in another process.
"""

import asyncio
import json
import multiprocessing
import os
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

from bench_protocol import SCHEMA, compare, framework, ours

NAME = "gpt-5.5"


def completion(text, words):
    about = {"id": "c", "created": 1, "model": NAME, "object": "chat.completion"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not words:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return about | {"choices": [choice], "usage": usage}
    about["object"] += ".chunk"
    choices = [{"delta": {"content": each}} for each in words] + [{"delta": {}, "finish_reason": "stop"}]
    return [about | {"choices": [{"index": 0, **each}], "usage": None} for each in choices] + [
        about | {"choices": [], "usage": usage}
    ]


def response(text, words):
    block = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [block]}
    whole = {"id": "r", "created_at": 1, "model": NAME, "object": "response", "status": "completed"}
    whole |= {"output": [item], "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
    if not words:
        return whole
    place = {"item_id": "m", "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        *({"type": "response.output_text.delta", "delta": each, "logprobs": [], **place} for each in words),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return [each | {"sequence_number": number} for number, each in enumerate(events)]


@cache
def reply(make, chunks):
    if not chunks:
        return json.dumps(make("Hello.", [])).encode()
    return "".join(
        f"data: {json.dumps(each)}\n\n" for each in make("word " * chunks, ["word "] * chunks)
    ).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        chunks = int((body.get("input") or body["messages"])[-1]["content"])
        data = reply(response if "input" in body else completion, chunks)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if chunks else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def serve(addresses):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    addresses.put(f"http://127.0.0.1:{server.server_port}/v1")
    server.serve_forever()


def sdk(api, tools, earlier, chunks):
    import openai

    client = openai.AsyncOpenAI()
    messages = [{"role": "user", "content": "Question"}, {"role": "assistant", "content": "Answer"}] * earlier
    messages.append({"role": "user", "content": str(chunks)})
    functions = [{"name": f"tool_{n}", "description": "Does it.", "parameters": SCHEMA} for n in range(tools)]

    async def chat():
        declared = [{"type": "function", "function": each} for each in functions]
        got = await client.chat.completions.create(
            model=NAME, messages=messages, tools=declared, stream=chunks > 0
        )
        if not chunks:
            return got.choices[0].message.content
        return "".join([each.choices[0].delta.content or "" async for each in got if each.choices])

    async def responses():
        declared = [{"type": "function", "strict": False, **each} for each in functions]
        got = await client.responses.create(model=NAME, input=messages, tools=declared, stream=chunks > 0)
        if not chunks:
            return got.output_text
        return "".join([each.delta async for each in got if each.type == "response.output_text.delta"])

    return chat if api == "chat" else responses


async def main():
    for api in "responses", "chat":
        os.environ["MODELHOOK_OPENAI_API"] = api
        clients = {"modelhook": partial(ours, f"openai/{NAME}"), "openai": partial(sdk, api)}
        if find_spec("pydantic_ai"):
            clients["Pydantic AI"] = partial(framework, f"openai-{api}:{NAME}")
        print(f"\n{api}")
        await compare(clients)


if __name__ == "__main__":
    addresses = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(addresses,), daemon=True).start()
    os.environ |= {"OPENAI_BASE_URL": addresses.get(), "OPENAI_API_KEY": "stand-in"}
    asyncio.run(main())
