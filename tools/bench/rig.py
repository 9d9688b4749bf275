"""The contenders' environments, the server, and the processes that are measured."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

HERE = Path(__file__).resolve().parent
HOME = user_cache_path("modelhook") / "bench"
SECONDS = 0.3  # of CPU for a job in each repeat: enough to average in a full garbage collection
OURS = {
    "modelhook": ["core", "cli", "gemini", "ollama", "openai", "anthropic"],
    "smallest": ["core", "ollama"],
}
PEERS = {
    "genkit": ["genkit", "genkit-google-genai", "genkit-ollama"],
    "pydantic_ai": ["pydantic-ai-slim[google,openai,anthropic]"],
    "langchain": ["langchain-core", "langchain-google-genai", "langchain-ollama"],
    "litellm": ["litellm"],
    "sdk": ["google-genai", "ollama", "openai", "anthropic"],
    "sdk_aiohttp": ["google-genai[aiohttp]", "openai[aiohttp]", "anthropic[aiohttp]"],
    "httpx": ["httpx", "pydantic"],
    "liter_llm": ["liter-llm", "pydantic"],
    "aimux": ["arcships-aimux", "pydantic"],
}
# A measured process gets these and the server's variables alone: no real key, proxy or tracer reaches it.
VARIABLES = {
    "PATH": os.defpath,
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # reads no .env file
    "PYDANTIC_AI_NO_BANNER": "1",
}


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def install(name):
    """Ours is built afresh from this checkout. A peer keeps its versions until its folder is deleted."""
    if not (HOME / name).exists():
        uv("venv", "--python", sys.executable, HOME / name)
    wanted = PEERS.get(name) or [HERE.parent.parent / "packages" / each for each in OURS[name]]
    again = [f"--reinstall-package=modelhook-{each}".removesuffix("-core") for each in OURS.get(name, ())]
    record = HOME / name / "wanted.txt"
    if again or not record.exists() or record.read_text() != str(wanted):
        uv("pip", "install", "--python", HOME / name, "--exact", "--compile-bytecode", *again, *wanted)
        record.write_text(str(wanted))


def program(environment, name="python"):
    return HOME / environment / "bin" / name


def libraries(environment):
    return next((HOME / environment).glob("lib/python*/site-packages"))


def megabytes(environment):
    files = [each for each in libraries(environment).rglob("*") if each.is_file()]
    return sum(each.stat().st_size for each in files if each.suffix != ".pyc") / 10**6


@contextmanager
def server():
    """Gives each protocol's environment variables."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))  # for 500 streams at once
    with tempfile.TemporaryDirectory() as folder, _piped(sys.executable, HERE / "server.py", folder) as child:
        found = json.loads(child.stdout.readline())
        yield {name: VARIABLES | each | {"BENCH_PROTOCOL": name} for name, each in found.items()}


@contextmanager
def worker(contender, variables, style="async"):
    """Gives a function from a job and its size to CPU milliseconds and peak megabytes."""
    protocol = variables["BENCH_PROTOCOL"]
    own_file = f"{contender.removesuffix('_aiohttp')}_{protocol}"
    client = own_file if (HERE / "clients" / f"{own_file}.py").exists() else contender
    variables = variables | {"BENCH_STYLE": style}
    with _piped(program(contender), HERE / "worker.py", client, env=variables) as child:

        def run(job, size, seconds=SECONDS):
            print(job, size, seconds, file=child.stdin, flush=True)
            line = child.stdout.readline()
            if not line.startswith("result "):
                sys.exit(f"{contender} ({style}) failed the job {job} on {protocol}. {line}")
            return tuple(map(float, line.split()[1:]))

        yield run


def command(arguments, variables, expected="", piped=""):
    """The CPU milliseconds of a whole process, whose output must hold `expected`."""
    before = _children_seconds()
    done = subprocess.run(arguments, env=variables, input=piped, capture_output=True, text=True)
    if done.returncode or expected not in done.stdout:
        sys.exit(f"{' '.join(map(str, arguments)):.200} failed: {done.stderr or done.stdout:.500}")
    return (_children_seconds() - before) * 1000


def _children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _piped(*arguments, env=None):
    return subprocess.Popen(arguments, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def figure(value):
    """Three significant digits, with no exponent."""
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def print_table(title, head, rows):
    print(f"\n### {title}\n")
    for row in [head, ["---"] * len(head), *rows]:
        print(
            "|", " | ".join(each if isinstance(each, str) else figure(each) for each in row), "|", flush=True
        )
