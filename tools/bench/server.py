"""A loopback server with ready-made replies, in five protocols.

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
import protocols
import trustme

PACE_SECONDS = 0.05
PATHS = {
    "/api/chat": protocols.ollama,
    "/v1/chat/completions": protocols.chat,
    "/v1/responses": protocols.responses,
    "/v1/messages": protocols.anthropic,
}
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


def whole(value, status="200 OK"):
    body = json.dumps(value).encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return [head.encode() + body]


@cache
def reply(protocol, streamed, job, size, rounds_done):
    pieces, call = jobs.pieces(job, size), None
    if rounds_done < jobs.shape(job, size).rounds:
        arguments = {"city": "Oslo", "days": rounds_done}
        pieces, call = [""], (f"tool_{rounds_done % 20}", arguments, f"call_{rounds_done}")
    if not streamed:
        return whole(protocol("".join(pieces), call, True))
    kind, frames = protocols.frames(protocol, pieces, call)
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\n\r\n"
    packets = [head, *(f"{len(each):x}\r\n{each}\r\n" for each in frames)]
    packets[-1] += "0\r\n\r\n"
    return [each.encode() for each in packets] if job == "paced" else ["".join(packets).encode()]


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
    """The packets to send."""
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
    protocol = PATHS.get(path, protocols.gemini)
    streamed = flag[1] == b"true" if flag else path == "/api/chat" or path.endswith(":streamGenerateContent")
    return reply(protocol, streamed, job, size, len(set(re.findall(rb"Rain on day \d+", body))))


async def serve(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
            body = await reader.readexactly(int(length[1]) if length else 0)
            first, *later = answer(head.split()[1].decode().partition("?")[0], body)
            writer.write(first)
            for packet in later:
                await asyncio.sleep(PACE_SECONDS)
                writer.write(packet)
    except (asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
        writer.close()


async def main(folder):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    bundle = folder / "authorities.pem"  # as long as a real one, since reading it is part of start-up
    bundle.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
    secure = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls, backlog=1024)
    plain = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    http = f"http://127.0.0.1:{plain.sockets[0].getsockname()[1]}"
    https = f"https://127.0.0.1:{secure.sockets[0].getsockname()[1]}"

    def at(url, name, **others):
        trusted = {"SSL_CERT_FILE": str(bundle)} if url.startswith("https") else {}
        return {"BENCH_URL": url, name: url, **trusted, **others}

    def openai(url, api):
        return at(f"{url}/v1", "OPENAI_BASE_URL", OPENAI_API_KEY=jobs.KEY, MODELHOOK_OPENAI_API=api)

    variables = {
        "gemini": at(https, "GOOGLE_GEMINI_BASE_URL", GEMINI_API_KEY=jobs.KEY),
        "ollama": at(http, "OLLAMA_HOST", OLLAMA_API_BASE=http),
        "chat": openai(http, "chat"),
        "responses": openai(https, "responses"),
        "anthropic": at(https, "ANTHROPIC_BASE_URL", ANTHROPIC_API_KEY=jobs.KEY),
    }
    print(json.dumps(variables), flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
