"""`modelhook serve`."""

import json
import os
import socket
import sys
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import click
from starlette.applications import Starlette

from modelhook import Budget, ConfigError
from modelhook_cli import settings
from modelhook_cli.flags import WithToolsets, approved_names, config_of, tools_of

from ._app import create_app, new_key
from ._call.served import ServedModel
from ._call.store import store_at
from ._web.fields import MAX_BODY

_FLAGS = "MODELHOOK_SERVE_FLAGS"  # how the workers get them
_KEY, _HISTORY_KEY = "MODELHOOK_SERVE_KEY", "MODELHOOK_HISTORY_KEY"
_COUNT, _AMOUNT = click.IntRange(1), click.FloatRange(0, min_open=True)


@click.command(cls=WithToolsets)
@click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    metavar="[NAME=]MODEL",
    help="A model to serve. Repeat it for more. Default: the settings model and embed_model.",
)
@click.option("-s", "--system", help="The system prompt.")
@click.option("-T", "--tool", "tools", multiple=True, help="A tool's name, FILE.py, or FILE.py:FUNCTION.")
@click.option("--approve", multiple=True, metavar="NAME", help="Run this tool without asking.")
@click.option(
    "-o", "--option", "options", nargs=2, multiple=True, metavar="KEY VALUE", help="A model option."
)
@click.option("--use", multiple=True, metavar="NAME", help="Turn on this middleware or observer.")
@click.option("--timeout", type=_AMOUNT, metavar="SECONDS", help="The time limit for one call.")
@click.option("--max-turns", type=_COUNT, metavar="N", help="The limit on tool turns: 20.")
@click.option("--budget", type=_AMOUNT, metavar="DOLLARS", help="What each model may cost in a day.")
@click.option("--budget-tokens", type=_COUNT, metavar="N", help="The tokens that each may spend in a day.")
@click.option("--budget-requests", type=_COUNT, metavar="N", help="The requests that each may make in a day.")
@click.option("--host", default="127.0.0.1", help="The address to listen on: 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="8000, or 0 for any.")
@click.option("--key", envvar=_KEY, help=f"What clients must send. Default: ${_KEY}, or a new one.")
@click.option(
    "--history-key",
    envvar=_HISTORY_KEY,
    help=f"What opens the history. Default: ${_HISTORY_KEY}, or a new one.",
)
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that this server is reached by.")
@click.option("--allow-origin", multiple=True, metavar="URL", help="A site whose pages may call it.")
@click.option("--workers", type=_COUNT, default=1, metavar="N", help="The number of processes: 1.")
@click.option("--store", metavar="FILE|URL", help="The SQLite file or PostgreSQL URL that workers share.")
@click.option(
    "--max-body", type=_COUNT, default=MAX_BODY, metavar="BYTES", help="The largest request: 32 MiB."
)
@click.option(
    "--max-requests", type=_COUNT, default=2000, metavar="N", help="Requests at once a worker: 2000."
)
def serve(**flags: Any) -> None:
    """Serve models with their tools, to OpenAI's clients and the AI SDK."""
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    made = {name: new_key() for name in ("key", "history_key") if flags[name] is None}
    flags |= made
    app = _app_of(flags)  # also with several workers, so that a mistake is told once
    store_at(flags["store"]).records.get("serve")  # a database that cannot be reached is told of now
    _allow_more_files()
    with _listen(flags["host"], flags["port"]) as listener:
        _announce(listener, made)
        several = flags["workers"] > 1
        config = uvicorn.Config(
            f"{__name__}:worker_app" if several else app,
            factory=several,
            workers=flags["workers"],
            log_level="warning",
            access_log=False,
            server_header=False,
            http=f"{__package__}._web.protocol:Limited",
            ws="none",
            timeout_keep_alive=75,  # longer than clients and proxies wait, so that they close first
            timeout_graceful_shutdown=10,
            timeout_worker_healthcheck=60,
        )
        with suppress(KeyboardInterrupt):
            if several:
                os.environ[_FLAGS] = json.dumps(flags)
                Multiprocess(config, sockets=[listener]).run()
            else:
                uvicorn.Server(config).run([listener])


def worker_app() -> Starlette:
    return _app_of(json.loads(os.environ.pop(_FLAGS)))


def _app_of(flags: dict[str, Any]) -> Starlette:
    stored = settings.load()
    stored.apply(use=flags["use"])
    tools = tools_of(flags["tools"], flags["toolsets"])
    limits = {
        "dollars": flags["budget"],
        "tokens": flags["budget_tokens"],
        "requests": flags["budget_requests"],
    }
    options: dict[str, Any] = {name: flags[name] for name in ("system", "timeout", "max_turns")}
    options |= {"tools": tools, "budget": Budget(**limits) if any(limits.values()) else None}
    approved = approved_names(flags["approve"], flags["tools"])
    embedder = os.environ.get("MODELHOOK_EMBED_MODEL") or stored.embed_model
    models = {}
    for each in flags["models"] or ["", *filter(None, [embedder])]:
        name, _, target = each.rpartition("=")
        model = stored.find_model(target)
        if (name := name or target or model.id) in models:
            raise ConfigError(f"Two models are served as {name!r}. Name one with -m NAME=MODEL.")
        config = stored.options_for(model)
        if model.generate is not None:
            config |= config_of(model.config_type, flags["options"])
        models[name] = ServedModel(model, config=config, approved=approved, **options)
    return create_app(
        models,
        hosts=[*flags["allow_host"], *filter(None, [flags["host"]])],
        origins=flags["allow_origin"],
        **{name: flags[name] for name in ("key", "store", "max_body", "max_requests", "history_key")},
    )


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. Try --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.set_inheritable(True)
    return listener


def _announce(listener: socket.socket, made: dict[str, str]) -> None:
    """A key that the user gave is not printed. In a link, a fragment stays out of every log."""
    host, port, *_ = listener.getsockname()
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    url = f"http://{shown}:{port}"
    keys = "&".join(f"{name.removesuffix('_key')}={key}" for name, key in made.items())
    lines = [f"Serving at {url}/{keys and '#'}{keys}", f"Base URL for OpenAI's clients: {url}/v1"]
    if "key" in made:
        lines.append(f"Key: {made['key']}")
    if not ip_address(host).is_loopback:
        lines.append("Other machines can connect, and nothing is encrypted. Put a proxy with TLS in front.")
    click.echo("\n".join(lines))


def _allow_more_files() -> None:
    """A stream holds two sockets, and many systems start at 1,024 or fewer."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard if 0 < hard < 10240 else 10240), hard))
