"""A scripted stand-in for the Ollama server."""

import json
import threading
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import click
import ollama
import pytest
from click.testing import CliRunner

import modelhook
from modelhook_ollama import _server


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.server.sent[self.path].append(body)
        self.server.headers = self.headers
        status, lines = self.server.respond(self.path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write("\n".join(map(json.dumps, lines)).encode())

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """Answers a path with its next scripted answer. Only /api/show and /api/chat have a default."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.show = {
            "capabilities": ["completion", "tools"],
            "model_info": {"general.architecture": "test", "test.context_length": 20000},
        }
        self.test_answer = ["238"], {}
        """What the model says to the question that shows whether it reasons in its text."""
        self.sent = defaultdict(list)
        self._answers = defaultdict(deque)

    @property
    def chats(self):
        return self.sent["/api/chat"]

    def answer(self, path, *lines, status=200):
        self._answers[path].append(lambda body: (status, lines))

    def fail(self, status, error, path="/api/chat"):
        self.answer(path, {"error": error}, status=status)

    def say(self, *pieces, **ending):
        """Scripts a chat reply. A piece is text, or the fields of a message."""
        self._answers["/api/chat"].append(lambda body: (200, _reply(body, pieces, ending)))

    def respond(self, path, body):
        if "14 times 17" in str(body):
            return 200, _reply(body, *self.test_answer)
        if self._answers[path]:
            return self._answers[path].popleft()(body)
        if path == "/api/chat":
            return 200, _reply(body, ["Hello"], {})
        return (200, [self.show]) if path == "/api/show" else (404, ["404 page not found"])


def _reply(body, pieces, ending):
    messages = [{"content": each} if isinstance(each, str) else {"content": "", **each} for each in pieces]
    last = {"content": ""}
    while messages and not body["stream"]:
        for key, value in messages.pop(0).items():
            last[key] = last[key] + value if key in last else value
    lines = [{"message": {"role": "assistant", **each}, "done": False} for each in [*messages, last]]
    lines[-1] |= {"done": True, "done_reason": "stop", "prompt_eval_count": 7, "eval_count": 3, **ending}
    for line in lines:
        ollama.ChatResponse(**line)
    return lines


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(_server, "_known", {})


@pytest.fixture
def server(monkeypatch):
    with StandIn() as standin:
        threading.Thread(target=standin.serve_forever, args=(0.005,), daemon=True).start()
        monkeypatch.setenv("OLLAMA_HOST", standin.url)
        yield standin
        standin.shutdown()


@pytest.fixture
def command():
    """Runs `modelhook ollama ...`, and raises its errors."""

    def run(*arguments, registry=None, env=None):
        group = click.Group()
        (registry or modelhook.Registry()).call_hook("ollama", "register_commands", group=group)
        return CliRunner(env=env).invoke(group, list(map(str, arguments)), catch_exceptions=False)

    return run
