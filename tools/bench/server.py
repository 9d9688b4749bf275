"""A loopback server with ready-made replies, in Gemini's, Ollama's and OpenAI's formats.

Each prompt names its job and size, so the server can check that the request holds what the job must send.
It prints its addresses as one line of JSON, and runs until its input closes.
"""

import asyncio
import json
import re
import ssl
import sys
from functools import cache
from pathlib import Path

import certifi
import jobs
import trustme

SHOW = {
    "capabilities": ["completion", "tools", "vision", "embedding"],
    "template": "{{ .System }}{{ .Tools }}{{ .Prompt }}",
    "details": {"family": "qwen3"},
    "model_info": {"general.architecture": "qwen3", "qwen3.context_length": 262144},
}
LOOK_UPS = {
    "/v1beta/models": {
        "models": [{"name": f"models/{jobs.GEMINI}", "supportedGenerationMethods": ["generateContent"]}]
    },
    "/api/show": SHOW,
    "/api/ps": {"models": []},
    "/api/version": {"version": "0.20.0"},
}


def gemini(text, call, last, streamed):
    part = {"text": text}
    if call:
        part = {"functionCall": {"name": call[0], "args": call[1]}, "thoughtSignature": "c2lnbmVk" * 8}
    candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
    return {
        "candidates": [candidate | {"finishReason": "STOP"} if last else candidate],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 5, "totalTokenCount": 14},
        "modelVersion": jobs.GEMINI,
        "responseId": "bench",
    }


def ollama(text, call, last, streamed):
    message = {"role": "assistant", "content": text}
    if call:
        message["tool_calls"] = [{"id": call[2], "function": {"name": call[0], "arguments": call[1]}}]
    reply = {"model": jobs.OLLAMA, "created_at": "2027-01-01T00:00:00Z", "message": message, "done": last}
    return reply | {"done_reason": "stop", "prompt_eval_count": 9, "eval_count": 5} if last else reply


def openai(text, call, last, streamed):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": call[2], "type": "function", "function": function}]
    ending = ("tool_calls" if call else "stop") if last else None
    reply = {
        "id": "bench",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 1798761600,
        "model": jobs.OLLAMA,
        "choices": [{"index": 0, "delta" if streamed else "message": message, "finish_reason": ending}],
    }
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}
    return reply | {"usage": usage} if last else reply


def whole(value, status="200 OK"):
    body = json.dumps(value).encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


@cache
def reply(dialect, streamed, job, size, rounds_done):
    pieces, call = jobs.pieces(job, size), None
    if rounds_done < jobs.shape(job, size).rounds:
        arguments = {"city": "Oslo", "days": rounds_done}
        pieces, call = [""], (f"tool_{rounds_done % 20}", arguments, f"call_{rounds_done}")
    if not streamed:
        return whole(dialect("".join(pieces), call, True, False))
    kind, frame = "text/event-stream", "data: {}\r\n\r\n"
    if dialect is ollama:
        kind, frame = "application/x-ndjson", "{}\n"
    texts = [json.dumps(dialect(each, call, n == len(pieces), True)) for n, each in enumerate(pieces, 1)]
    frames = [*map(frame.format, texts + ["[DONE]"] * (dialect is openai)), ""]
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\n\r\n"
    return (head + "".join(f"{len(each):x}\r\n{each}\r\n" for each in frames)).encode()


@cache
def embeddings(path, count):
    if path == "/api/embed":
        return whole({"model": jobs.OLLAMA, "embeddings": [jobs.VECTOR] * count})
    return whole({"embeddings": [{"values": jobs.VECTOR}] * count})


def missing(body, shape):
    """What the request should hold and does not."""
    if re.findall(rb"Message (\d+)\.", body) != [b"%d" % n for n in range(shape.messages)]:
        return "the messages"
    if len(set(re.findall(rb'"tool_\d+"', body))) != shape.tools:
        return "the tools"
    if min(body.count(b"Gets the forecast"), body.count(b'"days"')) < shape.tools:
        return "the tools' descriptions or parameters"
    if shape.schema and b"quantity" not in body:
        return "the output schema"
    if len(body) < shape.media_bytes * 4 / 3:
        return "the media"
    return None


def answer(path, body):
    if path in LOOK_UPS:
        return whole(LOOK_UPS[path])
    if "embed" in path.lower():
        return embeddings(path, body.count(b"Message "))
    prompt = re.search(rb"Do the job (\w+) of size (\d+)", body)
    if prompt is None:
        return whole({"error": {"message": f"No job in the request to {path}."}}, "404 Not Found")
    job, size = prompt[1].decode(), int(prompt[2])
    if lack := missing(body, jobs.shape(job, size)):
        return whole({"error": {"message": f"The request lacks {lack}."}}, "400 Bad Request")
    flag = re.search(rb'"stream": ?(true|false)', body)
    if path == "/api/chat":
        dialect, streamed = ollama, not flag or flag[1] == b"true"
    elif path == "/v1/chat/completions":
        dialect, streamed = openai, bool(flag) and flag[1] == b"true"
    else:
        dialect, streamed = gemini, path.endswith(":streamGenerateContent")
    return reply(dialect, streamed, job, size, len(set(re.findall(rb"Rain on day \d+", body))))


async def serve(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
            body = await reader.readexactly(int(length[1]) if length else 0)
            writer.write(answer(head.split()[1].decode().partition("?")[0], body))
    except (asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
        writer.close()


async def main(folder):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    bundle = folder / "authorities.pem"  # as long as a real one, since reading it is part of start-up
    bundle.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
    secure = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls, backlog=512)
    plain = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=512)
    host = f"http://127.0.0.1:{plain.sockets[0].getsockname()[1]}"
    variables = {
        "gemini": {
            "GOOGLE_GEMINI_BASE_URL": f"https://127.0.0.1:{secure.sockets[0].getsockname()[1]}",
            "GEMINI_API_KEY": "not-a-real-key",
            "SSL_CERT_FILE": str(bundle),
        },
        "ollama": {"OLLAMA_HOST": host, "OLLAMA_API_BASE": host},
    }
    print(json.dumps(variables), flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
