"""Small web sites on loopback, and Chromium to visit them with."""

import threading
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import modelhook


class Site(ThreadingHTTPServer):
    """Serves `pages` by path. A page is HTML, (status, headers, body), or a function that gives either."""

    def __init__(self, pages=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages = dict(pages or {})
        self.port = self.server_address[1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        self.connections = 0
        self.paths = []
        self.posts = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def handle_error(self, request, address):
        """A browser may hang up at any time."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        self.server.paths.append(path)
        page = self.server.pages.get(path, "")
        page = page() if callable(page) else page
        status, headers, body = (200, {}, f"<!doctype html>{page}") if isinstance(page, str) else page
        self.send_response(status)
        for name, value in ({"Content-Type": "text/html; charset=utf-8"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        is_form = "urlencoded" in self.headers.get("Content-Type", "")
        self.server.posts.append((self.path, dict(parse_qsl(body)) if is_form else body))
        self.do_GET()

    def log_message(self, *args):
        pass


def at(x, y, width=100, height=40):
    """A style attribute that centres an element on a pixel."""
    box = f"left:{x - width // 2}px;top:{y - height // 2}px;width:{width}px;height:{height}px"
    return f'style="position:absolute;box-sizing:border-box;margin:0;{box}"'


@cache
def _missing_chromium():
    from playwright.async_api import async_playwright

    from modelhook_browser._chromium import find

    async def look():
        async with async_playwright() as playwright:
            return playwright.chromium.executable_path

    with suppress(modelhook.ConfigError):
        find(None, "")
        return None  # without starting Playwright to ask for its own
    try:
        find(None, modelhook.run_sync(look()))
    except modelhook.ConfigError as error:
        return str(error)


def need_chromium(absent):
    if reason := _missing_chromium():
        absent(reason)
