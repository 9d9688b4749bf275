"""Runs llama.cpp's server on loopback, with the model that `tools/dev ollama` converted."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx2


@contextmanager
def serve(program, model):
    """Gives the root URL of a running server, which answers to any model name."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --jinja --threads 1 --parallel 1 --ctx-size 2048 --temp 0"
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([program, "--model", model, *options.split()], stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_up(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start: {log.read()[-2000:]!r}")
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def _is_up(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    return False
