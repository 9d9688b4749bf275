"""Runs an app of modelhook-serve on loopback, and reads its UI message stream as the AI SDK does."""

import json
import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import openai
import uvicorn

from modelhook_serve import create_app

KEY = "test-key-4f9a"


def until(condition):
    """Waits for what another thread or process brings about."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Site:
    def __init__(self, url, http, key=KEY):
        self.url, self.http = url, http
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http)

    def post(self, path, headers=None, **body):
        return self.http.post(path, json=body, headers=headers)

    def chat(self, text="Hi", headers=None, **body):
        body = {"messages": [{"role": "user", "content": text}]} | body
        return self.post("/v1/chat/completions", headers, **body)


@contextmanager
def site_at(url, key=KEY):
    headers = {"authorization": f"Bearer {key}"}
    with httpx2.Client(base_url=url, headers=headers, timeout=200, verify=False, trust_env=False) as http:
        yield Site(url, http, key)


@contextmanager
def running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", loop="asyncio", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with site_at(f"http://127.0.0.1:{listener.getsockname()[1]}") as site:
                yield site
        finally:
            until(lambda: server.started or not thread.is_alive())
            server.should_exit = True
            thread.join()


def serving(models, **options):
    return running(create_app(models, **{"key": KEY} | options))


def events(response):
    assert response.status_code == 200, response.text
    lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


class UiChat:
    """A conversation as `useChat` keeps it."""

    def __init__(self, site, path="/api/chat", **body):
        self.site, self.path, self.body, self.messages = site, path, body, []

    def say(self, text):
        self.messages.append({"id": "u", "role": "user", "parts": [{"type": "text", "text": text}]})
        return self.send()

    def post(self, headers=None):
        return self.site.post(self.path, headers, id="chat", messages=self.messages, **self.body)

    def send(self):
        self.events = events(self.post())
        if self.messages[-1]["role"] != "assistant":
            self.messages.append({"role": "assistant", "parts": []})
        for event in self.events:
            self._apply(self.messages[-1], event)
        return self.messages[-1]

    def tools(self, state=None):
        parts = self.messages[-1]["parts"]
        return [each for each in parts if "toolCallId" in each and state in (None, each["state"])]

    def answer(self, part, approved, **more):
        part["state"] = "approval-responded"
        part["approval"] |= {"approved": approved, **more}

    @property
    def text(self):
        return "".join(each["text"] for each in self.messages[-1]["parts"] if each["type"] == "text")

    def _apply(self, message, event):
        kind, parts = event["type"], message["parts"]
        tool = next((each for each in parts if each.get("toolCallId", 0) == event.get("toolCallId")), None)
        if kind == "start":
            message["id"] = event["messageId"]
        elif kind in ("start-step", "text-start", "reasoning-start"):
            parts.append({"type": "step-start"} if kind == "start-step" else {"type": kind[:-6], "text": ""})
        elif kind.endswith("-delta"):
            parts[-1]["text"] += event["delta"]
        elif kind == "tool-input-available":
            called = {"type": f"tool-{event['toolName']}", "state": "input-available"}
            parts.append(event | called | {"callProviderMetadata": event.get("providerMetadata")})
        elif kind == "tool-approval-request":
            tool |= {"state": "approval-requested", "approval": {"id": event["approvalId"]}}
        elif kind.startswith("tool-output"):
            tool |= event | {"type": tool["type"], "state": kind.removeprefix("tool-")}
        elif kind.startswith(("source", "data", "file")):
            parts.append(event)
