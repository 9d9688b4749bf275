"""Requests to the server, its errors, and what it says of a model."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from modelhook import (
    AuthError,
    ContextLengthError,
    MalformedReplyError,
    ModelhookError,
    NetworkError,
    NotFoundError,
    ProviderError,
    UnsupportedError,
    http,
)

from ._config import Config
from ._known import Known

_BAD_CALL = r"(pars\w+|invalid) .{0,20}tool.?call|tool.?call pars\w+|XML syntax error"
_LASTING = r"invalid JSON schema|more system memory|unknown format|unable to load model|manifest"


@asynccontextmanager
async def request(
    config: Config, path: str, body: Any = None, method: str | None = None
) -> AsyncIterator[http.Response]:
    """A request whose errors say what to do. Reading is inside it, since a stream may end in an error."""
    key = config.api_key
    headers = {"authorization": f"Bearer {key}"} if key and _is_private(config.host) else {}
    headers.update((name.lower(), value) for name, value in config.headers.items())
    secret = headers.get("authorization", "").rpartition(" ")[2]
    try:
        async with http.request(
            config.host + path, body, method=method, headers=headers, secret=secret, client=config.http_client
        ) as response:
            yield response
    except ProviderError as error:
        raise _explained(error, config, path, body["model"] if isinstance(body, dict) else "") from None


def _is_private(url: str) -> bool:
    return url.startswith("https://") or http.is_loopback(url)


async def fetch(config: Config, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
    """The JSON object that the server answers with."""
    async with request(config, path, body) as response:
        answer: dict[str, Any] = await response.json(exact=False)
        if answer.get("error"):
            raise reported(answer)
        return answer


def reported(line: dict[str, Any]) -> ProviderError:
    """The error that came in place of a reply, after a status of 200."""
    return http.status_error(line.get("status") or 500, line, "Ollama")


def _explained(error: ProviderError, config: Config, path: str, model: str) -> ModelhookError:
    said = str(error).rstrip(".")
    hint = None
    if isinstance(error, NetworkError):
        if said.startswith("Cannot connect"):
            hint = "Start Ollama with `ollama serve`, or set OLLAMA_HOST to where it runs."
    elif isinstance(error, AuthError):
        hint = "Run `ollama signin` or set OLLAMA_API_KEY. Over plain HTTP, give Config(headers=) instead."
    elif isinstance(error, NotFoundError):
        forget(config, model)
        if not (isinstance(error.body, dict) and "model" in said):
            hint = "Check that OLLAMA_HOST is Ollama's root address."
        elif path != "/api/delete":
            hint = f"Run `ollama pull {model}`."
    elif error.status == 500 and re.search(_BAD_CALL, said, re.IGNORECASE):
        return MalformedReplyError(f"{said}.", reason="malformed_tool_call")
    elif http.is_overflow(error):
        return ContextLengthError(f"{said}.", status=error.status, body=error.body)
    elif re.search("does not support|no longer supported", said):
        forget(config, model)
        return UnsupportedError(f"{said}.")
    elif re.search(_LASTING, said):
        error.retryable = False
    if hint:
        error.args = (f"{said}. {hint}",)
    return error


_known: dict[tuple[str, str, int], Known] = {}
_asking: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


def _key(config: Config, model: str) -> tuple[str, str, int]:
    return config.host, plain_name(model), id(config.http_client)


def plain_name(model: str) -> str:
    return model.lower().removesuffix(":latest")


def forget(config: Config, model: str) -> None:
    _known.pop(_key(config, model), None)


def one_at_a_time(config: Config, model: str) -> asyncio.Lock:
    """For what is asked once about a model, however many calls begin together."""
    return _asking.setdefault((asyncio.get_running_loop(), _key(config, model)), asyncio.Lock())


def recall(config: Config, model: str) -> Known | None:
    return _known.get(_key(config, model))


async def describe(config: Config, model: str) -> Known:
    if known := recall(config, model):
        return known
    async with one_at_a_time(config, model):
        if known := recall(config, model):
            return known
        shown = await fetch(config, "/api/show", {"model": model})
        return _known.setdefault(_key(config, model), Known.read(shown, model, config.host))
