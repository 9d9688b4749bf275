"""The HTTP server: keep-alive, a thread for each connection, and a prompt stop."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

from .wire import Request, encode


class Server:
    def __init__(self, respond):
        self.respond = respond
        self.connections = {}
        self._stopping = False
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self):
        self._stopping = True
        with socket.create_connection(self._listener.getsockname()):  # wakes accept()
            self._acceptor.join()
        self._listener.close()
        for connection, thread in self.connections.items():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join(timeout=1)  # a scripted reply may still be blocked
            connection.close()

    def _accept(self):
        while True:
            connection, address = self._listener.accept()
            if self._stopping:
                connection.close()
                return
            thread = threading.Thread(target=self._serve, args=(connection, address), daemon=True)
            self.connections[connection] = thread
            thread.start()

    def _serve(self, connection, address):
        with connection, contextlib.suppress(OSError):  # a client may hang up at any time
            Handler(connection, address, self)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def exchange(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), headers, self.read())
        request.raw_path = url.path
        self.send(self.server.respond(request))

    do_GET = do_POST = do_PATCH = do_DELETE = exchange

    def read(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def send(self, response):
        self.send_response(response.status)
        defaults = {"Content-Type": "application/json; charset=UTF-8", "Transfer-Encoding": "chunked"}
        for name, value in (defaults | {k.title(): v for k, v in response.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()
        body = encode(response.body)
        for chunk in filter(None, [body] if isinstance(body, bytes) else body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if response.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass
