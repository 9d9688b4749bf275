"""Requests to the server, its errors, and what it says of a model."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import from_json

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

_PRIVATE = ("https://", "http://127.0.0.1:", "http://localhost:", "http://[::1]:")
_OVERFLOW = (
    r"exceed\w* (the |max\w* |available |model )*context|longer than the context|prompt (is )?too long"
)
_BAD_CALL = r"(pars\w+|invalid) .{0,20}tool.?call|tool.?call pars\w+|XML syntax error"
_LASTING = r"invalid JSON schema|more system memory|unknown format|unable to load model|manifest"


@asynccontextmanager
async def request(
    config: Config, path: str, body: dict[str, Any] | None = None
) -> AsyncIterator[http.Response]:
    """A request whose errors say what to do. Reading is inside it, since a stream may end in an error."""
    key = config.api_key
    headers = {"authorization": f"Bearer {key}"} if key and config.host.startswith(_PRIVATE) else {}
    headers.update((name.lower(), value) for name, value in config.headers.items())
    secret = headers.get("authorization", "").rpartition(" ")[2]
    try:
        async with http.request(
            config.host + path, body, headers=headers, secret=secret, client=config.http_client
        ) as response:
            yield response
    except ProviderError as error:
        raise _explained(error, config, body["model"] if body else "") from None


async def fetch(config: Config, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
    """The JSON object that the server answers with."""
    async with request(config, path, body) as response:
        answer: dict[str, Any] = await response.json()
        if answer.get("error"):
            raise reported(answer)
        return answer


def reported(line: dict[str, Any]) -> ProviderError:
    """The error that came in place of a reply, after a status of 200."""
    return http.status_error(line.get("status") or 500, line, "Ollama")


def _explained(error: ProviderError, config: Config, model: str) -> ModelhookError:
    said = str(error).rstrip(".")
    hint = None
    if isinstance(error, NetworkError):
        if said.startswith("Cannot connect"):
            hint = "Start Ollama with `ollama serve`, or set OLLAMA_HOST to where it runs."
    elif isinstance(error, AuthError):
        hint = "Run `ollama signin` or set OLLAMA_API_KEY. Over plain HTTP, give Config(headers=) instead."
    elif isinstance(error, NotFoundError):
        forget(config, model)
        missing = isinstance(error.body, dict) and "model" in said
        hint = (
            f"Run `ollama pull {model}`." if missing else "Check that OLLAMA_HOST is Ollama's root address."
        )
    elif error.status == 500 and re.search(_BAD_CALL, said, re.IGNORECASE):
        return MalformedReplyError(f"{said}.", reason="malformed_tool_call")
    elif re.search(_OVERFLOW, said, re.IGNORECASE):
        return ContextLengthError(f"{said}.", status=error.status, body=error.body)
    elif "does not support" in said:
        forget(config, model)
        return UnsupportedError(f"{said}.")
    elif re.search(_LASTING, said):
        error.retryable = False
    if hint:
        error.args = (f"{said}. {hint}",)
    return error


@dataclass
class Known:
    """What the server says of a model, and the window that we have come to load it with."""

    features: frozenset[str]
    limit: int | None
    """The longest context that the model was trained for."""
    stops: list[str]
    opens_thinking: bool
    """Its template ends in an open <think>, so that a reply begins with reasoning."""
    has_think_switch: bool
    """Its prompt changes with the option think, so that it can be told not to."""
    window: int | None = None
    asked_for_window: bool = False


_known: dict[tuple[str, str, int], Known] = {}
_asking: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


def _key(config: Config, model: str) -> tuple[str, str, int]:
    return config.host, plain_name(model), id(config.http_client)


def plain_name(model: str) -> str:
    return model.lower().removesuffix(":latest")


def forget(config: Config, model: str) -> None:
    _known.pop(_key(config, model), None)


async def describe(config: Config, model: str) -> Known:
    """Asks once for each host and model, however many calls begin together."""
    key = _key(config, model)
    if known := _known.get(key):
        return known
    async with _asking.setdefault((asyncio.get_running_loop(), key), asyncio.Lock()):
        if known := _known.get(key):
            return known
        async with request(config, "/api/show", {"model": model}) as response:
            return _known.setdefault(key, _read(await response.json()))


def _read(shown: dict[str, Any]) -> Known:
    info, template = shown.get("model_info") or {}, shown.get("template") or ""
    stops = []
    for quoted in re.findall(r"^stop +(.+)$", shown.get("parameters") or "", re.MULTILINE):
        with suppress(ValueError):
            stops.append(str(from_json(quoted)))
    limits = [size for name, size in info.items() if name.partition(".")[2] == "context_length" and size]
    return Known(
        # Where the server lists none, it is left to refuse what it cannot do. It never refuses an image.
        frozenset(shown.get("capabilities") or ("completion", "tools", "thinking", "embedding")),
        int(limits[0]) if limits else None,
        stops,
        opens_thinking=bool(re.search(r"<think>\s*(\{\{[^{}]*\}\}\s*)*\Z", template)),
        has_think_switch=bool(re.search(r"\.Think\b", template))
        or "\nRENDERER " in (shown.get("modelfile") or ""),
    )
