"""Runs a real Ollama on loopback with the small test models.

It serves until Ctrl-C or, given a command, for as long as that command runs. Its port and model folder are
its own, so an Ollama that you use yourself is left alone.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import ollama
from platformdirs import user_cache_path

CACHE = user_cache_path("modelhook")
URL = os.environ.get("MODELHOOK_TEST_OLLAMA", "http://127.0.0.1:11435")
CHAT = "granite350"  # trained to call tools
WEAK_CHAT, CHAT_WITHOUT_TOOLS, EMBEDDING = "smol360", "smol360-plain", "all-minilm"
GGUF = CACHE / "granite350.gguf"  # CHAT as one file, which llama.cpp can serve too
TEMPLATES = Path(__file__).parent / "ollama"
MODEL_FILES = ["*.json", "*.txt", "*.jinja", "model.safetensors"]


def binary() -> str:
    """The ollama on PATH, or else conda-forge's, installed into the cache."""
    prefix = CACHE / "ollama"
    if found := shutil.which("ollama") or shutil.which("ollama", path=prefix / "bin"):
        return found
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        sys.exit("Install Ollama (https://ollama.com/download), or micromamba to get it from conda-forge.")
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([conda, "create", "-qy", "-p", str(prefix), *channel, "ollama=*=cpu*"], check=True)
    return str(prefix / "bin" / "ollama")


def is_up(url: str) -> bool:
    try:
        with ollama.Client(url, timeout=5, trust_env=False) as client:
            client.ps()
    except ConnectionError:
        return False
    return True


@contextmanager
def serve(url: str = URL) -> Iterator[subprocess.Popen[bytes]]:
    """A running server, with whatever models are in the cache."""
    (CACHE / "models").mkdir(parents=True, exist_ok=True)
    settings = {"OLLAMA_HOST": url, "OLLAMA_MODELS": str(CACHE / "models"), "OLLAMA_NO_CLOUD": "1"}
    with (CACHE / "ollama.log").open("ab") as log:
        server = subprocess.Popen(
            [binary(), "serve"], env=os.environ | settings, stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 60
        while not is_up(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Ollama did not start. See {log.name}.")
            time.sleep(0.1)
        yield server
    finally:
        server.terminate()
        server.wait()
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(server.pid, signal.SIGKILL)  # model runners that outlived a killed server


def create_models(client: ollama.Client) -> None:
    have = {(each.model or "").removesuffix(":latest") for each in client.list().models}
    if EMBEDDING not in have:
        client.create(EMBEDDING, files=upload(client, "sentence-transformers/all-MiniLM-L6-v2"))
    # Half the cores: generation crawls when its threads compete with the tests.
    threads = {"num_thread": max(1, (os.cpu_count() or 2) // 2)}
    if CHAT not in have or not GGUF.exists():
        import ollama_granite

        folder = download("ibm-granite/granite-4.0-350m")
        ollama_granite.convert(folder, GGUF)
        template = ollama_granite.template(folder, (TEMPLATES / "granite.tmpl").read_text())
        files = {GGUF.name: client.create_blob(GGUF)}
        client.create(CHAT, files=files, template=template, parameters={"temperature": 0, **threads})
    if WEAK_CHAT not in have:
        files = upload(client, "HuggingFaceTB/SmolLM2-360M-Instruct")
        template = (TEMPLATES / "tools.tmpl").read_text()
        client.create(
            WEAK_CHAT, files=files, template=template, parameters={"stop": ["<|im_end|>"], **threads}
        )
    if CHAT_WITHOUT_TOOLS not in have:
        client.create(CHAT_WITHOUT_TOOLS, from_=WEAK_CHAT, template=(TEMPLATES / "plain.tmpl").read_text())


def download(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    print(f"Importing {repository}", flush=True)
    return Path(snapshot_download(repository, allow_patterns=MODEL_FILES, ignore_patterns=["onnx/*"]))


def upload(client: ollama.Client, repository: str) -> dict[str, str]:
    folder = download(repository)
    files = [path for pattern in MODEL_FILES for path in folder.rglob(pattern)]
    return {path.relative_to(folder).as_posix(): client.create_blob(path) for path in files}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev ollama", description=__doc__)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    command = parser.parse_args().command
    if is_up(URL):
        sys.exit(
            f"A server already answers at {URL}. Stop it, or set MODELHOOK_TEST_OLLAMA to another address."
        )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with serve() as server:
        with ollama.Client(URL, trust_env=False) as client:
            create_models(client)
        names = f"{CHAT}, {WEAK_CHAT}, {CHAT_WITHOUT_TOOLS} and {EMBEDDING}"
        print(f"Ollama serves {names} at OLLAMA_HOST={URL}", flush=True)
        with suppress(KeyboardInterrupt):
            return subprocess.call(command) if command else server.wait()
    return 130


if __name__ == "__main__":
    sys.exit(main())
