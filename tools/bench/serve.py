"""Measures the CPU and memory of `modelhook serve` beside LiteLLM's proxy. See docs/serve.md.

Both stand in front of one loopback server that speaks OpenAI's chat completions.
"""

import argparse
import asyncio
import json
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import aiohttp
import psutil
import rig

KEY = "sk-not-a-real-key"
PEER = "litellm-proxy"
PACED_STREAMS, PACED_CHUNKS, PACE = 1000, 50, 0.1
# The prompt, whether it is streamed, and how many calls make one repeat.
JOBS = {"Short call (ms)": ("1 w", False, 100), "1,000-chunk stream (ms)": ("1000 w", True, 5)}


def words(prompt):
    count, word = prompt.split()
    return [f" {word}{n}" for n in range(int(count))]


def completion(text, kind="delta", last=False):
    choice = {
        "index": 0,
        kind: {"role": "assistant", "content": text},
        "finish_reason": "stop" if last else None,
    }
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}} if last else {}
    name = "chat.completion.chunk" if kind == "delta" else "chat.completion"
    return json.dumps({"id": "b", "object": name, "created": 1, "model": "m", "choices": [choice], **usage})


def frames(prompt):
    events = [*map(completion, words(prompt)), completion("", last=True), "[DONE]"]
    pieces = [*(f"data: {each}\n\n" for each in events), ""]
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    return [head.encode(), *(f"{len(each):x}\r\n{each}\r\n".encode() for each in pieces)]


@cache
def at_once(prompt, streamed):
    if streamed:
        return b"".join(frames(prompt))
    body = completion("".join(words(prompt)), "message", last=True)
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


async def provider(all_open, reader, writer):
    """A paced stream waits until all of them are open, so that they really are held at once."""
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
            if not length:
                writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                continue
            body = json.loads(await reader.readexactly(int(length[1])))
            prompt = body["messages"][-1]["content"]
            if "paced" not in prompt:
                writer.write(at_once(prompt, bool(body.get("stream"))))
                continue
            await all_open.wait()
            for each in frames(prompt):
                writer.write(each)
                await asyncio.sleep(PACE)
    except (asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
        writer.close()


def arguments_of(name, folder, upstream, port):
    if name == "modelhook":
        Path(folder, "settings.toml").write_text(f'[servers.up]\nbase_url = "{upstream}"\napi = "chat"\n')
        return [sys.executable, "-m", "modelhook", "serve", "-m", "m=up/m", "--key", KEY, "--port", port]
    model = {"model_name": "m", "litellm_params": {"model": "openai/m", "api_base": upstream, "api_key": KEY}}
    settings = Path(folder, "litellm.yaml")
    settings.write_text(json.dumps({"model_list": [model], "general_settings": {"master_key": KEY}}))
    return [rig.program(PEER, "litellm"), "--config", settings, "--host", "127.0.0.1", "--port", port]


@contextmanager
def started(name, upstream):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with tempfile.TemporaryDirectory() as folder:
        variables = rig.VARIABLES | {"MODELHOOK_HOME": folder}
        command = arguments_of(name, folder, upstream, port)
        with psutil.Popen(command, env=variables, stdout=subprocess.DEVNULL, cwd=folder) as process:
            try:
                yield process, f"http://127.0.0.1:{port}/v1"
            finally:
                process.terminate()


async def ready(http, url):
    async with asyncio.timeout(300):
        while True:
            try:
                async with http.get(f"{url}/models"):
                    return
            except aiohttp.ClientConnectionError:
                await asyncio.sleep(0.5)


async def ask(http, url, prompt, streamed):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}], "stream": streamed}
    async with http.post(f"{url}/chat/completions", json=body) as response:
        text = await response.text()
    if "".join(re.findall(r'"content": ?"([^"]*)"', text)) != "".join(words(prompt)):
        sys.exit(f"{url} gave a wrong reply to {prompt!r}: {text[:500]}")


def family(process):
    return [process, *process.children(recursive=True)]


def cpu_ms(process):
    return sum(sum(each.cpu_times()[:2]) for each in family(process)) * 1000


def megabytes(process):
    return sum(each.memory_info().rss for each in family(process)) / 10**6


async def cost(http, process, url, prompt, streamed, count):
    """Goes on for at least 0.3 s of the server's CPU, since its clock ticks in hundredths."""
    before, calls = cpu_ms(process), 0
    while cpu_ms(process) - before < 300:
        for _ in range(count):
            await ask(http, url, prompt, streamed)
        calls += count
        await asyncio.sleep(0.1)  # for work that follows the reply
    return (cpu_ms(process) - before) / calls


async def compare(http, servers, repeats):
    rows = []
    for title, job in JOBS.items():
        figures = {name: [] for name in servers}
        for _ in range(repeats + 1):  # the first warms up
            for name, server in servers.items():
                figures[name].append(await cost(http, *server, *job))
        rows.append([title, *(statistics.median(each[1:]) for each in figures.values())])
    rows.append(["Memory afterwards (MB)", *(megabytes(process) for process, _ in servers.values())])
    if len(servers) > 1:
        rows = [[*row, row[2] / row[1]] for row in rows]
    rig.print_table("Server CPU and memory", ["", *servers, *["Times less"] * (len(servers) > 1)], rows)


async def hold(http, process, url, rounds):
    rows = []
    for number in range(1, rounds + 1):
        before, start = cpu_ms(process), time.monotonic()
        prompts = [f"{PACED_CHUNKS} paced{number}x{each}x" for each in range(PACED_STREAMS)]
        await asyncio.gather(*(ask(http, url, each, True) for each in prompts))
        rows.append(
            [str(number), time.monotonic() - start, (cpu_ms(process) - before) / 1000, megabytes(process)]
        )
    title = f"{PACED_STREAMS:,} paced streams at once, none lost or mixed"
    rig.print_table(title, ["Round", "Seconds", "CPU seconds", "MB afterwards"], rows)


async def main(names, repeats, rounds):
    all_open = asyncio.Barrier(PACED_STREAMS)
    upstream = await asyncio.start_server(
        lambda *pair: provider(all_open, *pair), "127.0.0.1", 0, backlog=2048
    )
    address = f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}/v1"
    options = {"headers": {"authorization": f"Bearer {KEY}"}, "timeout": aiohttp.ClientTimeout(120)}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(started(name, address)) for name in names}
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), **options) as http:
            for _, url in servers.values():
                await ready(http, url)
            await compare(http, servers, repeats)
            await hold(http, *servers["modelhook"], rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("tools/dev bench serve", description=__doc__)
    parser.add_argument("--alone", action="store_true", help="without LiteLLM")
    parser.add_argument("--repeats", type=int, default=5, help="default: 5")
    parser.add_argument("--rounds", type=int, default=4, help="of paced streams; default: 4")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    if not given.alone:
        if not (rig.HOME / PEER).exists():
            rig.uv("venv", "--python", sys.executable, rig.HOME / PEER)
        rig.uv("pip", "install", "--python", rig.HOME / PEER, "litellm[proxy]")
    asyncio.run(main(["modelhook"] if given.alone else ["modelhook", "LiteLLM"], given.repeats, given.rounds))
