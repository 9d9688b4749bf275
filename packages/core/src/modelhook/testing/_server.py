"""The ways in which providers fail: a loopback server, and a stream that ends early."""

import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Literal
from unittest.mock import patch

from ..http import Response

Failure = int | Literal["drop", "garbage", "silence"]

PATIENCE_SECONDS = 3


class FailingServer(HTTPServer):
    def __init__(self, failure: Failure) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.failure = failure
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths: list[str] = []
        self.asked = threading.Event()
        self.kept_waiting = False
        """Whether a client held its connection open for the whole of a silence."""

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # HTTPServer's own also asks DNS, which can take seconds
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    server: FailingServer
    timeout = PATIENCE_SECONDS

    def do_POST(self) -> None:
        failure = self.server.failure
        self.server.paths.append(self.path)
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.asked.set()
        with suppress(ConnectionError):
            if failure == "silence":
                try:
                    self.rfile.read()
                except TimeoutError:
                    self.server.kept_waiting = True
            elif failure == "garbage":
                self._answer(200, "<html>Sign in to use this network</html>")
            elif failure != "drop":  # real servers quote a key that they refuse, too
                quoted = " ".join(self.headers.values())
                self._answer(failure, json.dumps({"error": {"code": failure, "message": f"No: {quoted}"}}))

    do_GET = do_POST

    def _answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def failing_server(failure: Failure) -> Iterator[FailingServer]:
    with FailingServer(failure) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def halved_streams() -> Iterator[list[Any]]:
    """Ends each stream that `modelhook.http` reads halfway, with no error. Gives the values held back."""
    lost: list[Any] = []

    def halved(read: Callable[..., AsyncIterator[Any]]) -> Callable[..., AsyncIterator[Any]]:
        async def first_half(response: Response, **options: Any) -> AsyncIterator[Any]:
            values = [value async for value in read(response, **options)]
            half = max(len(values) // 2, 1)
            lost.extend(values[half:])
            for value in values[:half]:
                yield value

        return first_half

    with patch.multiple(Response, lines=halved(Response.lines), events=halved(Response.events)):
        yield lost
