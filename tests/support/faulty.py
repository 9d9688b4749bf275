"""A loopback server that answers as a provider would, or fails in a chosen way.

An action is a function of the handler. Each generation request takes the next one from `server.actions`, or
else `server.default`, which repeats the prompt.
"""

import json
import socket
import struct
import sys
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wires import OLLAMA_SHOW, WIRES


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        is_json = self.raw.startswith((b"{", b"["))
        self.json = json.loads(self.raw) if is_json else {}
        if self.path.endswith(("/api/show", "/api/ps", "/api/tags")):
            return self.answer(200, json.dumps(OLLAMA_SHOW | {"models": []}).encode())
        name = "gemini" if "/models/" in self.path else "ollama" if "/api/" in self.path else "openai"
        self.wire = WIRES[name]
        self.streamed = "alt=sse" in self.path or self.json.get("stream", name == "ollama")
        self.server.requests.append(self)
        (self.server.actions.popleft() if self.server.actions else self.server.default)(self)

    do_GET = do_DELETE = do_POST

    def body(self, pieces):
        return self.wire.body(pieces, self.streamed)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def answer(self, status, body, headers=None):
        self.start(status, {"content-length": len(body), **(headers or {})})
        self.wfile.write(body)

    def chunks(self, pieces, *, end=True):
        self.start(200, {"transfer-encoding": "chunked"})
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if end:
            self.wfile.write(b"0\r\n\r\n")

    def reset(self):
        linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.close_connection = True

    def stall(self):
        """Waits until the client hangs up."""
        self.server.stalling.set()
        try:
            self.rfile.read(1)
        finally:
            self.close_connection = True
            self.server.hung_up.set()

    def log_message(self, *_):
        pass


class FaultyServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.actions = deque()
        self.default = echo
        self.requests = deque(maxlen=1000)
        self.stalling, self.hung_up = threading.Event(), threading.Event()
        self.connections = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.drop_connections()
        self.server_close()

    def drop_connections(self):
        for each in list(self.connections):
            try:
                each.shutdown(socket.SHUT_RDWR)
            except OSError:
                continue

    def process_request(self, request, address):
        self.connections.add(request)
        super().process_request(request, address)

    def shutdown_request(self, request):
        self.connections.discard(request)
        request.close()  # with no orderly shutdown first, so that a reset is one

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)


def echo(handler):
    prompt = handler.wire.prompt(handler.json)
    handler.answer(200, handler.body([prompt[:3], prompt[3:]]))


def say(*pieces):
    return lambda handler: handler.answer(200, handler.body(pieces))


def status(code, body=b'{"error": {"message": "Try later."}}', headers=None):
    return lambda handler: handler.answer(code, body, headers)


def reset(handler):
    handler.reset()


def stall(handler):
    handler.stall()


def half_then(ending):
    """Sends the text "Half" (of a whole reply, half the bytes) and then does `ending`."""

    def action(handler):
        body = handler.body(["Half", " lost"])
        cut = body.index(b"\n", body.index(b"Half")) + 3 if handler.streamed else len(body) // 2
        handler.chunks([body[:cut]], end=False)
        ending(handler)

    return action
